// Puts the five nodes of the main graph first in a search for "recap". Every node's id starts with that, and the
// editor breaks the tie by the id's length, which leaves them below the fold.

import { app } from "../../scripts/app.js";

const CORE = [
  "RecapLoadCausalBackbone",
  "RecapSinkReinforce",
  "RecapNoveltyBank",
  "RecapAutoregressiveSampler",
  "RecapBankVisualizer",
];

app.registerExtension({
  name: "recap.search",

  beforeRegisterVueAppNodeDefs(definitions) {
    for (const definition of definitions.filter(({ name }) => CORE.includes(name))) {
      // After the kind of match comes minus the node's popularity, which is 0 for a pack that the editor does not know.
      const popularity = 1 - CORE.indexOf(definition.name) / CORE.length;
      definition.postProcessSearchScores = ([match, ...rest]) => [match, -popularity, ...rest];
    }
  },
});
