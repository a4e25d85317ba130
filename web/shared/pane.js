// The place in a node where a result shows, or a sentence on why none does.

import { html } from "./dom.js";

const GONE = "This run's files are gone. Run the workflow again.";

export async function fetched(url) {
  const reply = await fetch(url);
  if (!reply.ok) throw new Error(`${reply.status} ${reply.statusText}`);
  return reply;
}

export class Pane {
  #view;
  #name;
  #leave;

  /**
   * A view has a class `name`, a `waiting` sentence, `load(url)`, which resolves to a result, and
   * `build(element, result, name)`, which shows it and may return what undoes that.
   */
  constructor(view) {
    this.#view = view;
    this.element = html("div", { class: `recap-pane ${view.name}` });
    this.element.addEventListener("error", () => this.close(GONE), { capture: true }); // of a video or an image
    this.close();
  }

  /** `url` turns the name of one of the result's files into its address. */
  async open(name, url) {
    if (name === this.#name) return;
    this.close("Loading…");
    this.#name = name;
    const result = await this.#view.load(url).catch(() => undefined);
    if (name !== this.#name) return;
    if (result) this.#leave = this.#view.build(this.element, result, name);
    else this.close(GONE);
  }

  close(text = this.#view.waiting) {
    this.#leave?.();
    this.#name = this.#leave = undefined;
    this.element.replaceChildren(html("p", { role: "status" }, text));
  }
}
