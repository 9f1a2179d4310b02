// What the person has typed and not yet sent. It lasts as long as the browser's tab, or until they sign out.

const place = (name) => `treeyard.draft.${name}`;

export const draft = (name) => JSON.parse(sessionStorage.getItem(place(name))) ?? {};
export const keepDraft = (name, value) => sessionStorage.setItem(place(name), JSON.stringify(value));
export const dropDraft = (name) => sessionStorage.removeItem(place(name));
