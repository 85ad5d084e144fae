// Describing elements, and bringing the document into line with a description. Elements that stay are
// kept, and so are their focus, scroll and typing. Strings only become text, so no name is read as markup.

const SVG_TAGS = new Set(["svg", "polyline", "path"]);
/** Not attributes: `key` tells siblings apart, `mounted` gets the new element, `foreign` leaves its children alone. */
const OWN = new Set(["key", "mounted", "foreign", "value", "checked"]);

export class Tag {
  /** @param {string} selector @param {Attributes} attributes @param {Child[]} children */
  constructor(selector, attributes, children) {
    this.selector = selector;
    this.attributes = attributes;
    this.children = children;
  }
}

/**
 * As in `h("button.primary", { onclick }, "Label")`.
 * @param {string} selector @param {Attributes | Child} [first] @param {Child[]} rest
 */
export function h(selector, first, ...rest) {
  if (first?.constructor === Object) return new Tag(selector, /** @type {Attributes} */ (first), rest);
  return new Tag(selector, {}, [/** @type {Child} */ (first), ...rest]);
}

/** @type {WeakMap<Node, { key: string, attributes: Attributes }>} */
const drawn = new WeakMap();

/** @param {Element} parent @param {Child} children */
export function patch(parent, children) {
  /** @type {(() => unknown)[]} */
  const afterwards = [];
  patchChildren(parent, children, afterwards);
  for (const work of afterwards) work();
}

/** @param {Child} child @returns {(Tag | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  return child instanceof Tag || (typeof child === "string" && child) ? [child] : [];
}

/** @param {Element} parent @param {Child} children @param {(() => unknown)[]} afterwards */
function patchChildren(parent, children, afterwards) {
  const wanted = new Map();
  const seen = new Map();
  for (const child of flatten(children)) {
    const kind = child instanceof Tag ? `${child.selector} ${child.attributes.key ?? ""}` : "text";
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    wanted.set(`${kind} ${seen.get(kind)}`, child);
  }
  const present = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (wanted.has(key)) present.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = present.get(key) ?? create(key, child, afterwards);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (child instanceof Tag) patchElement(node, key, child, afterwards);
    else if (node.data !== child) node.data = child;
  }
}

/** @param {string} key @param {Tag | string} child @param {(() => unknown)[]} afterwards */
function create(key, child, afterwards) {
  const name = child instanceof Tag ? child.selector.split(".")[0] || "div" : null;
  const space = `http://www.w3.org/${name && SVG_TAGS.has(name) ? "2000/svg" : "1999/xhtml"}`;
  const node = name ? document.createElementNS(space, name) : document.createTextNode("");
  drawn.set(node, { key, attributes: {} });
  const mounted = child instanceof Tag && child.attributes.mounted;
  if (typeof mounted === "function") afterwards.push(() => mounted(node));
  return node;
}

/** @param {any} node @param {string} key @param {Tag} tag @param {(() => unknown)[]} afterwards */
function patchElement(node, key, tag, afterwards) {
  const classes = [...tag.selector.split(".").slice(1), tag.attributes.class].filter(Boolean).join(" ");
  /** @type {Attributes} */
  const attributes = { ...tag.attributes, class: classes || null };
  const before = drawn.get(node)?.attributes ?? {};
  for (const name of new Set([...Object.keys(before), ...Object.keys(attributes)])) {
    const value = attributes[name];
    if (OWN.has(name) || value === before[name]) continue;
    if (name.startsWith("on")) node[name] = value || null;
    else if (value === false || value == null) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  drawn.set(node, { key, attributes });
  if (!attributes.foreign) patchChildren(node, tag.children, afterwards);
  if (attributes.value != null && (!("value" in before) || `${node.value}` !== `${attributes.value}`))
    node.value = attributes.value;
  if ("checked" in attributes) node.checked = attributes.checked;
}

/** @param {string} selector @returns {HTMLElement | null} */
export const find = (selector) => document.querySelector(`#cdad ${selector}`);

/** @param {string} selector @returns {HTMLElement[]} */
export const findAll = (selector) => [
  .../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(`#cdad ${selector}`)),
];
