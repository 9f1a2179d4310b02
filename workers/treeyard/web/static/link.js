// Whether what the page shows is current.

import { byId } from "./dom.js";

const SLOW = 2000;
const WORDS = {
  none: "",
  live: "Live",
  slow: "Waiting for the server…",
  lost: "Cannot reach the server. Trying again.",
};

export function showLink(state, text = WORDS[state]) {
  document.body.dataset.link = state;
  if (byId("link").textContent !== text) byId("link").textContent = text;
}

/** Wait for `answer`, and stop claiming to be live if it is slow. */
export async function awaiting(answer) {
  const timer = setTimeout(() => document.body.dataset.link !== "lost" && showLink("slow"), SLOW);
  try {
    return await answer;
  } finally {
    clearTimeout(timer);
  }
}
