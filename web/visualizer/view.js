// Bank Visualizer's view: it keeps the parts at the same moment.

import { html } from "../shared/dom.js";
import { ofFolder } from "../shared/pane.js";
import { Mosaic } from "./mosaic.js";
import { Player } from "./player.js";
import { Plots } from "./plots.js";
import { Report, latentOf } from "./report.js";
import { Stage } from "./stage.js";

/** Where each report was left, for when its tab comes back. None of this enters the workflow. */
const bookmarks = new Map();

export const visualizer = {
  name: "recap-visualizer",
  size: [860, 520],
  minHeight: 340,
  waiting: "Run the workflow to see what the video remembers.",
  ...ofFolder(Report.load),

  build(element, report, name) {
    const bookmark = bookmarks.get(name);
    const shown = {};
    const player = new Player(report, (frame) => {
      const [latent, block] = [latentOf(frame), report.blockOf(frame)];
      plots.move(frame);
      if (latent !== shown.latent) stage.show(latent);
      if (block !== shown.block) {
        const held = report.heldAfter(block);
        mosaic.show(block, held);
        plots.show(block, held);
      }
      Object.assign(shown, { latent, block });
    });
    const stage = new Stage(report, player.video);
    const plots = new Plots(report, (frame) => player.seek(frame));
    const mosaic = new Mosaic(report, bookmark?.layout, {
      onPoint: (entry) => stage.point(entry),
      onPick: (entry) => player.seek(report.frameOf(entry.latent)),
    });
    const body = html("div", { class: "recap-body" }, stage.element, mosaic.element, player.element, plots.element);
    element.style.setProperty("--aspect", report.cols / report.rows);
    element.replaceChildren(body);
    player.seek(bookmark?.frame ?? report.frames - 1);
    return () => {
      bookmarks.set(name, { frame: player.frame, layout: mosaic.layout });
      player.close();
    };
  },
};
