// The place in a node where a result shows, or a sentence on why none does.

import { api } from "../../../scripts/api.js";
import { html } from "./dom.js";

const GONE = "This run's files are gone. Run the workflow again.";
const MARGINS = 20; // that the editor leaves around a widget

export async function fetched(url) {
  const reply = await fetch(url);
  if (!reply.ok) throw new Error(`${reply.status} ${reply.statusText}`);
  return reply;
}

export const fileUrl = (file) => api.apiURL(`/view?${new URLSearchParams(file)}`);

/** For a view whose result is a folder in ComfyUI's output. `load` gets what turns a file's name into its address. */
export const ofFolder = (load) => ({
  result: (output) => output.recap_result?.at(-1),
  load: (subfolder) => load((filename) => fileUrl({ filename, subfolder, type: "output" })),
});

export class Pane {
  /** Whether it shows another view than its own just now. */
  borrowed = false;
  #view;
  #name;
  #leave;

  /**
   * A view has a class `name`, a `minHeight` and a `waiting` sentence. `result(output)` picks what it shows from its
   * node's output, unless it `follows` a widget's value. `load(result)` may fetch more, and
   * `build(element, loaded, name)` shows that and may return what undoes it.
   */
  constructor(view) {
    this.#view = view;
    this.element = html("div", { class: `recap-pane ${view.name}`, style: `min-height: ${view.minHeight - MARGINS}px` });
    this.element.addEventListener("error", () => this.close(GONE), { capture: true }); // of a video or an image
    this.close();
  }

  /** What has the same `name` as the result that shows is not built again. */
  async open(result, view = this.#view, name = JSON.stringify(result)) {
    if (name === this.#name) return;
    this.close("Loading…");
    [this.#name, this.borrowed] = [name, view !== this.#view];
    const loaded = view.load ? await view.load(result).catch(() => undefined) : result;
    if (name !== this.#name) return;
    if (loaded) this.#leave = view.build(this.element, loaded, name);
    else this.close(GONE);
  }

  close(text = this.#view.waiting) {
    this.#leave?.();
    this.#name = this.#leave = undefined;
    this.borrowed = false;
    this.element.replaceChildren(html("p", { role: "status" }, text));
  }
}
