// The video under its two layers: novelty as a heat map, and the patches that the bank admits.

import { drawing, html, panel, svg } from "../shared/dom.js";

const RAMP = [
  [70, 70, 255, 90],
  [190, 60, 240, 150],
  [255, 70, 150, 185],
  [255, 225, 235, 215],
];

function heatColour(level) {
  const at = (level / 255) * (RAMP.length - 1);
  const low = Math.min(Math.floor(at), RAMP.length - 2);
  return RAMP[low].map((channel, index) => channel + (RAMP[low + 1][index] - channel) * (at - low));
}

const COLOURS = Array.from({ length: 256 }, (_, level) => heatColour(level));

const squares = (entries) => entries.map(({ row, col }) => `M${col + 0.08} ${row + 0.08}h.84v.84h-.84z`).join("");

function layerSwitch(label, hint, layer, ...key) {
  const onclick = () => {
    const hidden = layer.classList.toggle("recap-off");
    button.setAttribute("aria-pressed", !hidden);
  };
  const button = html("button", { class: "recap-chip", title: hint, "aria-pressed": true, onclick }, ...key, label);
  return button;
}

export class Stage {
  #report;
  #heat;
  #kept = svg("path", { class: "recap-kept" });
  #evicted = svg("path", { class: "recap-evicted" });
  #ring = svg("circle", { class: "recap-ring recap-off", r: 1.5 });

  constructor(report, video) {
    const { rows, cols, hottest } = (this.#report = report);
    this.#heat = html("canvas", { width: cols, height: rows });
    const ramp = html("i", { class: "recap-ramp" });
    ramp.style.background = `linear-gradient(90deg, ${RAMP.map((stop) => `rgb(${stop.slice(0, 3)})`)})`;
    const switches = [
      layerSwitch("novelty", `How new each patch is: blue near 0, white from ${hottest}`, this.#heat, ramp),
      layerSwitch("kept", "Admitted now, and still held at the end", this.#kept, html("i", { class: "recap-kept" })),
      layerSwitch(
        "evicted later",
        "Admitted now, and pushed out by a better patch",
        this.#evicted,
        html("i", { class: "recap-evicted" }),
      ),
    ];
    if (report.allScored) switches[0].click(); // such a map would hide the video and say nothing
    const image = html("div", {}, video, this.#heat, drawing(cols, rows, this.#evicted, this.#kept, this.#ring));
    this.element = panel("stage", ["Video"], report.capacity ? switches : [], image, cols / rows);
  }

  show(latent) {
    const image = new ImageData(this.#report.cols, this.#report.rows);
    this.#report.heatOf(latent).forEach((level, place) => level && image.data.set(COLOURS[level], 4 * place));
    this.#heat.getContext("2d").putImageData(image, 0, 0);
    const admitted = this.#report.admittedIn(latent);
    this.#kept.setAttribute("d", squares(admitted.filter((entry) => entry.stays)));
    this.#evicted.setAttribute("d", squares(admitted.filter((entry) => !entry.stays)));
  }

  /** Ring the place that an entry came from, or none. */
  point(entry) {
    this.#ring.classList.toggle("recap-off", !entry);
    if (!entry) return;
    this.#ring.setAttribute("cx", entry.col + 0.5);
    this.#ring.setAttribute("cy", entry.row + 0.5);
  }
}
