// Tasks by state, with search.

import { get } from "./api.js";
import { byId, h, show } from "./dom.js";
import { linkTo, place } from "./place.js";
import { row } from "./row.js";
import { offer } from "./selection.js";
import { STATES, countOf, duration, number, secondsBetween } from "./words.js";

const PAGE = 50;
const LARGEST_PAGE = 1000;
// The server looks at a bounded number of tasks for each page of a search.
const REQUESTS_PER_PAGE = 5;
const ACTIVE = ["review", "merging", "running", "proposed"];

let pages = 1;
let listed = "";

export const showMore = () => pages++;

async function read(state, search) {
  const tasks = [];
  const wanted = pages * PAGE;
  let cursor = null;
  for (let left = pages * REQUESTS_PER_PAGE; left > 0; left--) {
    const limit = Math.min(LARGEST_PAGE, wanted - tasks.length);
    const page = await get("tasks", { state, search, cursor, limit, newest_first: state !== "queued" });
    tasks.push(...page.tasks);
    cursor = page.next;
    if (!cursor || tasks.length === wanted) break;
  }
  return { tasks, more: Boolean(cursor) };
}

const filterOf = ({ view, state, search }) => JSON.stringify([view, state, search]);

export async function refreshList(status) {
  const { search } = place();
  const state = STATES.find((known) => known === place().state);
  if (listed !== filterOf(place())) [listed, pages] = [filterOf(place()), 1];
  // With no filter, work in hand comes first, however long the queue behind it.
  const first = state || search ? [] : ACTIVE.filter((each) => countOf(status, each));
  const parts = await Promise.all([...first, state].map((each) => read(each, search)));
  if (listed !== filterOf(place())) return;
  const tasks = [...new Map(parts.flatMap((part) => part.tasks).map((task) => [task.id, task])).values()];
  const { more } = parts.at(-1);
  const nothing = state || search ? "No task matches." : "No tasks yet.";
  show(byId("filters"), [undefined, ...STATES].map((each) => filter(each, state, status)));
  show(
    byId("rows"),
    tasks.map((task) => listRow(task, status)),
    !tasks.length && h("p.empty", {}, more ? "No match so far." : nothing),
    more && h("button.quiet", { "data-action": "more", "data-key": " more" }, search ? "Search further" : "Show more"),
  );
  offer(tasks);
}

function filter(state, chosen, status) {
  const count = countOf(status, ...(state ? [state] : STATES));
  if (state && !count && state !== chosen) return null;
  const attributes = { href: linkTo({ state }), "data-key": state ?? "all", "aria-current": String(state === chosen) };
  return h("a.chip", attributes, state ?? "all", " ", h("span", {}, number(count)));
}

function listRow(task, status) {
  const notes = [
    Object.keys(status.tasks).length > 1 && task.repo,
    task.round > 1 && `round ${task.round}`,
    task.reason?.message ?? task.answer,
  ];
  const waited = duration(Math.floor(secondsBetween(task.updated_at, status.now)));
  return row(task, notes, h("time", { datetime: task.updated_at, title: "Time in this state" }, waited));
}
