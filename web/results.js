// Puts a view into each node that shows a result, and brings the result back whenever the node is built anew.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { evaluation } from "./evaluation/view.js";
import { chosenRun, savedRun } from "./sampler/runs.js";
import { sampler } from "./sampler/view.js";
import { stylesheet } from "./shared/dom.js";
import { recall, remember } from "./shared/memory.js";
import { Pane } from "./shared/pane.js";
import { visualizer } from "./visualizer/view.js";

const VIEWS = new Map([
  ["RecapAutoregressiveSampler", sampler],
  ["RecapHeliosSampler", sampler],
  ["RecapBankVisualizer", visualizer],
  ["RecapEvaluate", evaluation],
  ["RecapLoadRun", chosenRun],
  ["RecapSaveRun", savedRun],
]);

const panes = new WeakMap();

export const viewOf = (node) => VIEWS.get(node.comfyClass);

const locate = (node) => (node.graph === app.rootGraph ? `${node.id}` : `${node.graph.id}:${node.id}`);
const keyOf = (workflow, view, place) => `${workflow} ${view.name} ${place}`;

/** The node that the server calls `id`, which is a path through subgraphs, if its workflow is the open one. */
function find(workflow, id) {
  if (workflow !== app.rootGraph.id) return undefined;
  return id.split(":").reduce((outer, part) => outer?.subgraph?.getNodeById(part), { subgraph: app.rootGraph });
}

export const paneOf = (workflow, id) => panes.get(find(workflow, id));

/** Show a node's output or, for lack of one, the last that it had in this workflow. */
function show(node, output) {
  const view = viewOf(node);
  const key = keyOf(app.rootGraph.id, view, locate(node));
  const fresh = view.follows ? node.widgets.find(({ name }) => name === view.follows).value : view.result(output ?? {});
  if (fresh && !view.follows) remember(key, fresh);
  const result = fresh || recall(key);
  if (result) panes.get(node).open(result);
  else panes.get(node).close();
}

/** Give a node an output that the editor does not know of. Its workflow need not be the open one. */
export function deliver(workflow, id, view, output) {
  const node = find(workflow, id);
  if (!panes.has(node)) return view.result(output) && remember(keyOf(workflow, view, id), view.result(output));
  delete app.nodeOutputs[locate(node)]; // an earlier run's, which would come back in its place
  show(node, output);
}

// Reloading, switching tabs and undoing all build the nodes anew, without running them.
function restore(outputs = app.nodeOutputs) {
  for (const graph of [app.rootGraph, ...app.rootGraph.subgraphs.values()]) {
    const resting = graph.nodes.filter((node) => panes.has(node) && !panes.get(node).borrowed);
    for (const node of resting) show(node, outputs?.[locate(node)]);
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
    for (const file of ["shared/pane.css", "sampler/style.css", "visualizer/style.css", "evaluation/style.css"]) {
      stylesheet(new URL(file, import.meta.url));
    }
  },

  setup() {
    api.addEventListener("reconnected", () => restore());

    // A job that is all cached can end before the reply that names it, and frontend 1.62 then drops its outputs.
    const queuePrompt = api.queuePrompt;
    api.queuePrompt = async function (...args) {
      const [workflow, early] = [app.rootGraph.id, []];
      const keep = ({ detail }) => early.push(detail);
      api.addEventListener("executed", keep);
      const reply = await queuePrompt.apply(this, args).finally(() => api.removeEventListener("executed", keep));
      for (const { node: id, output } of early.filter((news) => news.prompt_id === reply.prompt_id)) {
        const node = find(workflow, id);
        if (panes.has(node)) show(node, output);
      }
      return reply;
    };
  },

  nodeCreated(node) {
    const view = viewOf(node);
    if (!view) return;
    const pane = new Pane(view);
    panes.set(node, pane);
    const options = { serialize: false, hideOnZoom: false, getMinHeight: () => view.minHeight };
    node.addDOMWidget("view", "recap_result", pane.element, options).serialize = false;
    node.setSize([...view.size]);
    pane.element.addEventListener("wheel", zoom);
    after(node, "onExecuted", (output) => show(node, output));
    after(node, "onRemoved", () => pane.close());
    if (!view.follows) return;
    const refresh = () => node.graph && show(node);
    after(node, "onAdded", () => setTimeout(refresh)); // by then a pasted node has its value
    after(node.widgets.find(({ name }) => name === view.follows), "callback", refresh);
  },

  onNodeOutputsUpdated: restore,
  afterConfigureGraph() {
    remount();
    restore();
  },
});
