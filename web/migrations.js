// Saved workflows hold widget values by position, so those of widgets that are gone must be taken out.
import { app } from "../../scripts/app.js";

const REMOVED = ["compile", "overlap"];
const REMOVED_AT = 9; // among the sampler's values; `measure_attention` followed them

function migrateSampler(node, links) {
  const values = node.widgets_values;
  const switches = Array.isArray(values) ? values.slice(REMOVED_AT, REMOVED_AT + 3) : [];
  if (switches.filter((value) => typeof value === "boolean").length < 3) return;
  values.splice(REMOVED_AT, REMOVED.length);
  node.inputs = (node.inputs ?? []).filter((input) => input.link != null || !REMOVED.includes(input.name));
  node.inputs.forEach((input, slot) => {
    const link = links.find((each) => (Array.isArray(each) ? each[0] : each.id) === input.link);
    if (link) link[Array.isArray(link) ? 4 : "target_slot"] = slot;
  });
}

app.registerExtension({
  name: "recap.migrations",
  beforeConfigureGraph(workflow) {
    for (const graph of [workflow, ...(workflow.definitions?.subgraphs ?? [])]) {
      for (const node of graph.nodes ?? []) {
        if (node.type === "RecapAutoregressiveSampler") migrateSampler(node, graph.links ?? []);
      }
    }
  },
});
