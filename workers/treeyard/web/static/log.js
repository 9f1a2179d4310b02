// A task's log as it grows, in one folding section for each run of a source.

import { get, taskPath } from "./api.js";
import { h } from "./dom.js";
import { clock, withoutEscapes } from "./words.js";

// More than Redis keeps, so only a log that is followed for long is cut here.
const MOST_CHARACTERS = 3_000_000;
const NEAR = 40;

export class Log {
  element = h("div.log");
  /** What is shown, each with its text `node`. */
  chunks = [];
  #cut = h("p.notice", { hidden: true });
  #cursor = "0";
  #size = 0;
  #scroller;
  #following = true;
  #top = 0;
  #resizes = new ResizeObserver(() => this.#stayAtEnd());

  constructor(id, scroller) {
    this.id = id;
    this.#scroller = scroller;
    this.#cut.append(`Earlier lines are left out. The rest is in logs/${id}/ in the home folder of the task's host.`);
    this.parts = [this.#cut, this.element];
    scroller.onscroll = () => this.#noteScroll();
    this.#resizes.observe(scroller);
    this.#resizes.observe(this.element);
  }

  close() {
    this.#resizes.disconnect();
  }

  /** Go to the end, and stay there until the person scrolls up. */
  follow() {
    this.#following = true;
    this.#stayAtEnd();
  }

  /** Resolves to whether there was anything new. */
  async catchUp() {
    const { chunks, next } = await get(taskPath(this.id, "logs"), { cursor: this.#cursor });
    this.#noteScroll();
    this.#cursor = next;
    for (const chunk of chunks) this.#add(chunk);
    while (this.#size > MOST_CHARACTERS) this.#dropOldestLines();
    this.#stayAtEnd();
    return chunks.length > 0;
  }

  // The distance from the end cannot tell whether the person left it: it also grows when the layout changes.
  #noteScroll() {
    if (!this.element.offsetParent) return;
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    this.#following = scrollHeight - scrollTop - clientHeight < NEAR || (this.#following && scrollTop >= this.#top);
    this.#top = scrollTop;
  }

  #stayAtEnd() {
    if (!this.#following || !this.element.offsetParent) return;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#top = this.#scroller.scrollTop;
  }

  #add({ round, source, run, at, text }) {
    const section = `${round} ${source} ${run}`;
    if (this.element.lastChild?.dataset.section !== section) {
      this.element.append(
        h("details", { open: true, "data-section": section },
          h("summary", {}, h("strong", {}, source.replace(":", ": ")), ` round ${round}`, h("time", {}, clock(at))),
          h("pre"),
        ),
      );
    }
    const node = new Text(withoutEscapes(text));
    this.element.lastChild.lastChild.append(node);
    this.chunks.push({ source, run, node });
    this.#size += node.length;
  }

  #dropOldestLines() {
    const drop = ({ node }) => {
      const output = node.parentNode;
      this.#size -= node.length;
      node.remove();
      if (!output.firstChild) output.parentNode.remove();
      return output.firstChild && !node.data.endsWith("\n");
    };
    while (drop(this.chunks.shift()) && this.#size > MOST_CHARACTERS / 2);
    this.#cut.hidden = false;
  }
}
