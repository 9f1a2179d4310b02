// Talking to the server. The token is in local storage, which belongs to one port. A cookie would go to all of them.

export const TOKEN = "treeyard.token";
export const token = () => localStorage.getItem(TOKEN);

const PATIENCE = 15000;

export class Refusal extends Error {
  constructor({ code, message, field }, status) {
    super(message);
    Object.assign(this, { code, field });
    /** Whether the request surely had no effect. */
    this.certain = status < 500;
  }
}

async function send(path, { headers, bearer = token(), ...options }) {
  if (/[^ -~]/.test(bearer)) throw new Refusal({ code: "unauthorized", message: "That is no token." }, 401);
  const all = { Authorization: `Bearer ${bearer}`, "Content-Type": "application/json", ...headers };
  const response = await fetch(`v1/${path}`, { headers: all, ...options });
  if (response.ok) return response;
  throw new Refusal((await response.json()).error, response.status);
}

export const taskPath = (id, part) => `tasks/${encodeURIComponent(id)}${part ? `/${part}` : ""}`;

export async function get(path, query = {}, options = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return (await send(`${path}?${given}`, { signal: AbortSignal.timeout(PATIENCE), ...options })).json();
}

/** The keys of requests whose outcome is unknown. One that is made again gets the same key, and so acts once. */
const unanswered = new Map();

export async function post(path, body = {}) {
  const json = JSON.stringify(body);
  const key = unanswered.get(path + json) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered.set(path + json, key);
  const options = { method: "POST", body: json, headers: { "Idempotency-Key": key } };
  try {
    const answer = await (await send(path, { ...options, signal: AbortSignal.timeout(PATIENCE) })).json();
    unanswered.delete(path + json);
    return answer;
  } catch (error) {
    if (error.certain) unanswered.delete(path + json);
    throw error instanceof Refusal ? error : new Error("The server did not answer. It is safe to try again.");
  }
}

/** Call `changed` whenever the event stream says anything, until it ends. */
export async function follow(changed, signal) {
  const reader = (await send("events", { signal })).body.getReader();
  while (!(await reader.read()).done) changed();
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** `work`, run one at a time: calls that come meanwhile are served by one more run, after a rest. */
export function coalesced(work, rest) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        const started = performance.now();
        await work();
        // A slow answer may mean a busy Redis, which the page should not keep busy.
        await pause(Math.max(rest, Math.min(2000, performance.now() - started)));
      }
    } finally {
      running = false;
    }
  };
}
