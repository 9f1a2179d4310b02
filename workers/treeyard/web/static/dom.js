// Building and updating the page. Text only ever becomes text nodes, so it cannot become markup.

export const byId = (id) => document.getElementById(id);

/** `h("a.row", {href}, ...children)`. Attributes and children that are null or false are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (given(value)) setAttribute(element, name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity).filter(given)) element.append(child);
  return element;
}

const given = (value) => value !== null && value !== undefined && value !== false;

function setAttribute(element, name, value) {
  // The content security policy forbids the style attribute, but not the style property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** Give `parent` these children while keeping the nodes that it has, and so focus, selection and scroll. */
export function show(parent, ...children) {
  adopt(parent, h("div", {}, children));
}

function adopt(parent, model) {
  const wanted = [...model.childNodes];
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const node of [...parent.children].filter(keyOf)) {
    if (keys.has(keyOf(node))) keyed.set(keyOf(node), node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    const alike = next?.nodeName === node.nodeName && !keyOf(next);
    const kept = keyOf(node) ? keyed.get(keyOf(node)) : alike && next;
    if (kept) update(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept || node, next);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

const keyOf = (node) => node.dataset?.key;

function update(node, model) {
  // What the person has unfolded stays so.
  if (node.nodeName === "DETAILS") model.open = node.open;
  if (node.ariaBusy || node.isEqualNode(model)) return;
  if (node.nodeType === Node.TEXT_NODE) return void (node.data = model.data);
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  adopt(node, model);
}

/** Run `act(element, event)` when an element with `data-action="name"` is clicked. */
export function onAction(name, act) {
  document.addEventListener("click", async (event) => {
    const element = event.target.closest(`[data-action="${name}"]`);
    try {
      if (element) await act(element, event);
    } catch (error) {
      toast(error.message);
    }
  });
}

/** Do `work` with `button` marked as busy. While any button is, another press does nothing. */
export async function busyWith(button, work) {
  if (document.querySelector("[aria-busy]")) return;
  button.ariaBusy = button.ariaDisabled = "true";
  try {
    await work();
  } finally {
    button.ariaBusy = button.ariaDisabled = null;
  }
}

let toastTimer;

export function toast(message) {
  byId("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 8000);
}
