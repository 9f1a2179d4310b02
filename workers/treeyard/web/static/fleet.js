// The fleet at a glance: what blocks, the counts, the merge train and the hosts.

import { post } from "./api.js";
import { ask, field } from "./dialog.js";
import { byId, h, show } from "./dom.js";
import { linkTo, linkToTask } from "./place.js";
import { bytes, clock, countOf, duration, message, number, plural, secondsBetween, short } from "./words.js";

const MOST_PIPS = 32;
/** Seconds for which the sweep's last sight of the target is shown. One that has work looks more often. */
const FRESH = 35;
/** The waits that `resume` ends. */
const RESUMABLE = ["bad_credentials", "host_refused", "rate_limited", "request_refused", "target_red"];

export function showFleet(status) {
  const sweeps = Object.entries(status.sweeps).sort();
  const hosts = Object.values(status.hosts).sort((a, b) => b.alive - a.alive || a.name.localeCompare(b.name));
  show(
    byId("fleet"),
    h("div.blockers", {}, status.blockers.map((each) => blocker(each, status))),
    h("div.tiles", {}, tiles(status)),
    h("div.yard", {},
      card("Merge train", sweeps.map((each) => train(each, status)), "No worker has announced a repo yet."),
      card("Hosts", hosts.map((each) => host(each, status)), "No worker has started. `treeyard up` starts some."),
    ),
  );
  show(
    byId("controls"),
    h("button.primary", { "data-action": "compose" }, "New task"),
    h("button", { "data-action": "cap", value: status.slots.limit }, `Cap: ${number(status.slots.limit)}`),
    toggle(status.paused, "claims", ""),
    toggle(status.sweep_paused, "landings", "?sweep=true"),
    h("button.quiet", { "data-action": "sign-out" }, "Sign out"),
  );
  const waiting = countOf(status, "review");
  document.title = waiting ? `(${waiting}) Treeyard` : "Treeyard";
}

const card = (title, rows, otherwise) =>
  h("section.card", { "aria-label": title },
    h("h2", {}, title),
    h("div.card-rows", {}, rows.length ? rows : h("p.muted", {}, message(otherwise))),
  );

const toggle = (paused, what, query) =>
  h(paused ? "button.primary" : "button",
    { "data-action": "control", "data-path": `${paused ? "resume" : "pause"}${query}` },
    `${paused ? "Resume" : "Pause"} ${what}`,
  );

export function askForCap(limit) {
  ask({
    title: "The fleet's cap",
    body: field("Most tasks that run at once", h("input", { name: "limit", type: "number", min: 0, required: true })),
    given: { limit },
    yes: "Set",
    act: (values) => post("limit", values),
  });
}

function blocker({ subject, code, message: text, resumes_at }, status) {
  // Resuming would also undo a pause.
  const resumable = RESUMABLE.includes(code) && !status.paused;
  return h("div.notice", {},
    h("div", {}, h("strong", {}, subject), " ", message(text), resumes_at && ` Until ${clock(resumes_at)}.`),
    resumable && h("button", { "data-action": "control", "data-path": "resume" }, "Try again now"),
    code === "target_red" &&
      h("button", { "data-action": "compose", value: subject.split(" ").at(-1) }, "Have it mended"),
  );
}

function tiles(status) {
  const { in_use, limit } = status.slots;
  const tile = (state, note) =>
    h("a.tile.card", { href: linkTo({ state, view: null }), "data-state": state, "data-none": !countOf(status, state) },
      h("span.name", {}, state === "review" ? "in review" : state),
      h("b", {}, number(countOf(status, state))),
      h("span.note", {}, note),
    );
  const blocked = Object.values(status.sweeps).some((sweep) => sweep.blocked);
  const also = (...states) => states.filter((state) => countOf(status, state))
    .map((state) => `and ${number(countOf(status, state))} ${state}`).join(" ");
  return [
    tile("queued", status.ready > 0 && `oldest ${duration(Math.floor(status.oldest_queued_age))}`),
    tile("running", `${in_use} of ${plural(limit, "slot")}`),
    tile("review", countOf(status, "review") > 0 && "needs a person"),
    tile("merging", blocked ? "blocked" : also("proposed")),
    tile("landed", also("published", "done")),
    tile("failed", also("cancelled")),
  ];
}

function train([repo, sweep], { now }) {
  const age = sweep.tip_at ? secondsBetween(sweep.tip_at, now) : Infinity;
  const behind = sweep.waiting - sweep.train.length;
  // A gate run covers every car up to its own, so those ahead of it are not idle.
  const lastGated = sweep.train.findLastIndex(({ state }) => state === "gating");
  const cars = sweep.train.map((each, at) =>
    each.state === "waiting" && at < lastGated ? { ...each, state: "stacked" } : each);
  const car = ({ id, state }) =>
    h("a.car", { href: linkToTask(id), title: `${id}: ${state}`, "data-key": id, "data-car": state },
      h("span", {}, id),
      h("small", {}, state),
    );
  return h("div.track", { "data-key": repo, "data-blocked": Boolean(sweep.blocked) },
    h("div.target", {},
      h("strong", {}, repo),
      // While nothing waits to land, nobody looks at the target, and people may have pushed to it.
      h("code", {}, sweep.tip && (sweep.host || age < FRESH) ? short(sweep.tip) : "target"),
    ),
    h("div.cars", {},
      cars.map(car),
      behind > 0 && h("a.more", { href: linkTo({ state: "merging", view: null }) }, `${number(behind)} waiting`),
      !sweep.train.length && !sweep.waiting && h("span.more", {}, "Nothing waits to land"),
    ),
  );
}

function host({ name, alive, seen, disk_free, disk_floor }, status) {
  const workers = status.workers.filter((each) => each.host === name).sort((a, b) => a.pid - b.pid);
  const pip = ({ busy, queues, pid }) =>
    h("i", { "data-busy": busy, "data-tasks": queues.includes("tasks"), title: `${queues.join(", ")}; pid ${pid}` });
  const busy = workers.filter((each) => each.busy).length;
  const gone = `last seen ${duration(secondsBetween(seen, status.now))} ago`;
  return h("div.host", { "data-key": name, "data-gone": !alive },
    h("strong", {}, name),
    h("span.pips", { "aria-hidden": "true" }, workers.slice(0, MOST_PIPS).map(pip)),
    h("span.muted", {}, alive ? `${busy} of ${plural(workers.length, "worker")} busy` : gone),
    alive && disk_free !== null && h(disk_free < disk_floor ? "span.low" : "span.muted", {},
      `${bytes(disk_free)} free, floor ${bytes(disk_floor)}`),
  );
}
