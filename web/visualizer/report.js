// One run's record, as recap_core/visual/report.py writes it. An entry is a patch that was in the bank.

import { fetched } from "../shared/pane.js";

export const PATCH = 16;
const FRAMES_PER_LATENT = 4;

export const latentOf = (frame) => Math.ceil(frame / FRAMES_PER_LATENT);

export class Report {
  #sheets = new Map();

  /** `url` turns a file's name into its address. */
  static async load(url) {
    const facts = await (await fetched(url("report.json"))).json();
    const heat = (await fetched(url("report.heat"))).body.pipeThrough(new DecompressionStream("deflate"));
    return new Report(url, facts, new Uint8Array(await new Response(heat).arrayBuffer()));
  }

  constructor(url, facts, heat) {
    Object.assign(this, facts, { url, heat, tokens: facts.rows * facts.cols, blocks: facts.fill.length });
    this.scenes = [0, ...(facts.scenes ?? [])]; // the block that opens each
    // Pinned patches come from no latent frame, and outrank every other.
    this.pins = facts.pinned.map(([row, col], tile) => ({
      tile,
      row,
      col,
      score: Infinity,
      pinned: true,
      from: facts.pinnedFrom?.[tile] ?? 0,
      shown: true,
    }));
  }

  blockOf(frame) {
    return Math.min(Math.floor(latentOf(frame) / this.blockLatents), this.blocks - 1);
  }

  sceneOf(block) {
    return this.scenes.findLastIndex((first) => first <= block);
  }

  /** A latent frame's last frame, which its patches are cut from. */
  frameOf(latent) {
    return Math.min(latent * FRAMES_PER_LATENT, this.frames - 1);
  }

  /** When a latent frame begins, in seconds. */
  timeOf(latent) {
    return Math.max(0, (latent - 1) * FRAMES_PER_LATENT + 1) / this.fps;
  }

  heatOf(latent) {
    return this.heat.subarray(latent * this.tokens, (latent + 1) * this.tokens);
  }

  entry(index) {
    const { patch, score, until } = this.entries;
    const latent = Math.floor(patch[index] / this.tokens);
    const place = patch[index] % this.tokens;
    return {
      tile: this.pins.length + index,
      latent,
      row: Math.floor(place / this.cols),
      col: place % this.cols,
      score: score[index],
      until: until[index],
      stays: until[index] === this.blocks,
      shown: latent <= latentOf(this.frames - 1), // the last block may run past the video's end
    };
  }

  admittedIn(latent) {
    const start = this.#firstOf(latent);
    return Array.from({ length: this.#firstOf(latent + 1) - start }, (_, offset) => this.entry(start + offset));
  }

  /** What the bank holds after a block, oldest first. */
  heldAfter(block) {
    const held = [];
    const end = this.#firstOf((block + 1) * this.blockLatents);
    for (let index = 0; index < end; index++) if (this.entries.until[index] > block) held.push(this.entry(index));
    return held;
  }

  /** The arguments of `drawImage` that pick an entry's pixels, or nothing until `onLoad` has been called. */
  tile({ tile: index, shown }, onLoad) {
    if (!shown) return undefined;
    const number = Math.floor(index / this.sheet ** 2);
    if (!this.#sheets.has(number)) {
      this.#sheets.set(number, Object.assign(new Image(), { src: this.url(`report.${number}.jpg`), onload: onLoad }));
    }
    const image = this.#sheets.get(number);
    if (!image.complete || !image.naturalWidth) return undefined;
    return [image, (index % this.sheet) * PATCH, (Math.floor(index / this.sheet) % this.sheet) * PATCH, PATCH, PATCH];
  }

  #firstOf(latent) {
    let [low, high] = [0, this.entries.patch.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.entries.patch[middle] < latent * this.tokens) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
