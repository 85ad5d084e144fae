// The list of categories.
import { ALL_IMAGES } from "../core/address.js";
import { suggested } from "../core/categories.js";
import { button, link, searchBox, select } from "../core/controls.js";
import { find, findAll, h } from "../core/dom.js";
import { cardPictures } from "../core/pictures.js";
import { setLooks, state, update } from "../core/store.js";
import { count, matches, naturally, number, percent } from "../core/words.js";
import { ASIDE, askClasses, NO_FIT, regroup, takeName } from "../edit/edits.js";
import { askGroup } from "../edit/groups.js";
import { focusTile, revealGallery } from "./focus.js";

/** With more categories than this, each is one line, and the map starts folded away. */
export const FEW_CARDS = 12;
const ORDER_NAMES = { size: "Largest", small: "Smallest", name: "By name", doubt: "Least certain" };
/** @type {Record<string, (a: Card, b: Card) => number>} */
const ORDERS = {
  size: (a, b) => b.count - a.count,
  small: (a, b) => a.count - b.count,
  name: (a, b) => naturally(a.name, b.name),
  doubt: (a, b) => (a.confidence ?? 1) - (b.confidence ?? 1),
};

/** The categories that fit the search, in the chosen order: each group's, then the new, known and empty. @param {Bench} bench */
export function cardGroups({ overview }) {
  const order = ORDERS[state.looks.cardSort] ?? ORDERS.size;
  const cards = overview.cards.filter((card) =>
    matches([card.name, card.group, ...suggested(card)].join(" "), state.cardSearch),
  );
  cards.sort((a, b) => order(a, b) || naturally(a.name, b.name));
  const loose = cards.filter(({ group }) => !group);
  const grouped = Map.groupBy(
    cards.filter(({ group }) => group),
    ({ group }) => group,
  );
  return [
    ...[...grouped.values()].sort(([a], [b]) => naturally(a.group, b.group)),
    loose.filter((card) => card.size && !card.known),
    loose.filter((card) => card.size && card.known),
    loose.filter((card) => !card.size),
  ];
}

/** @param {Card} card */
export const suggestionsView = (card) =>
  suggested(card).length > 0 &&
  h(
    ".row.wrap.small.suggestions",
    h("span.muted", "Name it:"),
    suggested(card).map((word) =>
      button(word, () => takeName(card, word), { work: "edit", class: "chip", title: `Rename to “${word}”` }),
    ),
  );

/** Keeps the open card in sight, without scrolling the page. */
export function revealCard() {
  const [list, card] = [find(".card-list"), find(".card.open")];
  if (!list || !card) return;
  const [around, box] = [list.getBoundingClientRect(), card.getBoundingClientRect()];
  list.scrollTop += Math.min(box.top - around.top, Math.max(0, box.bottom - Math.min(around.bottom, innerHeight)));
}

/** A click without a count was made by a key, and the next key is meant for the images. @param {MouseEvent} event */
async function followed(event) {
  await update({ cardsOpen: false });
  revealGallery();
  if (!event.detail) focusTile();
}

/** @param {Partial<Place>} view @param {boolean} open @param {Attributes} attributes @param {Child[]} label */
const opener = (view, open, attributes, ...label) =>
  link({ ...ALL_IMAGES, ...view }, { "aria-current": open && "true", followed, ...attributes }, label);

/** @param {Card} card @param {boolean} roomy @param {boolean} tabbable */
function cardView(card, roomy, tabbable) {
  const { id, name, size, colour, confidence, checked } = card;
  const open = state.place.category === id;
  const hint = !roomy && suggested(card)[0];
  const figure = state.looks.cardSort === "doubt" && confidence !== null ? percent(confidence) : number(card.count);
  return h(
    "li.card",
    { key: id, class: open && "open", style: `border-left-color:${colour}` },
    opener(
      { category: id },
      open,
      { tabindex: tabbable ? 0 : -1 },
      h("span.name", h("strong", name), hint && h("span.muted", ` ${hint}?`)),
      h(
        "span.muted.size",
        figure,
        checked > 0 &&
          h(
            "span.checked",
            { title: `${number(checked)} of ${number(size)} checked` },
            checked === size ? "✓ all" : `✓ ${number(checked)}`,
          ),
      ),
      cardPictures(card, roomy ? 5 : 4),
    ),
    roomy && suggestionsView(card),
  );
}

/** @param {Card[]} members @param {Child} list */
function branchView(members, list) {
  const [{ group }] = members;
  const isOpen = Boolean(state.cardSearch) || !state.folded.has(group);
  const fold = () => update(void (state.folded.delete(group) || state.folded.add(group)));
  const images = members.reduce((total, card) => total + card.count, 0);
  return h(
    ".branch",
    { key: group },
    h(
      ".row.group",
      button(isOpen ? "▾" : "▸", fold, {
        class: "chip",
        "aria-expanded": `${isOpen}`,
        "aria-label": `Categories of ${group}`,
      }),
      opener(
        { group },
        state.place.group === group,
        { class: "view row grow" },
        h("strong.clip.grow", group),
        h("span.muted", number(images)),
      ),
    ),
    isOpen && list,
  );
}

/** The list is one stop for Tab, and the arrows move within it. @param {KeyboardEvent & { target: HTMLElement }} event */
function onkeydown(event) {
  const stops = findAll(".card-search, .card > a");
  const index = stops.indexOf(event.target);
  if (event.key === "Enter" && index === 0) stops[1]?.click();
  if (index < 0 || (event.key !== "ArrowDown" && event.key !== "ArrowUp")) return;
  event.preventDefault();
  stops[index + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
}

/** @param {Bench} bench */
export function cardsView(bench) {
  const { cards, count: images, aside, rejected, doubtful, disputed, labelled } = bench.overview;
  const { place, cardSearch, cardsOpen } = state;
  const groups = cardGroups(bench);
  const [fresh, known, empty] = groups.slice(-3);
  const roomy = cards.length <= FEW_CARDS;
  const listed = groups.flat().filter(({ group }) => cardSearch || !state.folded.has(group));
  const tabStop = listed.find(({ id }) => id === place.category) ?? listed[0];
  /** @param {Card[]} group */
  const list = (group) =>
    h(
      "ul",
      group.map((card) => cardView(card, roomy, card === tabStop)),
    );
  /** @param {-1 | 1} change @param {string} label @param {boolean} disabled */
  const regrouper = (change, label, disabled) =>
    button(label, () => regroup(change), {
      work: "edit",
      class: "chip",
      disabled,
      title: `${label} new categories, without retraining`,
    });
  const all =
    place.category === null &&
    !place.doubtful &&
    !place.moved &&
    !place.disputed &&
    place.like === null &&
    place.group === null &&
    !place.words &&
    !place.picture &&
    !place.lasso;
  return h(
    "aside.cards",
    { class: `${roomy ? "roomy" : "compact"}${cardsOpen ? " unfolded" : ""}`, "aria-label": "Categories", onkeydown },
    h(
      ".row.wrap.views",
      opener({}, all, { key: "all", class: "view" }, "All images ", h("span.muted", number(images))),
      opener(
        { doubtful: true },
        place.doubtful,
        { key: "doubtful", class: "view", title: "The unchecked images that cdad doubts" },
        "Needs review ",
        h("span.muted", number(doubtful)),
      ),
      disputed > 0 &&
        opener(
          { disputed: true },
          place.disputed,
          { key: "disputed", class: "view bad", title: "Two reviewers gave these different answers" },
          "To decide ",
          h("span.muted", number(disputed)),
        ),
      rejected > 0 &&
        opener(
          { category: NO_FIT },
          place.category === NO_FIT,
          { key: "rejected", class: "view", title: "The images that fit no category" },
          "No fit ",
          h("span.muted", number(rejected)),
        ),
      aside > 0 &&
        opener(
          { category: ASIDE },
          place.category === ASIDE,
          { key: "aside", class: "view" },
          "Set aside ",
          h("span.muted", number(aside)),
        ),
      button("Categories", () => update({ cardsOpen: !cardsOpen }), {
        class: "unfold",
        "aria-expanded": `${cardsOpen}`,
      }),
    ),
    h(
      ".row.card-tools",
      searchBox("Find a category", cardSearch, (text) => update({ cardSearch: text }), { class: "card-search grow" }),
      select("Order of the categories", ORDER_NAMES, state.looks.cardSort, (cardSort) => setLooks({ cardSort })),
      cards.length > 1 &&
        button("Group…", () => askGroup(), { work: "group", class: "chip", title: "Put categories under one name" }),
    ),
    h(
      ".card-list",
      { mounted: revealCard },
      groups.slice(0, -3).map((members) => branchView(members, list(members))),
      (fresh.length > 0 || !cardSearch) &&
        h(
          ".row.group",
          h(
            "h3.grow",
            cards.some((card) => card.known)
              ? count(fresh.length, "new category", "new categories")
              : count(fresh.length, "category", "categories"),
          ),
          regrouper(-1, "Fewer", !cards.some((card) => card.size && !card.known)),
          regrouper(1, "More", false),
        ),
      list(fresh),
      known.length > 0 &&
        h(
          ".row.group",
          { key: "known" },
          h("h3.grow", count(known.length, "known class", "known classes")),
          labelled && h("span.muted.small.legend", "labelled"),
        ),
      list(known),
      empty.length > 0 && h("h3.group", `${number(empty.length)} with no images`),
      list(empty),
      !groups.flat().length && h("p.empty", "No category has that in its name."),
      h(".row.group", { key: "add" }, button("Add a class by name…", askClasses, { class: "chip" })),
    ),
  );
}
