// Has a sampler play its video while it grows, and keeps a new sampler's seed fixed.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { deliver, paneOf, viewOf } from "./results.js";
import { growing, sampler } from "./sampler/view.js";

/** The latest news of the video that is being made, if one is. */
let making;

function watch() {
  const { workflow, node, video } = making;
  paneOf(workflow, node)?.open(making, growing, video.filename);
}

function stop(output) {
  if (!making) return;
  const { workflow, node } = making;
  making = undefined;
  deliver(workflow, node, sampler, output);
}

app.registerExtension({
  name: "recap.sampler",

  setup() {
    api.addEventListener("recap.growing", ({ detail }) => {
      making = detail;
      watch();
    });
    api.addEventListener("recap.stopped", ({ detail }) => {
      making = detail;
      stop(detail.output);
    });
    // If the server was killed, the partial video is all there is. If not, its next news takes over again.
    api.addEventListener("reconnected", () => stop({ recap_video: [making?.video], recap_text: [making?.notes] }));
  },

  // A seed that changed by itself would leave nothing to reuse. A saved workflow's own choice is set after this.
  nodeCreated(node) {
    if (viewOf(node) === sampler) node.widgets.find(({ name }) => name === "seed").linkedWidgets[0].value = "fixed";
  },

  afterConfigureGraph() {
    if (making) watch();
  },
});
