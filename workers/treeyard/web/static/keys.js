// Shortcuts. They only move about or open a form: no key decides anything.

import { byId } from "./dom.js";
import { go, place } from "./place.js";
import { CLOSED, TABS, focusTask } from "./task.js";

const rows = () => [...byId("rows").querySelectorAll(".row")];
const current = () => rows().find((row) => row.dataset.key === place().task);
const press = (selector) => document.querySelector(selector)?.click();

function step(by) {
  const row = rows()[rows().indexOf(current()) + by];
  if (!row) return;
  row.focus();
  go({ task: row.dataset.key, tab: null }, { replace: true });
}

function toTab(tab) {
  if (!place().task) return;
  go({ tab }, { replace: true });
  focusTask();
}

function search() {
  go({ view: null }, { replace: true });
  byId("search").select();
}

const SHORTCUTS = {
  "/": search,
  j: () => step(1),
  k: () => step(-1),
  x: () => (document.activeElement.closest(".item") ?? current()?.parentNode)?.querySelector("input").click(),
  d: () => toTab("diff"),
  f: () => place().task && go({ wide: !place().wide }, { replace: true }),
  t: () => press('#task-buttons [data-key="tell"]'),
  n: () => press('#controls [data-action="compose"]'),
  r: () => go({ view: place().view ? null : "report" }),
  Escape: () => go(CLOSED),
  ...Object.fromEntries(TABS.map((tab, at) => [at + 1, () => toTab(tab)])),
};

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || byId("ask").open || byId("yard").hidden) return;
  if (event.target === byId("search") && ["Enter", "ArrowDown"].includes(event.key)) {
    rows()[0]?.focus();
  } else if (SHORTCUTS[event.key] && !event.target.matches("textarea, input:not([type=checkbox])")) {
    SHORTCUTS[event.key]();
  } else {
    return;
  }
  event.preventDefault();
}
