// A change: a list of its files with their totals, and then a folding section for each.

import { commentBox, commentsOf, lineKey } from "./comments.js";
import { h } from "./dom.js";
import { exact, number, plural } from "./words.js";

const PER_BLOCK = 200;
const KINDS = { "+": "add", "-": "remove", " ": "same" };

/** Whether the diff lacks some or all of what changes in the file. */
export const unseen = (file) => file.cut || file.binary;

const counts = ({ added, removed }) =>
  h("span.totals", {}, h("ins", {}, `+${number(added)}`), " ", h("del", {}, `−${number(removed)}`));

const pathOf = (name) => exact(name).replaceAll("\t", "‹tab›").replaceAll("\n", "‹LF›");

/** The browser lays out only the blocks that are in view. Until then, it goes by their number of lines. */
function inBlocks(selector, items, linesOf = () => 1) {
  const blocks = [];
  for (let at = 0; at < items.length; at += PER_BLOCK) {
    const block = items.slice(at, at + PER_BLOCK);
    const lines = block.reduce((sum, item) => sum + linesOf(item), 0);
    blocks.push(h(`${selector}.block`, { style: `--lines: ${lines}` }, block));
  }
  return blocks;
}

/** `wrap(file, line)` may make a link of a file's line. */
export const fileList = (files, wrap = (_, line) => line) =>
  inBlocks("ul", files.map((file) => h("li", {}, wrap(file, fileLine(file)))));

const fileLine = (file) => [
  h("span.path", {}, file.old_path && `${pathOf(file.old_path)} → `, pathOf(file.path)),
  ["added", "deleted"].includes(file.status) && h("span.tag", {}, file.status),
  unseen(file) && h("span.tag.unseen", {}, file.binary ? "binary" : "not shown in full"),
  counts(file),
];

export function totals({ files, all_listed }) {
  const sum = (name) => files.reduce((total, file) => total + file[name], 0);
  const listed = `${all_listed ? "" : "More than "}${plural(files.length, "file")}`;
  return [h("strong", {}, listed), counts({ added: sum("added"), removed: sum("removed") })];
}

export function diffView(id, diff) {
  if (!diff.files.length) return h("p.empty", {}, "No change has been collected, or it is no longer kept.");
  const lines = diff.diff.split("\n");
  const comments = commentsOf(id);
  const sections = new Map();
  for (const file of diff.files) {
    const own = lines.slice(...file.lines);
    // Of a file that was left out whole, there is nothing to show beyond its place in the list.
    if (!file.cut || own.some((line) => line.startsWith("@@ "))) sections.set(file, section(id, file, own, comments));
  }
  const linked = (file, line) => {
    const target = sections.get(file);
    if (!target) return line;
    const jump = h("button", {}, line);
    jump.onclick = () => {
      target.open = true;
      target.scrollIntoView();
      target.firstChild.focus({ preventScroll: true });
    };
    return jump;
  };
  return [
    h("nav.files", { "aria-label": "Changed files" },
      h("p", {}, totals(diff)),
      fileList(diff.files, linked),
      h("p.muted", {}, "To comment on a line, press its number."),
    ),
    inBlocks("div", [...sections.values()], (each) => each.lineCount),
  ];
}

function section(id, file, lines, comments) {
  const keyOf = ({ dataset, code }) => lineKey({ path: file.path, number: dataset.after ?? dataset.before, code });
  const all = rows(lines);
  const blocks = inBlocks("div.lines", all);
  const openBox = (row) => {
    if (!row.nextSibling?.comment) row.after(commentBox(id, keyOf(row)));
    const box = row.nextSibling;
    box.onkeydown = ({ key }) => {
      if (key === "Escape") box.closest("[role=tabpanel]").focus({ preventScroll: true });
    };
    box.onblur = () => box.value.trim() || setTimeout(() => box.remove());
    return box;
  };
  if (Object.keys(comments).length) all.filter((row) => row.code && keyOf(row) in comments).forEach(openBox);
  const details = h("details", { open: true }, h("summary", {}, fileLine(file)), blocks);
  details.lineCount = all.length + 1;
  // The numbers are drawn by the row itself, and its text is in a child.
  details.onclick = ({ target }) => target.code && openBox(target).focus();
  return details;
}

function rows(lines) {
  const built = [];
  let before = null;
  let after = null;
  for (const line of lines) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    if (line.startsWith("diff --git ")) before = null;
    if (before === null && /^(diff --git|index|---|\+\+\+) /.test(line)) continue;
    const kind = (before !== null && KINDS[line[0]]) || (line.startsWith("[") ? "cut" : "meta");
    const numbers = {
      "data-before": (kind === "same" || kind === "remove") && before++,
      "data-after": (kind === "same" || kind === "add") && after++,
    };
    const row = h(`div.${kind}`, numbers, h("span", {}, withItsEnd(line, kind)));
    if (before !== null && line[0] in KINDS) row.code = line;
    built.push(row);
  }
  return built;
}

/** A change to a line's end, or to the blanks before it, must not look like no change. */
function withItsEnd(line, kind) {
  const text = line.replace(/\r$/, "");
  let end = text.length;
  while (kind !== "same" && end > 1 && " \t".includes(text[end - 1])) end--;
  return [
    exact(text.slice(0, end)),
    end < text.length && h("mark", {}, text.slice(end)),
    text !== line && h("i", { title: "This line ends with CR LF" }, "‹CR›"),
  ];
}
