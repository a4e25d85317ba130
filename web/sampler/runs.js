// The views of Load Run and Save Run, which are plain text.

import { api } from "../../../scripts/api.js";
import { notesOf } from "../shared/dom.js";
import { fetched } from "../shared/pane.js";

const build = (element, text) => element.replaceChildren(notesOf(text));

export const savedRun = {
  name: "recap-run",
  size: [320, 150],
  minHeight: 64,
  waiting: "Nothing is saved yet.",
  result: (output) => output.recap_text?.join("\n"),
  build,
};

/** Its result is the chosen run's name, so it needs no Run. */
export const chosenRun = {
  name: "recap-run",
  size: [420, 260],
  minHeight: 120,
  waiting: "There are no runs yet. Make a video, and press R.",
  follows: "name",
  load: async (name) => (await fetched(api.apiURL(`/recap/run?${new URLSearchParams({ name })}`))).text(),
  build,
};
