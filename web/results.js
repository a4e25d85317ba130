// Puts a view into each node that shows a result, and brings the result back whenever the node is built anew.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { evaluation } from "./evaluation/view.js";
import { stylesheet } from "./shared/dom.js";
import { recall, remember } from "./shared/memory.js";
import { Pane } from "./shared/pane.js";
import { visualizer } from "./visualizer/view.js";

const VIEWS = { RecapBankVisualizer: visualizer, RecapEvaluate: evaluation };
const MIN_HEIGHT = 340;

const panes = new WeakMap();

const locate = (node) => (node.graph === app.rootGraph ? `${node.id}` : `${node.graph.id}:${node.id}`);

/** Show a node's output or, for lack of one, the last that it had in this workflow. */
function show(node, output) {
  const key = `${app.rootGraph.id} ${node.comfyClass} ${locate(node)}`;
  const fresh = output?.recap_result?.at(-1);
  if (fresh) remember(key, fresh);
  const subfolder = fresh ?? recall(key);
  const url = (filename) => api.apiURL(`/view?${new URLSearchParams({ filename, subfolder, type: "output" })}`);
  if (subfolder) panes.get(node).open(subfolder, url);
}

// Reloading, switching tabs and undoing all build the nodes anew, without running them.
function restore(outputs = app.nodeOutputs) {
  for (const graph of [app.rootGraph, ...app.rootGraph.subgraphs.values()]) {
    for (const node of graph.nodes.filter((node) => panes.has(node))) show(node, outputs?.[locate(node)]);
  }
}

// After an undo, Nodes 2.0 in frontend 1.37 goes on showing the element of the node that was there before.
function remount() {
  for (const node of app.canvas.graph.nodes.filter((node) => panes.has(node))) {
    const shown = document.querySelector(`.lg-node[data-node-id="${CSS.escape(node.id)}"] .recap-pane`);
    if (shown !== panes.get(node).element) shown?.replaceWith(panes.get(node).element);
  }
}

function after(node, hook, action) {
  const before = node[hook];
  node[hook] = function (...args) {
    const result = before?.apply(this, args);
    action(...args);
    return result;
  };
}

/** The wheel zooms the graph, except over a part that has something to scroll. */
function zoom(event) {
  const part = event.target.closest(".recap-scrolls");
  if (part?.scrollHeight > part?.clientHeight && !event.ctrlKey) return event.stopPropagation();
  event.preventDefault();
  app.canvas.canvas.dispatchEvent(new WheelEvent("wheel", event));
}

app.registerExtension({
  name: "recap.results",

  init() {
    for (const file of ["shared/pane.css", "visualizer/style.css", "evaluation/style.css"]) {
      stylesheet(new URL(file, import.meta.url));
    }
  },

  setup() {
    api.addEventListener("reconnected", () => restore());
  },

  nodeCreated(node) {
    if (!Object.hasOwn(VIEWS, node.comfyClass)) return;
    const view = VIEWS[node.comfyClass];
    const pane = new Pane(view);
    panes.set(node, pane);
    const options = { serialize: false, hideOnZoom: false, getMinHeight: () => MIN_HEIGHT };
    node.addDOMWidget("view", "recap_result", pane.element, options).serialize = false;
    node.setSize([...view.size]);
    pane.element.addEventListener("wheel", zoom);
    after(node, "onExecuted", (output) => show(node, output));
    after(node, "onRemoved", () => pane.close());
  },

  onNodeOutputsUpdated: restore,
  afterConfigureGraph() {
    remount();
    restore();
  },
});
