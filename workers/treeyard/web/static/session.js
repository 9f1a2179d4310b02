// Signing in and out.

import { Refusal, TOKEN, get, pause, token } from "./api.js";
import { byId, toast } from "./dom.js";
import { showLink } from "./link.js";

const FAREWELL = "treeyard.farewell";
export const REFUSED = "The server did not accept that token.";

/** A token is kept only once the server has accepted it, so a bad link cannot end a good session. */
export async function signIn(candidate) {
  if (await accepted(candidate.trim())) localStorage.setItem(TOKEN, candidate.trim());
  else if (token()) toast("The token in that link is wrong. You are still signed in.");
  else askForToken(REFUSED);
}

async function accepted(bearer) {
  for (;;) {
    try {
      await get("choices", {}, { bearer });
      return true;
    } catch (error) {
      // The token is checked first, so any other refusal comes after it has passed.
      if (error instanceof Refusal) return error.code !== "unauthorized";
      showLink("lost");
      await pause(1000);
    }
  }
}

export function askForToken(problem = sessionStorage.getItem(FAREWELL)) {
  sessionStorage.removeItem(FAREWELL);
  showLink("none");
  byId("sign-in").hidden = false;
  byId("sign-in-problem").textContent = problem;
  byId("token").focus();
}

/** It loads the page afresh, which leaves nothing behind in the document, its memory or its address. */
export function signOut(problem = "") {
  localStorage.removeItem(TOKEN);
  sessionStorage.clear();
  if (problem) sessionStorage.setItem(FAREWELL, problem);
  document.title = "Treeyard";
  document.body.hidden = true;
  for (const part of document.querySelectorAll("#fleet, #rows, #task > * > *, dialog")) part.replaceChildren();
  history.replaceState(null, "", location.pathname);
  location.reload();
}
