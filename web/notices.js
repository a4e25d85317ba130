// Shows our nodes' errors and notices whole, with links that work. The editor folds its own report away, and blanks
// the links in it; and a cancel has no report at all.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { html, linked, stylesheet } from "./shared/dom.js";

const tray = html("div", { class: "recap-notices" });

/** A notice stays until it is dismissed, one with its title replaces it, or Run is pressed. */
function notify(role, title, message) {
  [...tray.children].find((notice) => notice.ariaLabel === title)?.remove();
  const dismiss = html("button", { "aria-label": "Dismiss", onclick: () => notice.remove() }, "×");
  const notice = html("section", { role, "aria-label": title }, html("h4", {}, title), dismiss);
  notice.append(html("p", {}, ...linked(message.trim())));
  tray.append(notice);
}

const titleOf = (type) => LiteGraph.registered_node_types[type]?.title ?? type;

/**
 * ComfyUI blames a failed check on every input that the check reads, as "input - message". Where the message starts
 * with the name of one of them, this keeps that one's error alone.
 */
function explainRefusal(nodeErrors) {
  for (const node of Object.values(nodeErrors ?? {}).filter((node) => node.class_type.startsWith("Recap"))) {
    const checked = node.errors.filter((error) => error.type === "custom_validation_failed");
    if (!checked.length) continue;
    const inputOf = (error) => error.extra_info.input_name;
    const message = checked[0].details.slice(`${inputOf(checked[0])} - `.length);
    const culprit = checked.find((error) => message.startsWith(`${inputOf(error)}: `));
    if (culprit) {
      culprit.details = message;
      node.errors = node.errors.filter((error) => error === culprit || !checked.includes(error));
    }
    notify("alert", titleOf(node.class_type), message);
  }
}

app.registerExtension({
  name: "recap.notices",

  setup() {
    stylesheet(new URL("notices.css", import.meta.url));
    document.body.append(tray);
    api.addEventListener("recap.notice", ({ detail }) => notify("status", detail.title, detail.message));
    api.addEventListener("execution_error", ({ detail }) => {
      if (detail.exception_type?.endsWith(".RecapError")) {
        notify("alert", titleOf(detail.node_type), detail.exception_message);
      }
    });

    // No event tells of a refusal on every frontend. One that leaves other outputs to run comes as a success.
    const queuePrompt = api.queuePrompt;
    api.queuePrompt = async function (...args) {
      tray.replaceChildren();
      try {
        const reply = await queuePrompt.apply(this, args);
        explainRefusal(reply.node_errors);
        return reply;
      } catch (error) {
        explainRefusal(error.response?.node_errors);
        throw error;
      }
    };
  },
});
