// Numbers, times and untrusted text, as people read them.

import { h } from "./dom.js";

export const ENDED = ["landed", "published", "done", "failed", "cancelled"];
export const STATES = ["queued", "running", "review", "merging", "proposed", ...ENDED];

export const number = (value) => value.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const dollars = (value) => (value > 0 && value < 0.005 ? "<$0.01" : `$${value.toFixed(2)}`);
export const short = (commit) => commit.slice(0, 8);
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
export const secondsBetween = (from, to) => Math.max(0, (new Date(to) - new Date(from)) / 1000);
export const linesOf = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

// This device's clock may differ from the one that stamps tasks.
let skew = 0;
export const setServerTime = (time) => (skew = new Date(time) - Date.now());
export const serverTime = () => Date.now() + skew;

export function duration(seconds) {
  const whole = Math.floor(seconds);
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
  return `${Math.floor(whole / 86400)}d ${Math.floor((whole % 86400) / 3600)}h`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const spelled = (character) => `‹U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}›`;
const UNSEEN = String.raw`\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800\uFFFC`;
const IN_CODE = new RegExp(String.raw`(?![\t\n ])[${UNSEEN}\p{Zs}]`, "gu");
const IN_PROSE = new RegExp(String.raw`(?![\t\n]|(?<=\p{Extended_Pictographic})\uFE0F)[${UNSEEN}]`, "gu");

/** Spell out characters that print nothing, pass for a space or reorder their neighbours, so none hides code. */
export const exact = (text) => text.replace(IN_CODE, spelled);

/** As `exact`, but wide spaces and coloured emoji are left alone. */
export const plain = (text) => text.replace(IN_PROSE, spelled);

/** What a terminal would show, less its colours. */
export function withoutEscapes(text) {
  return plain(text.replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, "").replace(/\r+\n?/g, "\n"));
}

/** A message of Treeyard's, which puts commands in backticks. Any output after its first line is folded. */
export function message(text) {
  const [first, ...output] = withoutEscapes(text).trim().split("\n");
  const line = first.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
  return output.length ? h("details.folded", {}, h("summary", {}, line), h("pre", {}, output.join("\n"))) : line;
}

export const badge = ({ state, stage }) =>
  h("span.badge", { "data-state": state }, state === "running" && stage ? stage : state);

/** The address is the forge's word, so anything but a web address stays text. */
export const pullLink = ({ number, url }) =>
  h(/^https?:\/\//.test(url) ? "a" : "span", { href: url, target: "_blank", rel: "noreferrer" }, `pull request ${number}`);

export const countOf = (status, ...states) =>
  Object.values(status.tasks).reduce((sum, counts) => states.reduce((n, s) => n + (counts[s] ?? 0), sum), 0);
