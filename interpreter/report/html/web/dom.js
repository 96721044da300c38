// Elements are only ever built, never parsed, so a user's text stays text.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {Child[]} children
 */
export function element(tag, classes = "", ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  return fill(node, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  return parent;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return fill(node, ...children);
}

/**
 * Sets style properties; numbers are pixels.
 * @template {HTMLElement | SVGElement} Styled
 * @param {Styled} node
 * @param {Record<string, string | number>} properties
 */
export function styled(node, properties) {
  for (const [name, value] of Object.entries(properties)) {
    node.style.setProperty(name, typeof value === "number" ? `${value}px` : value);
  }
  return node;
}

/**
 * @param {string} classes
 * @param {() => void} action
 * @param {Child[]} children
 */
export function button(classes, action, ...children) {
  const node = element("button", classes, ...children);
  node.type = "button";
  node.addEventListener("click", action);
  return node;
}

/** @param {string} id */
export function byId(id) {
  const node = document.getElementById(id);
  if (!node) throw new Error(`the page has no #${id}`);
  return node;
}

/**
 * Adds a part of the page below the stepper, and a link to it.
 * @param {string} id
 * @param {string} title
 * @param {Child[]} children
 */
export function addSection(id, title, ...children) {
  const section = element("section", "", element("h2", "", title), ...children);
  section.id = id;
  byId("sections").append(section);
  byId("contents").append(button("link", () => section.scrollIntoView(), title.split(" ")[0]));
}

/**
 * Calls `draw` now, and again when the window's size or the theme changes.
 * @param {() => void} draw
 */
export function keepDrawn(draw) {
  window.addEventListener("resize", draw);
  window.addEventListener("theme", draw);
  draw();
}

/** @type {Map<string, string>} Asking for a style while drawing would lay out the page each time. */
const knownColours = new Map();

/** @param {string} name  of a custom property */
export function themeColour(name) {
  const root = document.documentElement;
  const key = `${root.className} ${name}`;
  const colour = knownColours.get(key) ?? getComputedStyle(root).getPropertyValue(name).trim();
  knownColours.set(key, colour);
  return colour;
}
