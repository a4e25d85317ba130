// The bank as an image of its patches: each where it was found, or all in order of age.

import { Card } from "./card.js";
import { count, drawing, html, panel, pointIn, svg } from "../shared/dom.js";
import { PATCH } from "./report.js";

const UNSHOWN = "#555";

/** Each layout gives its size in patches, and the entry in each cell that holds one of those `wanted`. */
const LAYOUTS = {
  "by place": {
    hint: "Each patch at its own row and column, as the model sees it. Where several share a place, the best shows",
    arrange({ rows, cols }, held, wanted = () => true) {
      const cells = [];
      for (const entry of held.filter(wanted)) {
        const cell = entry.row * cols + entry.col;
        if (!cells[cell] || (entry.shown && entry.score > cells[cell].score)) cells[cell] = entry;
      }
      return { rows, cols, cells };
    },
  },
  "by age": {
    hint: "Every patch in the bank: the pinned ones, then the oldest first",
    arrange({ rows, cols, capacity, pins }, held, wanted = () => true) {
      const cells = [];
      held.forEach((entry, cell) => wanted(entry) && (cells[cell] = entry));
      const room = pins.length + capacity;
      const across = Math.max(1, Math.round(Math.sqrt((room * cols) / rows)));
      return { rows: Math.max(1, Math.ceil(room / across)), cols: across, cells };
    },
  },
};

/** The border round the pinned patches of an arrangement, in a unit square. */
function pinnedOutline({ rows, cols, cells }) {
  const pinned = (row, col) => col >= 0 && col < cols && cells[row * cols + col]?.pinned;
  const edges = cells.flatMap((entry, cell) => {
    if (!entry.pinned) return [];
    const [row, col] = [Math.floor(cell / cols), cell % cols];
    const [left, right, top, bottom] = [col / cols, (col + 1) / cols, row / rows, (row + 1) / rows];
    return [
      pinned(row - 1, col) ? "" : `M${left} ${top}H${right}`,
      pinned(row + 1, col) ? "" : `M${left} ${bottom}H${right}`,
      pinned(row, col - 1) ? "" : `M${left} ${top}V${bottom}`,
      pinned(row, col + 1) ? "" : `M${right} ${top}V${bottom}`,
    ];
  });
  return edges.join("");
}

export class Mosaic {
  #report;
  #onPoint;
  #card;
  #layout;
  #grid;
  #held = [];
  #pointer;
  #canvas = html("canvas", { class: "recap-patches" });
  #moment = html("canvas", { class: "recap-moment recap-off" });
  #cursor = svg("rect", { class: "recap-ring recap-off" });
  #pins = svg("path", { class: "recap-pinned" });
  #empty = html("p");
  #total = html("small");
  #buttons;

  /** `onPoint` gets the entry under the pointer, or nothing; `onPick` gets one that is clicked. */
  constructor(report, layout, { onPoint, onPick }) {
    this.#report = report;
    this.#onPoint = onPoint;
    this.#card = new Card(report);
    this.#buttons = Object.entries(LAYOUTS).map(([name, { hint }]) =>
      html("button", { class: "recap-chip", title: hint, onclick: () => (this.layout = name) }, name),
    );
    const events = {
      onpointermove: (event) => this.#point(pointIn(this.#canvas, event)),
      onpointerleave: () => this.#point(),
      onclick: (event) => {
        const entry = this.#grid.cells[this.#cellAt(pointIn(this.#canvas, event))];
        if (entry && !entry.pinned) onPick(entry);
      },
    };
    const image = html(
      "div",
      events,
      this.#canvas,
      this.#moment,
      drawing(1, 1, this.#pins, this.#cursor),
      this.#empty,
      this.#card.element,
    );
    const controls = report.capacity || report.pins.length ? this.#buttons : [];
    this.element = panel("mosaic", ["Bank", this.#total], controls, image, report.cols / report.rows);
    this.layout = layout ?? Object.keys(LAYOUTS)[0];
  }

  get layout() {
    return this.#layout;
  }

  set layout(name) {
    this.#layout = name;
    for (const button of this.#buttons) button.setAttribute("aria-pressed", button.textContent === name);
    this.#draw();
  }

  show(block, held) {
    const { capacity, pins } = this.#report;
    this.#held = [...pins.filter((pin) => pin.from <= block), ...held];
    this.#empty.textContent = this.#held.length ? "" : capacity ? "Nothing new yet" : "This run had no Novelty Bank";
    this.#draw();
  }

  #draw() {
    this.#grid = LAYOUTS[this.#layout].arrange(this.#report, this.#held);
    const [held, { capacity }] = [this.#held.length, this.#report];
    const pins = this.#held.filter((entry) => entry.pinned);
    const places = Object.keys(this.#grid.cells).length;
    const totals = [
      capacity && `${count(held - pins.length)} of ${count(capacity)} patches`,
      pins.length && `${count(pins.length)} pinned`,
      places < held && `in ${count(places)} places`,
    ];
    this.#total.textContent = totals.filter(Boolean).join(", ");
    this.#pins.setAttribute("d", pinnedOutline(this.#grid));
    this.#canvas.style.cssText = `--rows: ${this.#grid.rows}; --cols: ${this.#grid.cols}`;
    this.#paint(this.#canvas, this.#grid.cells);
    this.#point(this.#pointer);
  }

  #paint(canvas, cells) {
    const { rows, cols } = this.#grid;
    Object.assign(canvas, { width: cols * PATCH, height: rows * PATCH }); // which also clears it
    const context = Object.assign(canvas.getContext("2d"), { fillStyle: UNSHOWN });
    const redraw = () => this.#draw();
    cells.forEach((entry, cell) => {
      const box = [(cell % cols) * PATCH, Math.floor(cell / cols) * PATCH, PATCH, PATCH];
      const tile = this.#report.tile(entry, redraw);
      if (tile) context.drawImage(...tile, ...box);
      else context.fillRect(...box);
    });
  }

  #cellAt([x, y]) {
    return Math.floor(y * this.#grid.rows) * this.#grid.cols + Math.floor(x * this.#grid.cols);
  }

  /** Describe the entry at a point, and bring forward all that was found at the same moment. */
  #point(pointer) {
    const { rows, cols, cells } = this.#grid;
    const cell = (this.#pointer = pointer) && this.#cellAt(pointer);
    const entry = cells[cell];
    for (const mark of [this.#cursor, this.#moment]) mark.classList.toggle("recap-off", !entry);
    this.#onPoint(entry);
    if (!entry) return this.#card.hide();
    const together = ({ latent }) => latent === entry.latent;
    this.#paint(this.#moment, LAYOUTS[this.#layout].arrange(this.#report, this.#held, together).cells);
    const box = { x: (cell % cols) / cols, y: Math.floor(cell / cols) / rows, width: 1 / cols, height: 1 / rows };
    for (const [name, value] of Object.entries(box)) this.#cursor.setAttribute(name, value);
    this.#card.show(entry, box.x, box.y);
  }
}
