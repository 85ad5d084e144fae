// The gallery's tiles. They are one stop for Tab, and the arrows move among them.

import { categoryOf, reviewerOf } from "../core/categories.js";
import { button, dot } from "../core/controls.js";
import { findAll, h } from "../core/dom.js";
import { picture } from "../core/pictures.js";
import { asSeen, cursorItem, extendTo, shownItems, toggle } from "../core/selection.js";
import { state, update } from "../core/store.js";
import { percent } from "../core/words.js";
import { ASIDE, bringBack, confirm, edit, move, runnerUpOf } from "../edit/edits.js";
import { focusTile } from "./focus.js";
import { inspect } from "./inspector.js";

/** @param {KeyboardEvent} event @param {Item} item */
async function onTileKey(event, item) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const items = shownItems();
  const index = items.indexOf(item);
  const tiles = findAll(".tile");
  const columns = tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
  const last = items.length - 1;
  const below = Math.floor(index / columns) < Math.floor(last / columns) ? Math.min(index + columns, last) : index;
  const to = {
    ArrowLeft: index - 1,
    ArrowRight: index + 1,
    ArrowUp: index - columns,
    ArrowDown: below,
    Home: 0,
    End: last,
  }[event.key];
  if (to === undefined && event.key !== "Enter") return;
  event.preventDefault();
  if (to === undefined) return inspect(item.row);
  const next = items[to] ?? item;
  if (event.shiftKey) extendTo(next, item.row);
  await update({ cursor: next.row });
  focusTile();
}

/** The buttons that settle one image in a click. @param {Item} item @param {Place} place @param {number} tabindex */
function decisions(item, place, tabindex) {
  const images = asSeen([item]);
  const second = runnerUpOf(item);
  const chip = { work: "edit", class: "chip", tabindex };
  /** @param {() => unknown} act */
  const here = (act) => () => update({ cursor: item.row }).then(act);
  /** @param {{ label: number, by: string }} answer */
  function take({ label, by }) {
    const card = state.bench?.cards.get(label);
    const decide = () => (card ? move(images, card) : edit("set_aside", { images }));
    return button(`${categoryOf(label).name}, said by ${reviewerOf(by)}`, here(decide), chip);
  }
  if (place.disputed && item.dissent) return h(".decide.dispute", take(item), take(item.dissent));
  if (place.category === ASIDE)
    return h(
      ".decide",
      button(
        "Bring back",
        here(() => bringBack(images)),
        chip,
      ),
    );
  return (
    (place.doubtful || place.moved) &&
    !item.byHand &&
    h(
      ".decide",
      button(
        "Confirm",
        here(() => confirm(images)),
        { ...chip, title: `It is ${categoryOf(item.label).name} (K)` },
      ),
      second &&
        button(
          `→ ${second.name}`,
          here(() => move(images, second)),
          { ...chip, "aria-label": `Move to ${second.name}`, title: `Move to ${second.name} (R)` },
        ),
    )
  );
}

/** @param {Item} item @param {Place} place */
function caption({ path, label, confidence, byHand, by, dissent, rejected, home, was }, { category, sort, filter }) {
  const { name, colour } = categoryOf(label);
  const byName = sort === "name" || filter;
  const file = h("span.clip.file", path.split("/").pop());
  if (category === ASIDE) return [h("span.name", home ? `from ${home}` : name), byName && file];
  const verdict = dissent
    ? h("span.bad", "disputed")
    : h(
        "span.muted",
        { title: byHand && `Checked by ${reviewerOf(by)}` },
        byHand ? "✓" : rejected ? "no fit" : percent(confidence),
      );
  if (category !== null) return h("span.row", file, verdict);
  return [h("span.name.sorted", verdict, dot(colour), name), was && h("span.name.muted", `was ${was}`), byName && file];
}

/** @param {Item} item @param {Bench} bench */
export function tileView(item, { place, inspected }) {
  const { row, path } = item;
  const tabindex = item === cursorItem() ? 0 : -1;
  return h(
    "li.tile",
    { key: row, "data-row": row, title: path, class: inspected?.row === row && "inspected" },
    h(
      "button.pick",
      {
        type: "button",
        tabindex,
        "aria-pressed": `${state.selection.has(row)}`,
        onclick: (event) => (event.shiftKey ? extendTo(item) : toggle(item)),
        ondblclick: () => {
          toggle(item); // Takes back the first click.
          inspect(row);
        },
        onkeydown: (event) => void onTileKey(event, item),
      },
      picture(row, "target", { alt: path }),
      caption(item, place),
      item.value && h("span.clip.muted", item.value),
    ),
    button(null, () => inspect(row), { class: "look", tabindex: -1, "aria-label": `Inspect ${path}` }),
    decisions(item, place, tabindex),
  );
}
