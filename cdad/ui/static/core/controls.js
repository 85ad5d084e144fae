// The small controls that every step uses.
import { once } from "./actions.js";
import { address } from "./address.js";
import { h } from "./dom.js";
import { state } from "./store.js";
import { go } from "./sync.js";

/**
 * With `work`, the click is one of the actions of that name, and the button waits for any of them.
 * A button that cannot be used says so by `aria-disabled`, because `disabled` would drop the focus.
 * @param {Child} label @param {() => unknown} act @param {Attributes} [attributes]
 */
export function button(label, act, { work, disabled, ...attributes } = {}) {
  const off = disabled || state.working.has(`${work}`);
  const onclick = () => void (off || (work ? once(`${work}`, act) : act()));
  return h("button", { type: "button", "aria-disabled": off ? "true" : null, onclick, ...attributes }, label);
}

/** A real link, so that it also opens in another tab. @param {Partial<Place>} changes @param {Attributes} attributes @param {Child[]} label */
export function link(changes, { followed, ...attributes }, ...label) {
  /** @param {MouseEvent} event */
  async function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    await go(changes);
    if (typeof followed === "function") followed(event);
  }
  return h("a", { href: address({ ...state.place, ...changes }), onclick, ...attributes }, label);
}

/** @template {string} Value @param {string} label @param {Record<string, string>} options @param {Value} value @param {(value: Value) => unknown} choose */
export const select = (label, options, value, choose) =>
  h(
    "select",
    { key: label, "aria-label": label, value, onchange: (event) => void choose(event.target.value) },
    Object.entries(options).map(([key, text]) => h("option", { key, value: key }, text)),
  );

/** @param {string} label @param {string} value @param {(value: string) => unknown} type @param {Attributes} [attributes] */
export const searchBox = (label, value, type, attributes) =>
  h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value,
    oninput: (event) => void type(event.target.value),
    ...attributes,
  });

/** @param {{ page: number, pages: number }} shown From 0. @param {(page: number) => unknown} turnTo From 1. */
export const pager = ({ page, pages }, turnTo) =>
  pages > 1 &&
  h(
    ".row.pager",
    button("Previous", () => turnTo(page), { disabled: page === 0 }),
    h("span.muted", `Page ${page + 1} of ${pages}`),
    button("Next", () => turnTo(page + 2), { disabled: page + 1 === pages }),
  );

/** @param {string | undefined} colour */
export const dot = (colour) => h("span.dot", { style: `background:${colour}` });

/** @param {Child[]} text */
export const problem = (...text) => h("p.notice.error", { role: "alert" }, text);
