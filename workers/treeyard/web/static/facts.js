// What is recorded about a task: where its time went, its timeline, and its contract.

import { h } from "./dom.js";
import { linkToTask } from "./place.js";
import {
  ENDED, badge, clock, dollars, duration, message, number, plain, pullLink, secondsBetween, serverTime, withoutEscapes,
} from "./words.js";

const PHASES = ["queued", "provision", "agent", "gates", "review", "sweep"];

export function timeline(task, history, nextSteps) {
  const now = serverTime();
  const created = { at: task.created_at, state: "queued", round: 0, attempt: 0, by: task.enqueued_by };
  const steps = task.created_at ? [created, ...history] : history;
  const entry = (step, at) => {
    const before = steps[at - 1];
    const lasted = !ENDED.includes(step.state) && duration(secondsBetween(step.at, steps[at + 1]?.at ?? now));
    return [
      step.round > (before?.round ?? 0) && h("li.round", {}, `Round ${step.round}`),
      h("li", {},
        h("time", { title: step.at }, clock(step.at)),
        badge(step),
        h("span", {},
          step.reason && message(step.reason.message),
          step.by && h("span.muted", {}, ` by ${plain(step.by)}`),
          step.attempt > before?.attempt && h("span.muted", {}, ` attempt ${step.attempt} on ${step.host}`),
        ),
        h("span.muted", {}, lasted),
      ),
      step.said && said(step.said),
    ];
  };
  return [
    task.answer && [h("h3", {}, "Answer"), h("pre.quote.answer", {}, withoutEscapes(task.answer))],
    timeSpent(task.timings),
    h("ol.timeline", { "data-key": "steps" }, steps.map(entry)),
    task.last_message && !task.answer &&
      [h("h3", {}, "The agent last said"), h("pre.quote", {}, withoutEscapes(task.last_message))],
    nextSteps.length > 0 && [
      h("h3", {}, "From a terminal"),
      h("dl", {}, nextSteps.map(({ command, purpose }) => [h("dt", {}, h("code", {}, command)), h("dd", {}, purpose)])),
    ],
  ];
}

const said = ({ text, allow }) =>
  h("li.said", {},
    h("pre.quote", {}, plain(text)),
    allow?.length > 0 && h("p.muted", {}, `It may now also change ${plain(allow.join(", "))}.`),
  );

function timeSpent(timings) {
  const phases = PHASES.filter((phase) => timings[phase] > 0);
  const share = (phase) => h("i", { "data-phase": phase, style: `flex-grow: ${timings[phase] * 1000}` });
  const label = (phase) => h("span", {}, h("i", { "data-phase": phase }), `${phase} ${duration(timings[phase])}`);
  return phases.length > 0 && h("div.spent", {}, h("div.bar", {}, phases.map(share)), h("p", {}, phases.map(label)));
}

export function details(task) {
  const { contract, usage } = task;
  const code = (text) => text && h("code", {}, plain(text));
  const spaced = (items) => items?.length > 0 && items.map((item) => [item, " "]);
  const scope = contract?.allow.length ? [...contract.allow, ...task.also_allowed] : [];
  const facts = {
    "May change": contract && (spaced(scope.map(code)) || "everything not protected"),
    After: spaced(contract?.after.map((id) => h("a", { href: linkToTask(id) }, id))),
    Limits: contract && [
      `${contract.max_rounds} rounds of ${duration(contract.timeout)}`,
      contract.budget_usd && `, $${contract.budget_usd}`,
    ],
    Priority: contract?.priority,
    Labels: Object.keys(task.labels).length > 0 && code(JSON.stringify(task.labels)),
    Cost: usage.cost_usd > 0 && dollars(usage.cost_usd),
    Tokens: usage.input_tokens && `${number(usage.input_tokens)} in, ${number(usage.output_tokens ?? 0)} out`,
    "Gates passed": spaced(task.gates.map(code)),
    Branch: code(task.branch),
    Proposed: task.pull_request && pullLink(task.pull_request),
    Candidate: code(task.candidate),
    Commit: code(task.commit),
    "Gated as": code(task.gated_commit),
    Host: task.host,
    Workspace: code(task.workspace),
    Seeding: task.seeding,
    "Refused hosts": task.refused_hosts?.join(", "),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return [
    contract && [h("h3", {}, "Prompt"), h("pre.quote", {}, plain(contract.prompt))],
    h("dl", {}, known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
    contract && h("p", {}, h("button", { "data-action": "copy" }, "Copy as a new task")),
  ];
}
