// What happened in a stretch of time, what needs a person, and what it cost.

import { get } from "./api.js";
import { byId, h, show } from "./dom.js";
import { linkTo, linkToTask, place } from "./place.js";
import { row } from "./row.js";
import { offer, tickBox } from "./selection.js";
import { dollars, number, plural, short } from "./words.js";

const SPANS = ["12h", "1d", "3d", "7d"];
const MOST_ROWS = 200;
const DEAREST = 10;
// A report reads every task, so it is made less often than the list.
const REST = 5000;

let latest = null;

export const forgetReport = () => (latest = null);

export async function refreshReport() {
  const { since = SPANS[0] } = place();
  const chip = (span) =>
    h("a.chip.span", { href: linkTo({ since: span }), "aria-current": String(span === since) }, `Last ${span}`);
  show(byId("filters"), SPANS.map(chip));
  if (latest?.since !== since || performance.now() > latest.until) {
    const started = performance.now();
    const report = await get("report", { since }, { signal: AbortSignal.timeout(90000) });
    latest = { since, report, until: performance.now() + Math.max(REST, 20 * (performance.now() - started)) };
  }
  if (place().view === "report" && latest) showReport(latest.report);
}

function showReport({ waiting, failed, done, landed, cancelled, earlier_failed, cost }) {
  const cause = (what) => (each) => ({ ...each, title: `${what}: ${each.code}${each.gate ? ` (${each.gate})` : ""}` });
  const plainly = (title, tasks) => ({ title, tasks, count: tasks.length });
  const groups = [
    ...waiting.map(cause("Waiting")),
    ...failed.map(cause("Failed")),
    plainly("Done", done),
    plainly("Landed", landed),
    plainly("Cancelled", cancelled),
  ].filter(({ count }) => count).map((group) => ({ ...group, tasks: group.tasks.slice(0, MOST_ROWS) }));
  const sum = (causes) => causes.reduce((total, { count }) => total + count, 0);
  const figure = (value, label) => h("span", {}, h("b", {}, value), ` ${label}`);
  show(
    byId("rows"),
    h("p.figures", {},
      figure(number(landed.length), "landed"),
      figure(number(done.length), "done"),
      figure(number(sum(failed)), "failed"),
      figure(number(sum(waiting)), "waiting for a person"),
      cost.total.cost_usd !== null && figure(dollars(cost.total.cost_usd), "spent"),
    ),
    groups.map(section),
    earlier_failed > 0 && h("p.aside", { "data-key": " earlier" },
      h("a", { href: linkTo({ view: null, state: "failed" }) }, plural(earlier_failed, "task")), " failed earlier."),
    cost.total.tasks > 0 && spending(cost),
  );
  const asTask = (code) => (entry) =>
    ({ ...entry, reason: { code }, gateable: entry.next.some(({ command }) => command.endsWith("--no-agent")) });
  offer(groups.flatMap(({ code, tasks }) => tasks.map(asTask(code))));
}

function section({ title, count, tasks }) {
  return h("section.group", { "data-key": title, "aria-label": title },
    h("h3", {}, tickBox(tasks.map(({ id }) => id), `Select ${title}`), title, h("span", {}, number(count))),
    tasks.map((task) => row(task, [task.commit && short(task.commit), task.note])),
    count > tasks.length && h("p.aside", {}, `And ${number(count - tasks.length)} more.`),
  );
}

function spending({ by_agent, by_task }) {
  const line = (name, { cost_usd, input_tokens, output_tokens }) =>
    h("tr", {},
      h("th", { scope: "row" }, name),
      [cost_usd === null ? "not reported" : dollars(cost_usd), number(input_tokens), number(output_tokens)]
        .map((cell) => h("td", {}, cell)),
    );
  const heading = (name) =>
    h("tr.head", {}, [name, "Cost", "Tokens in", "Tokens out"].map((cell) => h("th", {}, cell)));
  // An object puts keys that look like numbers first, whatever order they came in.
  const dearest = Object.entries(by_task).sort(([, a], [, b]) => b.cost_usd - a.cost_usd).slice(0, DEAREST);
  return h("table.spending", { "data-key": " cost", "aria-label": "Cost" },
    heading("By agent"),
    Object.entries(by_agent).map(([name, spent]) => line(`${name}, ${plural(spent.tasks, "task")}`, spent)),
    heading("Dearest tasks"),
    dearest.map(([id, spent]) => line(h("a", { href: linkToTask(id) }, id), spent)),
  );
}
