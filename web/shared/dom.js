// Making elements. Children that are strings become text, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const stylesheet = (href) => document.head.append(html("link", { rel: "stylesheet", href }));

/** Text as children, in which each https address is a link that reads as that address. */
export const linked = (text) =>
  text
    .split(/(https:\/\/[^\s"'<>]*[\w/])/)
    .map((part, at) => (at % 2 ? html("a", { href: part, target: "_blank", rel: "noreferrer" }, part) : part));

/** Lines of plain text, which scroll if there are many. */
export const notesOf = (text) => html("div", { class: "recap-notes recap-scrolls", "data-capture-wheel": true }, text);

/** A drawing of `width` by `height` units that stretches to fill its parent. */
export const drawing = (width, height, ...children) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" }, ...children);

/** A heading and its controls, over an image that is as large as fits. */
export function panel(name, heading, controls, image, aspect) {
  image.classList.add("recap-image");
  image.style.setProperty("--aspect", aspect);
  const header = html("header", {}, html("h4", {}, ...heading), ...controls);
  return html("section", { class: `recap-panel recap-${name}` }, header, html("div", { class: "recap-fit" }, image));
}

/** Where the pointer is in an element, from 0 to just under 1, at any zoom of the graph. */
export function pointIn(element, event) {
  const box = element.getBoundingClientRect();
  const share = (offset, length) => Math.min(Math.max(offset / length, 0), 0.99999);
  return [share(event.clientX - box.left, box.width), share(event.clientY - box.top, box.height)];
}

export const count = (number) => number.toLocaleString("en");

export function clock(seconds) {
  const tenths = Math.floor(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}
