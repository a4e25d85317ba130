// Evaluate Video's view: the figures beside the stills and plots.

import { html, linked } from "../shared/dom.js";
import { fetched, ofFolder } from "../shared/pane.js";

const row = ([label, ...values]) => html("tr", {}, html("th", {}, label), ...values.map((text) => html("td", {}, text)));

export const evaluation = {
  name: "recap-evaluation",
  size: [1100, 760],
  minHeight: 340,
  waiting: "Run the workflow to see the figures and plots.",
  ...ofFolder(async (url) => ({ ...(await (await fetched(url("figures.json"))).json()), sheet: url("sheet.png") })),

  build(element, { rows: [names, ...rows], notes, sheet }) {
    const table = html("table", {}, html("thead", {}, row(names)), html("tbody", {}, ...rows.map(row)));
    const footnotes = html("ul", {}, ...notes.map((note) => html("li", {}, ...linked(note))));
    const image = html("img", { src: sheet, alt: "Stills, and each measure over time", draggable: false });
    const link = html("a", { href: sheet, target: "_blank", title: "Open at full size", draggable: false }, image);
    const scrolling = { class: "recap-scrolls", "data-capture-wheel": true };
    element.replaceChildren(html("div", {}, html("div", scrolling, table, footnotes), html("div", scrolling, link)));
  },
};
