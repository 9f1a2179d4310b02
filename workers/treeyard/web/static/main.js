// Keeping the page current, which events say when to do, and what each button does.

import { Refusal, TOKEN, coalesced, follow, get, pause, post, token } from "./api.js";
import { compose } from "./compose.js";
import { listeners } from "./decisions.js";
import { busyWith, byId, onAction } from "./dom.js";
import { askForCap, showFleet } from "./fleet.js";
import { onKey } from "./keys.js";
import { awaiting, showLink } from "./link.js";
import { refreshList, showMore } from "./list.js";
import { go, place, visit } from "./place.js";
import { forgetReport, refreshReport } from "./report.js";
import { decideForChosen, tick } from "./selection.js";
import { REFUSED, askForToken, signIn, signOut } from "./session.js";
import { copyTask, decide, focusTask, refreshLog, refreshTask, reloadDiff, turnToTask } from "./task.js";
import { setServerTime } from "./words.js";

// Workers, disks and the train change without an event.
const TICK = 1500;
const LOG_TICK = 500;
const REST = 250;

let stream = new AbortController();

const watched = () => Boolean(token()) && !document.hidden;

const reporting = (work) => async () => {
  const used = token();
  try {
    if (used) await work();
  } catch (error) {
    if (error.code !== "unauthorized") showLink("lost", error instanceof Refusal ? error.message : undefined);
    else if (used === token()) signOut(REFUSED);
  }
};

const refreshYard = coalesced(reporting(async () => {
  const status = await awaiting(get("status"));
  if (!token()) return;
  setServerTime(status.now);
  showFleet(status);
  const arriving = byId("yard").hidden;
  byId("sign-in").hidden = true;
  byId("yard").hidden = false;
  if (arriving && place().task) focusTask();
  await (place().view === "report" ? refreshReport() : awaiting(refreshList(status)));
  showLink("live");
}), REST);

const readLog = coalesced(reporting(async () => (await refreshLog()) && void readLog()), 50);
const readTask = coalesced(reporting(() => refreshTask().then(() => void readLog())), 50);

function refresh() {
  refreshYard();
  readTask();
}

async function listen() {
  for (;;) {
    stream = new AbortController();
    // `refresh` says what is wrong, so a broken stream need only be opened again.
    if (watched()) await follow(refresh, stream.signal).catch(() => {});
    await pause(1000);
  }
}

let signingIn = false;

async function enter(candidate) {
  signingIn = true;
  await awaiting(signIn(candidate));
  signingIn = false;
  refresh();
}

function arrive() {
  const { token: inLink, search = "", view = "tasks" } = place();
  if (inLink) {
    enter(inLink);
    return go({ token: null }, { replace: true });
  }
  if (document.activeElement !== byId("search")) byId("search").value = search;
  byId("tasks").dataset.view = view;
  for (const button of byId("views").children) button.ariaPressed = String(button.value === view);
  turnToTask();
  if (token()) refresh();
  else if (!signingIn) askForToken();
}

function onLink(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(link.getAttribute("href"));
  if (link.matches(".row, .car")) focusTask();
}

const moves = {
  "sign-out": () => signOut(),
  view: ({ value }) => go({ view: value === "report" && value }),
  tab: ({ value }) => go({ tab: value }, { replace: true }),
  tick,
  more: showMore,
  "reload-diff": reloadDiff,
};
const commands = {
  control: ({ dataset }) => post(dataset.path).then(showFleet),
  cap: ({ value }) => askForCap(value),
  compose: ({ value }) => compose(value ? { repo: value, fixes_target: true } : null),
  copy: copyTask,
  decide: ({ dataset }) => decide(dataset.key),
  "decide-chosen": ({ dataset }) => decideForChosen(dataset.key),
};
for (const [name, move] of Object.entries(moves)) {
  onAction(name, (element) => {
    move(element);
    refresh();
  });
}
for (const [name, command] of Object.entries(commands)) {
  // By the second click of a double click, another button may be under the pointer.
  onAction(name, (element, { detail }) => detail < 2 && busyWith(element, () => command(element)).finally(refresh));
}
listeners.push(forgetReport);

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  enter(byId("token").value);
  byId("token").value = "";
});
byId("search").addEventListener("input", ({ target }) => go({ search: target.value.trim() }, { replace: true }));
byId("ask").addEventListener("close", refresh);
document.addEventListener("click", onLink);
document.addEventListener("keydown", onKey);
// A browser allows six connections to a server, so tabs in the background must not hold one each.
document.addEventListener("visibilitychange", () => (document.hidden ? stream.abort() : refresh()));
addEventListener("hashchange", arrive);
addEventListener("storage", ({ key }) => [TOKEN, null].includes(key) && (token() ? refresh() : signOut()));
setInterval(() => watched() && refresh(), TICK);
setInterval(() => watched() && readLog(), LOG_TICK);
// The title counts the tasks in review, which matters most while the tab is in the background.
setInterval(() => document.hidden && refreshYard(), 30000);
arrive();
listen();
