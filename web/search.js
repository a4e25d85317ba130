// Puts the five nodes of the main graph first in a search for "recap". Every node's id starts with that, and the
// editor breaks the tie by popularity and then by the id's length, which leaves them below the fold. Also puts a
// newcomer's templates first.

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

// A pack that the editor does not know has a popularity of 0, and every node that it does know has 1 or more.
const POPULARITY = Object.fromEntries(CORE.map((name, place) => [name, 1 / (place + 2)]));

function rankCore({ store }) {
  if (store.$id !== "nodeFrequency") return;
  const add = () => Object.assign(store.nodeFrequencyLookup ?? {}, POPULARITY);
  store.$subscribe(add, { detached: true }); // its table is replaced once it has been fetched
  add();
}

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

  // Up to frontend 1.62.3, a node scores itself: after the kind of match comes minus its popularity.
  beforeRegisterVueAppNodeDefs(definitions) {
    for (const definition of definitions.filter(({ name }) => CORE.includes(name))) {
      definition.postProcessSearchScores = ([match, ...rest]) => [match, -POPULARITY[definition.name], ...rest];
    }
  },

  // Later ones look it up in a store. That is no part of their API, and without it only the order is lost.
  setup() {
    const pinia = app.extensionManager._p;
    pinia?._s?.forEach((store) => rankCore({ store }));
    pinia?.use?.(rankCore);
  },
});
