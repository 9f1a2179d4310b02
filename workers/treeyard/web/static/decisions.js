// What a person can decide about one task or many, and what they are asked first.

import { Refusal, get, post, taskPath } from "./api.js";
import { commentList, commentsOf, dropComments, withComments } from "./comments.js";
import { ask, field } from "./dialog.js";
import { fileList, totals, unseen } from "./diff.js";
import { h } from "./dom.js";
import { ENDED, linesOf, message, plain, plural } from "./words.js";

const MOST_NAMED = 12;

const fell = ({ state, reason }) => ["failed", "cancelled"].includes(state) && reason?.code !== "dependency_failed";
const arrived = ({ state }) => ["landed", "published"].includes(state);
/** An expired task has only its outcome. An entry of the report has no such field. */
const whole = (task) => task.contract !== null;

/** In the order of their buttons. `begin(tasks, shown)` gets the diff that is on the page, if one is. */
export const DECISIONS = {
  approve: { label: "Approve", applies: ({ state }) => state === "review", begin: approve },
  reject: { label: "Reject", applies: ({ state }) => state === "review", begin: reject },
  tell: { label: "Tell", applies: (task) => whole(task) && task.agent && !arrived(task), begin: tell },
  retry: {
    label: "Retry",
    applies: (task) => whole(task) && (fell(task) || (task.state === "queued" && task.reason?.resumes_at)),
    begin: (tasks) => decideEach(tasks, "retry"),
  },
  gate: {
    label: "Retry without agent",
    applies: (task) => fell(task) && !task.contract?.ask && (task.workspace || task.candidate || task.gateable),
    begin: (tasks) => decideEach(tasks, "retry", () => ({ no_agent: true })),
  },
  done: { label: "Mark done", applies: ({ state }) => !["landed", "done"].includes(state), begin: done },
  cancel: { label: "Cancel", applies: ({ state }) => !ENDED.includes(state), begin: cancel },
};

/** Called after each decision that went through, with the task's id. */
export const listeners = [];

/** It leaves in `tasks` those that were refused, so that trying again repeats only them. */
async function decideEach(tasks, verb, bodyOf = () => ({})) {
  const single = tasks.length === 1;
  const problems = [];
  for (const task of [...tasks]) {
    try {
      await post(taskPath(task.id, verb), bodyOf(task));
      tasks.splice(tasks.indexOf(task), 1);
      await Promise.all(listeners.map((listener) => listener(task.id)));
    } catch (error) {
      if (single || !(error instanceof Refusal && error.certain)) throw error;
      problems.push(`${task.id}: ${error.message}`);
    }
  }
  if (problems.length) throw new Error([`${plural(problems.length, "task")} refused:`, ...problems].join("\n"));
}

const subject = (tasks) => (tasks.length === 1 ? tasks[0].id : plural(tasks.length, "task"));

function named(tasks) {
  const more = tasks.length > MOST_NAMED ? ` and ${tasks.length - MOST_NAMED} more` : "";
  return tasks.length > 1 && h("p.muted", {}, tasks.slice(0, MOST_NAMED).map(({ id }) => id).join(", ") + more);
}

/** With no diff on the page, or one that lacks something, every file is named before anything is approved. */
async function approve(tasks, shown) {
  const diffs = new Map();
  for (const task of tasks) diffs.set(task, shown ?? (await get(taskPath(task.id, "diff"))));
  // No fingerprint would approve whatever is there by then, and no change has this one.
  const act = () => decideEach(tasks, "approve", (task) => ({ change: diffs.get(task).change ?? "none" }));
  const unsent = ({ id }) => Object.keys(commentsOf(id)).length;
  const complete = shown?.all_listed && shown.files.length && !shown.files.some(unseen);
  if (complete && !unsent(tasks[0])) return act();
  const entry = ([task, diff]) =>
    h("div.files", {},
      !shown && h("p", {}, h("span.path", {}, plain(task.title)), totals(diff)),
      fileList(shown ? diff.files.filter(unseen) : diff.files),
      diff.notices.map((notice) => h("p.notice", {}, message(notice))),
      unsent(task) > 0 && h("p.notice", {}, `Approving does not send your ${plural(unsent(task), "comment")}.`),
    );
  ask({
    title: `Approve ${subject(tasks)}?`,
    text: !complete && (shown ? "Not all of this change was shown." : "These files change. Their lines are not shown."),
    body: [...diffs].map(entry),
    yes: complete ? "Approve" : "Approve unread",
    danger: !complete,
    act,
  });
}

/** Telling and rejecting share a draft, since either may turn out to be the one that is wanted. */
const wordsFor = (tasks, label) => ({
  keepAs: tasks.length === 1 ? `words.${tasks[0].id}` : "words",
  box: field(label, h("textarea", { name: "text", id: "feedback", rows: 5, autofocus: true })),
  comments: tasks.map(({ id }) => commentList(id)),
});

async function sendWords(tasks, verb, bodyOf) {
  const all = [...tasks];
  try {
    await decideEach(tasks, verb, bodyOf);
  } finally {
    for (const { id } of all.filter((task) => !tasks.includes(task))) dropComments(id);
  }
}

function reject(tasks, shown) {
  const { keepAs, box, comments } = wordsFor(tasks, "Feedback for the agent");
  ask({
    title: `Reject ${subject(tasks)}?`,
    text: "With feedback, the agent gets another round. Without, the task fails.",
    body: [named(tasks), box, comments],
    yes: ({ text }) => (tasks.every(({ id }) => withComments(id, text)) ? "Reject with feedback" : "Reject and fail"),
    danger: true,
    keepAs,
    act: ({ text }) =>
      sendWords(tasks, "reject", ({ id }) => ({ feedback: withComments(id, text), change: shown?.change })),
  });
}

function tell(tasks) {
  const { keepAs, box, comments } = wordsFor(tasks, "Instructions");
  const scoped = tasks.some(({ contract }) => !contract || contract.allow.length);
  ask({
    title: `Tell ${subject(tasks)}`,
    text: "The agent gets this in its next round, before anything lands. A task that has stopped starts again.",
    body: [
      named(tasks), box, comments,
      scoped && field("Also let it change", h("textarea", { name: "allow", rows: 2 }), "one path or glob on each line"),
    ],
    yes: "Tell",
    keepAs,
    act: ({ text, allow = "" }) =>
      sendWords(tasks, "tell", ({ id }) => ({ text: withComments(id, text), allow: linesOf(allow) })),
  });
}

const closing = (tasks) => (tasks.some((task) => task.pull_request) ? "its pull request is closed, " : "");

function done(tasks) {
  ask({
    title: `Mark ${subject(tasks)} done?`,
    text: `Nothing more of it lands, ${closing(tasks)}and the tasks that are after it go on.`,
    body: named(tasks),
    yes: "Mark done",
    act: () => decideEach(tasks, "done"),
  });
}

function cancel(tasks) {
  ask({
    title: `Cancel ${subject(tasks)}?`,
    text: `Its agent is stopped, ${closing(tasks)}and tasks that wait for it fail. You can retry it later.`,
    body: named(tasks),
    yes: tasks.length === 1 ? "Cancel the task" : "Cancel the tasks",
    danger: true,
    act: () => decideEach(tasks, "cancel"),
  });
}
