// Comments on lines of a diff. They go to the agent with the next thing that the task is told.

import { h } from "./dom.js";
import { draft, dropDraft, keepDraft } from "./drafts.js";
import { exact, plain } from "./words.js";

const LONGEST_QUOTE = 300;
const name = (id) => `comments.${id}`;

/** A comment is known by its line's text too, so it is never shown on another line of a later diff. */
export const lineKey = ({ path, number, code }) => JSON.stringify([path, number, code.slice(0, LONGEST_QUOTE)]);

export const commentsOf = (id) => draft(name(id));
export const dropComments = (id) => dropDraft(name(id));

function keep(id, key, text) {
  keepDraft(name(id), { ...commentsOf(id), [key]: text.trim() ? text : undefined });
}

function where(key) {
  const [path, number, code] = JSON.parse(key);
  return { heading: `${path}, ${code.startsWith("-") ? "removed " : ""}line ${number}`, code };
}

/** Emptying it deletes the comment. */
export function commentBox(id, key) {
  const label = `Comment on ${plain(where(key).heading)}`;
  const box = h("textarea.comment", { rows: 2, "aria-label": label, placeholder: label }, commentsOf(id)[key]);
  box.oninput = () => keep(id, key, box.value);
  box.comment = key;
  return box;
}

/** All of a task's comments, to be read over and edited before they are sent. */
export function commentList(id) {
  const entry = (key) =>
    h("div.field", {}, h("span", {}, plain(where(key).heading)), h("pre.quote", {}, exact(where(key).code)),
      commentBox(id, key));
  return Object.keys(commentsOf(id)).map(entry);
}

export function withComments(id, text) {
  const comments = Object.entries(commentsOf(id)).map(([key, comment]) =>
    `In ${where(key).heading}:\n> ${where(key).code}\n${comment.trim()}`);
  return [text.trim(), ...comments].filter(Boolean).join("\n\n");
}
