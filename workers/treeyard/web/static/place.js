// Where the person is: the list or the report, its filter, the open task and its tab. It lives in the address.

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function linkTo(changes) {
  return `#${new URLSearchParams(Object.entries({ ...place(), ...changes }).filter(([, value]) => value))}`;
}

export const linkToTask = (id, tab = null) => linkTo({ task: id, tab });

export const go = (changes, how) => visit(linkTo(changes), how);

/** Not by setting `location`: an empty fragment would scroll the page to its top. */
export function visit(link, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", location.pathname + link.replace(/^#$/, ""));
  dispatchEvent(new Event("hashchange"));
}
