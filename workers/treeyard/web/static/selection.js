// The tasks that are ticked in the list or the report, and the bar that acts on them.

import { DECISIONS, listeners } from "./decisions.js";
import { byId, h, show } from "./dom.js";
import { number } from "./words.js";

let listed = [];
let ticked = new Set();

const chosen = () => listed.filter(({ id }) => ticked.has(id));

/** `ids` are those that it ticks. An id has no space in it. */
export const tickBox = (ids, label) =>
  h("label.pick", {},
    h("input", { type: "checkbox", "data-action": "tick", value: ids.join(" "), "aria-label": label }));

/** A task that is no longer in view is no longer ticked, so nothing is done to what cannot be seen. */
export function offer(tasks) {
  listed = tasks;
  ticked = new Set(chosen().map(({ id }) => id));
  showSelection();
}

export function tick({ value, checked }) {
  for (const id of value.split(" ")) ticked[checked ? "add" : "delete"](id);
  showSelection();
}

export function decideForChosen(name) {
  const { applies, begin } = DECISIONS[name];
  return begin(chosen().filter(applies));
}

listeners.push((id) => void ticked.delete(id));

function showSelection() {
  const tasks = chosen();
  const button = ([name, { label, applies }]) => {
    const count = tasks.filter(applies).length;
    return count > 0 &&
      h("button", { "data-action": "decide-chosen", "data-key": name }, `${label} (${number(count)})`);
  };
  byId("selection").hidden = !listed.length;
  show(
    byId("selection"),
    tickBox(listed.map(({ id }) => id), "Select all that are listed"),
    h("span.muted", {}, tasks.length ? `${number(tasks.length)} selected` : `Select all ${number(listed.length)}`),
    h("div.buttons", {}, Object.entries(DECISIONS).map(button)),
  );
  for (const box of byId("tasks").querySelectorAll(".pick input")) {
    const ids = box.value.split(" ");
    box.checked = ids.every((id) => ticked.has(id));
    box.indeterminate = !box.checked && ids.some((id) => ticked.has(id));
  }
}
