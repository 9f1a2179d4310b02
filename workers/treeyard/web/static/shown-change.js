// The diff that is on the page, which is the only one that can be approved from it.

import { get, taskPath } from "./api.js";
import { commentsOf } from "./comments.js";
import { diffView } from "./diff.js";
import { h, show } from "./dom.js";
import { message } from "./words.js";

export class ShownChange {
  #notices = h("div");
  #files = h("div");
  element = h("div", {}, this.#notices, this.#files);
  /** The server's answer that is on the page. */
  diff = null;
  #version = "";
  /** The `change` that the person may be about to approve. Its diff is replaced only when they ask. */
  #offered = null;
  #moved = false;

  constructor(id) {
    this.id = id;
  }

  /** Resolves to whether another diff has taken the place of the one that was shown. */
  async catchUp(task) {
    const version = JSON.stringify([task.diff_at, task.round, task.state, task.change]);
    if (version === this.#version) return false;
    const latest = await get(taskPath(this.id, "diff"));
    this.#version = version;
    const differs = latest.diff !== this.diff?.diff;
    this.#moved = Boolean(this.#offered) && (differs || ![null, this.#offered].includes(latest.change));
    if (!this.#moved) {
      this.diff = latest;
      this.#offered = latest.change ?? this.#offered;
      if (differs) this.#files.replaceChildren(h("div", {}, diffView(this.id, latest)));
    }
    show(this.#notices, this.diff.notices.map((notice) => h("p.notice", {}, message(notice))));
    return differs && !this.#moved;
  }

  approvable(task) {
    return !this.#moved && Boolean(task.change) && this.diff?.change === task.change;
  }

  /** What belongs beside the buttons, where it is seen however far the diff is scrolled. */
  warning() {
    if (!this.#moved) return this.diff?.current === false && h("p.notice", {}, "The diff is from an earlier round.");
    return h("p.notice", {},
      "The change is no longer the one that was shown. ",
      h("button", { "data-action": "reload-diff" }, "Show the new change"));
  }

  /** From now on, show whatever is latest. */
  release() {
    [this.#offered, this.#version] = [null, ""];
  }

  /** The comments may have been edited in a dialog, or sent. */
  syncComments() {
    const comments = commentsOf(this.id);
    for (const box of this.#files.querySelectorAll(".comment")) {
      if (box.comment in comments) box.value = comments[box.comment];
      else box.remove();
    }
  }
}
