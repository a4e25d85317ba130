// Puts the five nodes of the main graph first in a search for "recap". Every node's id starts with that, and the
// editor breaks the tie by the id's length, which leaves them below the fold. Also puts a newcomer's templates first.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const CORE = [
  "RecapLoadCausalBackbone",
  "RecapSinkReinforce",
  "RecapNoveltyBank",
  "RecapAutoregressiveSampler",
  "RecapBankVisualizer",
];

const TEMPLATES = [
  "Demo without downloads",
  "A minute from text",
  "Direct with a timeline",
  "Start from a picture",
  "Pin a character",
  "Upscale and interpolate",
];

app.registerExtension({
  name: "recap.search",

  // The server lists them in the file system's order, under whatever name our folder has.
  init() {
    const list = api.getWorkflowTemplates;
    api.getWorkflowTemplates = async function (...args) {
      const packs = await list.apply(this, args);
      for (const [pack, names] of Object.entries(packs)) {
        if (TEMPLATES.every((name) => names.includes(name))) packs[pack] = [...new Set([...TEMPLATES, ...names.sort()])];
      }
      return packs;
    };
  },

  beforeRegisterVueAppNodeDefs(definitions) {
    for (const definition of definitions.filter(({ name }) => CORE.includes(name))) {
      // After the kind of match comes minus the node's popularity, which is 0 for a pack that the editor does not know.
      const popularity = 1 - CORE.indexOf(definition.name) / CORE.length;
      definition.postProcessSearchScores = ([match, ...rest]) => [match, -popularity, ...rest];
    }
  },
});
