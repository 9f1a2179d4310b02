// A task as one row of the list or the report.

import { h } from "./dom.js";
import { linkToTask, place } from "./place.js";
import { tickBox } from "./selection.js";
import { badge, dollars, plain } from "./words.js";

/** `notes` follow its id, and only the first line of each is shown. */
export function row(task, notes, time) {
  const open = String(task.id === place().task);
  const firstLine = (note) => ` · ${plain(note.trim().split("\n")[0].slice(0, 300)).replaceAll("`", "")}`;
  return h("div.item", { "data-key": task.id },
    tickBox([task.id], `Select ${task.id}`),
    h("a.row", { href: linkToTask(task.id), "data-key": task.id, "aria-current": open },
      badge(task),
      h("span.title", {}, plain(task.title)),
      h("span.cost", {}, task.usage.cost_usd > 0 && dollars(task.usage.cost_usd)),
      time,
      h("span.about", {}, h("code", {}, task.id), notes.filter(Boolean).map(firstLine)),
    ),
  );
}
