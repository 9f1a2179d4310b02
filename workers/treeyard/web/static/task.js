// The open task: its heading, its buttons and its tabs.

import { get, taskPath } from "./api.js";
import { compose } from "./compose.js";
import { DECISIONS, listeners } from "./decisions.js";
import { byId, h, show } from "./dom.js";
import { details, timeline } from "./facts.js";
import { gateRuns } from "./gates.js";
import { Log } from "./log.js";
import { go, linkTo, linkToTask, place } from "./place.js";
import { ShownChange } from "./shown-change.js";
import { badge, clock, dollars, message, plain, plural, pullLink, short } from "./words.js";

export const TABS = ["timeline", "log", "gates", "diff", "details"];
export const CLOSED = { task: null, tab: null, wide: null };

const body = byId("task-body");
let open = null;
let reads = 0;

/** Open or close the task that the address names, without waiting for the server. */
export function turnToTask() {
  const id = place().task;
  byId("yard").toggleAttribute("data-wide", Boolean(id && place().wide));
  if (id === open?.id) return;
  const closed = open?.id;
  open?.log.close();
  open = id ? { id, log: new Log(id, body), change: new ShownChange(id), scrolls: {} } : null;
  byId("task").hidden = !id;
  for (const part of ["task-head", "task-buttons", "facts", "gates", "diff", "log"]) byId(part).replaceChildren();
  delete body.dataset.tab;
  if (!open) return document.querySelector(`.row[data-key="${CSS.escape(closed)}"]`)?.focus({ preventScroll: true });
  show(byId("task-head"), heading(id));
  byId("log").append(...open.log.parts);
  byId("diff").append(open.change.element);
}

export async function refreshTask() {
  if (!open) return;
  const mine = open;
  const read = ++reads;
  let task;
  try {
    task = await get(taskPath(mine.id));
  } catch (error) {
    if (error.code !== "not_found") throw error;
    return mine === open && show(byId("task-head"), heading("No task has this id"));
  }
  // Chosen once, so that the page does not turn under the reader when the task moves on.
  mine.firstTab ??= { review: "diff", running: "log" }[task.state] ?? "timeline";
  const tab = TABS.find((name) => name === place().tab) ?? mine.firstTab;
  const part = (name, when) => tab === when && get(taskPath(mine.id, name));
  const [history, steps, runs, newDiff] = await Promise.all([
    part("history", "timeline"), part("next", "timeline"), part("gates", "gates"),
    tab === "diff" && mine.change.catchUp(task),
  ]);
  if (mine !== open) return;
  if (newDiff) body.scrollTop = mine.scrolls.diff = 0;
  // An answer that a later one has overtaken would bring back a button that has just been used.
  if (read < mine.read) return;
  Object.assign(mine, { task, runs, read });
  if (body.dataset.tab) mine.scrolls[body.dataset.tab] = body.scrollTop;
  show(byId("task-head"), head(task, tab));
  show(byId("task-buttons"), buttons(task, tab));
  show(byId("facts"), history && timeline(task, history, steps), tab === "details" && details(task));
  showGates();
  if (body.dataset.tab !== tab) {
    body.dataset.tab = body.ariaLabel = tab;
    if (tab === "log") mine.log.follow();
    else body.scrollTop = mine.scrolls[tab] ?? 0;
  }
}

/** Resolves to whether there was anything new. */
export async function refreshLog() {
  const grew = Boolean(open) && ["log", "gates"].includes(body.dataset.tab) && (await open.log.catchUp());
  if (grew) showGates();
  return grew;
}

function showGates() {
  if (open?.runs) show(byId("gates"), gateRuns(open.id, open.runs, open.log.chunks));
}

const heading = (title, task) =>
  h("div.heading", {},
    task && badge(task),
    h("h2", {}, plain(title)),
    h("a.close.widen", { href: linkTo({ wide: !place().wide }), "aria-label": "Fill the window" }, "⤢"),
    h("a.close", { href: linkTo(CLOSED), "aria-label": "Close" }, "×"),
  );

function head(task, tab) {
  const { reason, usage } = task;
  const notes = [
    task.repo,
    task.no_agent ? "no agent" : task.agent,
    task.round > 0 && plural(task.round, "round"),
    usage.cost_usd > 0 && dollars(usage.cost_usd),
    task.commit && `commit ${short(task.commit)}`,
  ];
  const blamed = ["dependency_failed", "waiting_for"].includes(reason?.code)
    ? task.contract.after.filter((id) => reason.message.split(/[,.]?(?: |$)/).includes(id))
    : [];
  const tabButton = (name) =>
    h("button", { role: "tab", "data-action": "tab", "aria-selected": String(name === tab), value: name }, name);
  return [
    heading(task.title, task),
    h("p.muted", {}, h("code", {}, task.id), notes.filter(Boolean).map((note) => ` · ${note}`),
      task.pull_request && [" · ", pullLink(task.pull_request)]),
    h("div", {},
      reason && h("div.notice", { "data-state": task.state },
        message(reason.message),
        reason.resumes_at && ` Until ${clock(reason.resumes_at)}.`,
        blamed.map((id) => [" ", h("a", { href: linkToTask(id) }, `Open ${id}`)])),
      tab === "diff" && open.change.warning(),
    ),
    h("div", { role: "tablist" }, TABS.map(tabButton)),
  ];
}

function buttons(task, tab) {
  const unread = !(tab === "diff" && open.change.approvable(task)) && { disabled: true, title: "Read the diff first" };
  const button = ([name, { label, applies }]) =>
    Boolean(applies(task)) && h(name === "approve" ? "button.primary" : "button",
      { "data-action": "decide", "data-key": name, ...(name === "approve" && unread) }, label);
  return Object.entries(DECISIONS).map(button);
}

export const decide = (name) => DECISIONS[name].begin([open.task], open.change.diff);
export const copyTask = () => compose(open.task.contract);
export const focusTask = () => body.focus({ preventScroll: true });

export function reloadDiff() {
  open.change.release();
  go({ tab: "diff" }, { replace: true });
}

listeners.push(async (id) => {
  if (id !== open?.id) return;
  open.change.release();
  await refreshTask().catch(() => {});
});
byId("ask").addEventListener("close", () => open?.change.syncComments());
