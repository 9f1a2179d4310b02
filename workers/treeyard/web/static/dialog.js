// Asking before an action. What is typed is kept until the action has succeeded.

import { busyWith, byId, h } from "./dom.js";
import { draft, dropDraft, keepDraft } from "./drafts.js";
import { message } from "./words.js";

export const field = (label, control, hint) =>
  h("label.field", {}, h("span", {}, label, hint && h("span.muted", {}, ` ${hint}`)), control);

export const tickBox = (name, label) => h("label.tick", {}, h("input", { type: "checkbox", name }), label);

const valueKey = (control) => (control.type === "checkbox" ? "checked" : "value");

/**
 * `act(values)` gets what the named controls in `body` hold. If it throws, the dialog stays and says why.
 * `yes` is the button's label, or a function of the values. `keepAs` names the draft, and `given` overrides it.
 */
export function ask({ title, text, body, yes, danger = false, keepAs, given, act }) {
  const dialog = byId("ask");
  const problem = h("p.problem", { role: "alert" });
  const confirm = h(danger ? "button.danger" : "button.primary");
  const back = h("button", { type: "button", autofocus: !keepAs }, "Back");
  const form = h("form", {},
    h("h2", { id: "ask-title" }, title), text && h("p", {}, text), body, problem, h("div.buttons", {}, back, confirm));
  const controls = [...form.querySelectorAll("[name]")];
  const values = () => Object.fromEntries(controls.map((control) => [control.name, control[valueKey(control)]]));
  const label = () => (confirm.textContent = typeof yes === "function" ? yes(values()) : yes);

  const start = given ?? (keepAs ? draft(keepAs) : {});
  for (const control of controls) control[valueKey(control)] = start[control.name] ?? control[valueKey(control)];
  label();
  form.oninput = () => {
    label();
    if (keepAs) keepDraft(keepAs, values());
  };
  form.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
  };
  back.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    problem.replaceChildren();
    try {
      await busyWith(confirm, async () => {
        await act(values());
        if (keepAs) dropDraft(keepAs);
        if (form.isConnected) dialog.close();
      });
    } catch (error) {
      problem.append(...error.message.split("\n").map((line) => h("span", {}, message(line))));
      const culprit = controls.find((control) => control.name === error.field);
      culprit?.closest("details")?.setAttribute("open", "");
      culprit?.focus();
    }
  };
  dialog.replaceChildren(form);
  dialog.showModal();
}
