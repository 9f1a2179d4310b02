// Writing a contract for a new task.

import { get, post } from "./api.js";
import { ask, field, tickBox } from "./dialog.js";
import { h } from "./dom.js";
import { go } from "./place.js";
import { linesOf } from "./words.js";

const LISTS = ["allow", "after"];

/** `like` is a contract to start from. Without one, it starts from what was last typed. */
export async function compose(like) {
  const { repos, agents, default_repo, default_agent } = await get("choices");
  const input = (name, placeholder, more) => h("input", { name, placeholder, autocomplete: "off", ...more });
  const lines = (name) => h("textarea", { name, rows: 2 });
  ask({
    title: "New task",
    body: [
      field("Prompt", h("textarea", { name: "prompt", rows: 6, required: true, autofocus: true })),
      h("div.pair", {}, choice("Repo", "repo", repos, default_repo), choice("Agent", "agent", agents, default_agent)),
      tickBox("ask", "It is a question: nothing lands"),
      tickBox("approve", "Hold its change for my approval"),
      tickBox("fixes_target", "It mends a red target"),
      h("details.more-fields", {},
        h("summary", {}, "Scope, order and limits"),
        h("div.pair", {},
          field("May change", lines("allow"), "a glob on each line"),
          field("After", lines("after"), "an id on each line"),
          field("Title", input("title", "The prompt's first line")),
          field("Id", input("id", "Made from the prompt")),
          field("Rounds", input("max_rounds", "3", { inputmode: "numeric" })),
          field("Time for a round", input("timeout", "1h")),
          field("Budget in dollars", input("budget_usd", "None", { inputmode: "decimal" })),
          field("Priority", input("priority", "0")),
        ),
      ),
    ],
    yes: "Create",
    keepAs: "contract",
    given: like && { ...like, id: "", ...Object.fromEntries(LISTS.map((name) => [name, like[name]?.join("\n")])) },
    act: (values) => create({ labels: like?.labels, ...contractOf(values) }),
  });
}

function choice(label, name, names, usual) {
  const option = (each) => h("option", { selected: each === usual }, each);
  const options = [!usual && h("option", { value: "" }, "Choose"), names.map(option)];
  return names.length > 1 && field(label, h("select", { name, required: true }, options));
}

function contractOf(values) {
  const given = Object.entries(values).filter(([, value]) => value && String(value).trim());
  return Object.fromEntries(given.map(([name, value]) => [name, LISTS.includes(name) ? linesOf(value) : value]));
}

async function create(contract) {
  try {
    go({ task: (await post("tasks", contract)).id, tab: null });
  } catch (error) {
    // The server numbers the contracts of a request, and here there is one.
    error.message = error.message.replace(/^.*?entry 1: /, "");
    throw error;
  }
}
