// Which result each node last showed. The browser keeps this, so that a run never changes the workflow.

const KEY = "recap.results";
const MOST = 200;

const read = () => new Map(JSON.parse(localStorage.getItem(KEY)));

export const recall = (node) => read().get(node);

export function remember(node, result) {
  const others = [...read()].filter(([other]) => other !== node).slice(1 - MOST);
  try {
    localStorage.setItem(KEY, JSON.stringify([...others, [node, result]]));
  } catch {
    // The editor's drafts can fill the store. The result still shows, until a reload.
  }
}
