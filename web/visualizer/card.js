// What is known about the patch under the pointer.

import { clock, html } from "../shared/dom.js";
import { PATCH } from "./report.js";

function story(report, { shown, latent, score, stays, until }) {
  const when = shown ? clock(report.frameOf(latent) / report.fps) : "past the end";
  const scene = report.scenes.length > 1 && `scene ${report.sceneOf(latent / report.blockLatents) + 1}`;
  const title = [when, scene, `score ${score.toFixed(2)}`].filter(Boolean).join(" · ");
  if (stays) return [title, "kept to the end", "kept"];
  return [title, `evicted at ${clock(report.timeOf(until * report.blockLatents))}`, "evicted"];
}

export class Card {
  #report;
  #pixels = html("canvas", { width: PATCH, height: PATCH });
  #facts = html("div");

  constructor(report) {
    this.#report = report;
    this.element = html("div", { class: "recap-card recap-off", role: "tooltip" }, this.#pixels, this.#facts);
  }

  /** Show an entry in the corner that is farthest from a point, given from 0 to 1. */
  show(entry, x, y) {
    const report = this.#report;
    const context = this.#pixels.getContext("2d");
    const tile = report.tile(entry);
    context.clearRect(0, 0, PATCH, PATCH);
    if (tile) context.drawImage(...tile, 0, 0, PATCH, PATCH);
    const [title, fate, colour] = entry.pinned ? ["Pinned", "never evicted", "pinned"] : story(report, entry);
    this.#facts.replaceChildren(
      html("b", {}, title),
      html("span", {}, `row ${entry.row}, column ${entry.col}`),
      html("span", { class: `recap-${colour}` }, fate),
    );
    const [near, far] = ["auto", "6px"];
    this.element.style.inset = [
      y > 0.5 ? far : near,
      x > 0.5 ? near : far,
      y > 0.5 ? near : far,
      x > 0.5 ? far : near,
    ].join(" ");
    this.element.classList.remove("recap-off");
  }

  hide() {
    this.element.classList.add("recap-off");
  }
}
