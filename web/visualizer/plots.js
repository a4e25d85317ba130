// Small plots over the video's time. Each is drawn in a unit square, and a click or a drag on it seeks.

import { count, drawing, html, pointIn, svg } from "../shared/dom.js";

const REGIONS = ["sink", "bank", "prior", "current"];
const BINS = 24;
const HEADROOM = 0.92;

const percent = (share) => `${Math.round(100 * share)}%`;
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0) || 1;
const tinted = (name, text) => html("span", { class: `recap-${name}` }, text);
const path = (classes, d) => svg("path", { class: classes, d });

/** The outline of steps of these heights, which lie between `edges`. */
const steps = (edges, heights) => heights.map((height, at) => `V${1 - height}H${edges[at + 1]}`).join("");
const area = (name, edges, heights, base = 0) =>
  path(`recap-area recap-${name}`, `M0 ${1 - base}${steps(edges, heights)}V${1 - base}z`);

function curve(name, edges, heights) {
  const line = path(`recap-line recap-${name}`, `M0 ${1 - heights[0]}${steps(edges, heights)}`);
  return [area(`${name} recap-faint`, edges, heights), line];
}

// Each plot gives its title, its hint, its shapes, and `read`, which gives its figure for a block.

function fill({ fill, capacity }, edges) {
  return {
    title: "Fill",
    hint: "How much of the bank is in use",
    shapes: curve(
      "bank",
      edges,
      fill.map((held) => (HEADROOM * held) / capacity),
    ),
    read: (block) => [percent(fill[block] / capacity)],
  };
}

function turnover({ admitted, evicted }, edges) {
  const most = largest(admitted);
  const bars = (counts, sign) => counts.map((patches) => 0.5 + (sign * HEADROOM * Math.sqrt(patches / most)) / 2);
  return {
    title: "In and out",
    hint: "Patches admitted (up) and evicted (down) by each block, on a square-root scale",
    shapes: [area("kept", edges, bars(admitted, 1), 0.5), area("evicted", edges, bars(evicted, -1), 0.5)],
    read: (block) => [tinted("kept", `+${count(admitted[block])}`), tinted("evicted", `−${count(evicted[block])}`)],
  };
}

function cutoff({ cutoff }, edges) {
  const highest = largest(cutoff);
  return {
    title: "Cut-off",
    hint: "The score that a patch must beat to enter. While there is room, any new patch enters",
    shapes: curve(
      "novel",
      edges,
      cutoff.map((score) => (HEADROOM * score) / highest),
    ),
    read: (block) => [cutoff[block].toFixed(2)],
  };
}

function survivors(report, edges) {
  const [bars, even] = [path("recap-area recap-bank", ""), path("recap-line recap-even", "")];
  const span = Math.ceil(report.blocks / BINS); // blocks to a bar
  return {
    title: "Survivors",
    hint: "When the patches now held were found. The dashed line is an even spread; the figure is their median age",
    shapes: [bars, even],
    read(block, held) {
      const bins = Array.from({ length: Math.floor(block / span) + 1 }, (_, bin) => {
        const [first, end] = [bin * span, Math.min((bin + 1) * span, block + 1)];
        return { left: edges[first], right: edges[end], blocks: end - first, perBlock: 0 };
      });
      for (const { latent } of held) {
        const bin = bins[Math.floor(latent / report.blockLatents / span)];
        bin.perBlock += 1 / bin.blocks;
      }
      const scale = HEADROOM / largest(bins.map((bin) => bin.perBlock));
      const bar = ({ left, right, perBlock }) => `M${left} 1v${-scale * perBlock}h${0.85 * (right - left)}V1z`;
      bars.setAttribute("d", bins.map(bar).join(""));
      even.setAttribute("d", `M0 ${1 - (scale * held.length) / (block + 1)}H${edges[block + 1]}`);
      if (!held.length) return [];
      const now = report.frameOf((block + 1) * report.blockLatents - 1);
      const age = (now - report.frameOf(held[held.length >> 1].latent)) / report.fps;
      return [`${age.toFixed(age < 10 ? 1 : 0)} s old`];
    },
  };
}

function scenes(report, edges) {
  const { scenes, capacity, blockLatents } = report;
  const [bars, shares] = [path("recap-area recap-bank", ""), path("recap-line recap-even", "")];
  const spans = scenes.map((first, scene) => [edges[first], edges[scenes[scene + 1] ?? report.blocks]]);
  const inset = (left, right) => left && left + Math.min(0.006, (right - left) / 4);
  const borders = spans.slice(1).map(([left]) => `M${left} 0V1`);
  return {
    title: "Scenes",
    hint: "How many of the patches now held come from each scene. The dashed line is the share that each is sure of",
    wide: true,
    shapes: [bars, shares, path("recap-line recap-sink", borders.join(""))],
    read(block, held) {
      const counts = Array(report.sceneOf(block) + 1).fill(0);
      const title = `${counts.length} of ${scenes.length}`;
      if (!capacity) return [title];
      for (const { latent } of held) counts[report.sceneOf(latent / blockLatents)] += 1;
      const share = Math.max(1, Math.floor(capacity / counts.length));
      const scale = HEADROOM / largest([share, ...counts]);
      const bar = (patches, scene) => `M${inset(...spans[scene])} 1v${-scale * patches}H${spans[scene][1]}V1z`;
      bars.setAttribute("d", counts.map(bar).join(""));
      shares.setAttribute("d", `M0 ${1 - scale * share}H${spans[counts.length - 1][1]}`);
      return [title, tinted("bank", `${counts.map(count).join(" + ")} patches`)];
    },
  };
}

function attention({ attention }, edges) {
  const upTo = (region) => attention.map((shares) => shares.slice(0, region + 1).reduce((a, b) => a + b));
  return {
    title: "Attention",
    hint: "The share of attention that goes to the first frame, the bank, the prior frames and the block itself",
    wide: true,
    shapes: REGIONS.map((name, region) => area(name, edges, upTo(region))).reverse(),
    read: (block) =>
      attention[block].some(Boolean)
        ? REGIONS.map((name, region) => tinted(name, `${name} ${percent(attention[block][region])}`))
        : ["given frames"],
  };
}

export class Plots {
  #report;
  #plots;

  constructor(report, onSeek) {
    this.#report = report;
    const seconds = report.frames / report.fps;
    const edges = Array.from({ length: report.blocks + 1 }, (_, block) =>
      Math.min(1, report.timeOf(block * report.blockLatents) / seconds),
    );
    const kinds = [
      ...(report.capacity ? [fill, turnover, cutoff, survivors] : []),
      ...(report.scenes.length > 1 ? [scenes] : []),
      ...(report.attention ? [attention] : []),
    ];
    const seek = (event) => onSeek(Math.floor(pointIn(event.currentTarget, event)[0] * report.frames));
    const events = {
      onpointerdown(event) {
        if (event.button !== 0) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        seek(event);
      },
      onpointermove: (event) => event.currentTarget.hasPointerCapture(event.pointerId) && seek(event),
    };
    this.#plots = kinds.map((kind) => {
      const { title, hint, wide, shapes, read } = kind(report, edges);
      const [figure, future] = [html("output"), html("div", { class: "recap-future" })];
      const caption = html("figcaption", {}, title, figure);
      const chart = html("div", events, drawing(1, 1, ...shapes), future);
      const element = html("figure", { class: wide ? "recap-wide" : "", title: hint }, caption, chart);
      return { element, figure, future, read };
    });
    this.element = html("div", { class: "recap-plots" }, ...this.#plots.map((plot) => plot.element));
  }

  move(frame) {
    for (const { future } of this.#plots) future.style.left = `${(100 * (frame + 0.5)) / this.#report.frames}%`;
  }

  show(block, held) {
    for (const { figure, read } of this.#plots) figure.replaceChildren(...read(block, held));
  }
}
