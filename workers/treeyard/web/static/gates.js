// Each run of the gates: its verdict, whose changes it held, and its output.

import { h } from "./dom.js";
import { linkToTask } from "./place.js";
import { clock, duration, number, plain, secondsBetween, short } from "./words.js";

const TONES = { passed: "landed", failed: "failed", running: "running", interrupted: "cancelled" };

/** The latest comes first. `chunks` are those of the task's log. */
export function gateRuns(id, runs, chunks) {
  const known = new Set(runs.map((run) => run.id));
  const outputs = Map.groupBy(
    chunks.filter(({ run, source }) => run || /^(gate|sweep|target):/.test(source)),
    ({ run }) => (known.has(run) ? run : null),
  );
  const output = (run) => outputs.has(run) && h("pre", {}, outputs.get(run).map(({ node }) => node.data).join(""));
  const entry = (run, at) =>
    h("details", { "data-key": run.id, open: at === 0 },
      h("summary", {},
        h("span.badge", { "data-state": TONES[run.verdict] }, run.verdict),
        h("strong", {}, `Round ${run.round}, ${whose(id, run)}`),
        h("time", { title: run.started_at },
          clock(run.started_at), run.ended_at && `, ${duration(secondsBetween(run.started_at, run.ended_at))}`),
      ),
      h("p", {}, facts(id, run)),
      output(run.id) || h("p.muted", {}, elsewhere(id, run)),
    );
  const others = outputs.has(null) &&
    h("details", { "data-key": "others", open: !runs.length },
      h("summary", {}, h("strong", {}, "Output with no recorded verdict")), output(null));
  return runs.length || others ? [runs.toReversed().map(entry), others] : h("p.empty", {}, "No gate has run.");
}

function whose(id, { place, held, held_count }) {
  if (!held_count) return "the target alone";
  if (place === "workspace") return "this change, before the sweep";
  const others = held.filter((each) => each !== id);
  const company = held_count > 3 ? `${number(held_count - 1)} others` : others.join(" and ");
  return held_count > 1 ? `in the sweep, together with ${company}` : "in the sweep, this change alone";
}

function facts(id, run) {
  const link = (each, at) => [at > 0 && ", ", each === id ? each : h("a", { href: linkToTask(each, "gates") }, each)];
  const unnamed = run.held_count - run.held.length;
  const gates = [...new Set(run.gates)];
  const passed = run.verdict === "passed" ? gates : gates.slice(0, -1);
  return [
    run.summary && h("strong", {}, plain(run.summary), " "),
    passed.length > 0 && `Passed: ${passed.join(", ")}. `,
    gates.length < run.gates.length && "A gate was tried again. ",
    "It ran on ", h("code", {}, short(run.commit)),
    run.held_count > 0 && [
      ", which is ", h("code", {}, short(run.target)), " with the changes of ", run.held.map(link),
      unnamed > 0 && ` and ${number(unnamed)} more`,
    ],
    ".",
    run.verdict === "failed" && run.held_count > 1 && " Any of them may be the cause.",
  ];
}

function elsewhere(id, { logged_in, verdict }) {
  const link = h("a", { href: linkToTask(logged_in, "gates") }, logged_in);
  if (logged_in !== id) return ["Its output is with ", link, "."];
  return verdict === "running" ? "No output yet." : "It has no output, or that is no longer kept.";
}
