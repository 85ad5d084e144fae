// A question about two whole categories. The browser remembers those that were answered with no.
import { button } from "../core/controls.js";
import { h } from "../core/dom.js";
import { cardPictures } from "../core/pictures.js";
import { recallObject, remember } from "../core/storage.js";
import { state, update } from "../core/store.js";
import { count } from "../core/words.js";
import { merge } from "../edit/edits.js";

const KEY = "cdad-different";
const MOST_KEPT = 500;
const PICTURES = 4;

/** @returns {string[]} */
const different = () => recallObject(KEY, { pairs: [] }).pairs;

/** @param {number[]} ids */
const keyOf = (ids) => `${state.place.run} ${ids}`;

/** @param {number[]} ids */
function keepApart(ids) {
  remember(KEY, JSON.stringify({ pairs: [...different(), keyOf(ids)].slice(-MOST_KEPT) }));
  update();
}

/** @param {Card} card */
const sideView = (card) =>
  h(".side", h("strong.clip", `${card.name} · ${count(card.size, "image")}`), cardPictures(card, PICTURES));

/** @param {Bench} bench @param {Asking} asking */
export function pairView({ cards }, { pairs = [] }) {
  const ids = pairs.find((pair) => pair.every((id) => cards.has(id)) && !different().includes(keyOf(pair)));
  if (!ids) return null;
  const [card, other] = ids.flatMap((id) => cards.get(id) ?? []);
  const size = other.size ? `only ${count(other.size, "image")}` : "no images";
  const few = other.known && other.size < card.size ? `, which got ${size}` : "";
  return h(
    "section.panel.pair",
    { key: `${ids}`, "aria-label": "A question about two categories" },
    h("h3", `${card.name} looks like ${other.name}${few}. Are they the same?`),
    [card, other].map(sideView),
    h(
      ".row.wrap",
      button("Yes, merge them", () => merge(card, other), { work: "edit" }),
      button("No, they differ", () => keepApart(ids)),
    ),
  );
}
