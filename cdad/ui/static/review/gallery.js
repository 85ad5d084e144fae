// The paged gallery, with the tools for its category and for the selection.
import { ALL_IMAGES, SORTS } from "../core/address.js";
import { batchOptions } from "../core/categories.js";
import { optionsOf, valuesOf } from "../core/columns.js";
import { button, dot, link, pager, select } from "../core/controls.js";
import { h } from "../core/dom.js";
import { picture } from "../core/pictures.js";
import { asSeen, clearSelection, selectEveryPage, selectPage, shownItems } from "../core/selection.js";
import { setLooks, state } from "../core/store.js";
import { go } from "../core/sync.js";
import { count, number } from "../core/words.js";
import { qualityLine } from "../counts/quality.js";
import {
  ASIDE,
  askCreate,
  askMerge,
  askMove,
  askRename,
  askSplit,
  bringBack,
  confirm,
  confirmCategory,
  deleteCategory,
  NO_FIT,
  setAside,
} from "../edit/edits.js";
import { askGroup } from "../edit/groups.js";
import { suggestionsView } from "./cards.js";
import { revealGallery, showView } from "./focus.js";
import { searchNote, searchView } from "./search.js";
import { subgroupsView } from "./subgroups.js";
import { tileView } from "./tiles.js";
import { typicalView } from "./typical.js";

/** @param {number} step */
export function turnPage(step) {
  const page = state.place.page + step;
  return page >= 1 && page <= (state.bench?.gallery.pages ?? 0) && go({ page }).then(revealGallery);
}

const unchecked = () => shownItems().filter(({ byHand }) => !byHand);

export const confirmPage = () => unchecked().length && confirm(asSeen(unchecked()));

/** The views that are chosen as a category is. @type {Record<number, string>} */
const LIKE_CATEGORIES = { [ASIDE]: "Set aside", [NO_FIT]: "No fit" };

/** @param {Place} place */
function viewName({ category, doubtful, moved, disputed, like, lasso, note, group, words, picture: sought }) {
  if (group !== null) return group;
  if (words) return `Most like “${words}” first`;
  if (sought) return "Most like your picture first";
  if (category !== null) return LIKE_CATEGORIES[category] ?? "This category is gone";
  if (doubtful) return "Needs review";
  if (disputed) return "To decide";
  if (moved) return "Moved by cdad";
  if (lasso) return note ?? "Lassoed on the map";
  return like === null ? "All images" : "Most similar first";
}

/** @param {Card} card @param {number} shown How many of its images the view holds. */
const categoryTools = (card, shown) =>
  h(
    ".row.wrap",
    card.size > 0 &&
      button("Confirm all", () => confirmCategory(card), {
        work: "edit",
        disabled: card.checked === card.size || !shown,
        title: `Every image in this ${shown < card.size ? "view" : "category"} is right (W)`,
      }),
    button("Rename", () => askRename(card)),
    button("Merge", () => askMerge(card), { disabled: card.known && !card.size && card.example === null }),
    card.size
      ? button("Split", () => askSplit(card), { disabled: card.size < 2 })
      : button("Delete", () => deleteCategory(card), { work: "edit" }),
  );

/** @param {Bench} bench @param {Card | undefined} card */
function headView({ place, gallery, overview }, card) {
  const example = card?.example ?? null;
  const total = card?.size ?? gallery.count + gallery.hidden;
  const like = place.like !== null && place.like < overview.count ? place.like : null;
  return h(
    ".row.wrap.gallery-head",
    h(
      ".row.title",
      example !== null &&
        picture(example, "source", { class: "example", alt: "Your labelled example", title: "Your labelled example" }),
      like !== null && picture(like, "target", { alt: "The image that these are like" }),
      gallery.sought && h("img", { src: gallery.sought, alt: "The picture that these are like" }),
      card && dot(card.colour),
      h("h2", { tabindex: -1 }, card?.name ?? viewName(place)),
      h("span.muted.total", gallery.count < total && `${number(gallery.count)} of `, count(total, "image")),
      card &&
        card.size > card.count &&
        h(
          "span.muted.total",
          { title: "They fit no category, or are a file that came twice" },
          `${number(card.size - card.count)} not counted`,
        ),
      card?.checked && h("span.muted.total", `${number(card.checked)} checked`),
    ),
    card && [categoryTools(card, gallery.count), suggestionsView(card)],
    place.group !== null && button("Change the group…", () => askGroup(place.group ?? ""), { work: "group" }),
  );
}

/** @param {Overview} overview */
function columnTools({ columns }) {
  const { column, value, sort } = state.place;
  const values = column ? valuesOf(column) : null;
  const names = { "": "Metadata…", ...optionsOf(columns.map(({ name }) => name)) };
  /** @param {string | null} chosen */
  const choose = (chosen) =>
    go({ column: chosen, value: null, page: 1, sort: !chosen && sort === "column" ? "typical" : sort });
  return [
    columns.length > 0 &&
      select("Column", names, column ? `/${column}` : "", (chosen) => choose(chosen.slice(1) || null)),
    values?.names.length &&
      select("Value", { "": `Any ${column}`, ...optionsOf(values.names) }, value ? `/${value}` : "", (chosen) =>
        go({ value: chosen.slice(1) || null, page: 1 }),
      ),
  ];
}

/** @param {Bench} bench */
function toolsView({ gallery, place, cards, overview }) {
  const isWholeCard = gallery.items.length === cards.get(place.category ?? ASIDE)?.size;
  const { sort, doubtful, like, batch, column, words, picture: sought } = state.place;
  const orders = column ? { ...SORTS, column: `By ${column}` } : SORTS;
  const size = { type: "range", min: 72, max: 232, step: 16, value: state.looks.tile };
  return h(
    ".row.wrap.gallery-tools",
    searchView(),
    overview.batches.length > 1 &&
      select("Batch", batchOptions(overview), batch ? `/${batch}` : "", (chosen) =>
        go({ batch: chosen.slice(1) || null, page: 1 }),
      ),
    columnTools(overview),
    !doubtful &&
      like === null &&
      !words &&
      !sought &&
      select("Order", orders, sort, (chosen) => go({ sort: chosen, page: 1 })),
    h(
      "label.row.muted.small",
      "Tile size",
      h("input", { ...size, oninput: (event) => setLooks({ tile: Number(event.target.value) }) }),
    ),
    button(gallery.pages > 1 ? "Select page" : "Select all", selectPage, { disabled: !gallery.count }),
    !isWholeCard &&
      !words &&
      !sought &&
      place.category !== ASIDE &&
      button("Confirm page", confirmPage, {
        work: "edit",
        disabled: !unchecked().length,
        title: "Every image shown is right (P)",
      }),
  );
}

/** @param {Place} place @param {number} hidden */
function hiddenView({ doubtful, batch, column, value, filter }, hidden) {
  const filters = [
    batch !== null && `in the batch ${batch}`,
    value !== null && `with ${column} ${value}`,
    filter.trim() && `with “${filter.trim()}” in its file name`,
  ];
  return h(
    "p.empty",
    `There is no ${doubtful ? "doubtful image" : "image here"} ${filters.filter(Boolean).join(" and ")}. `,
    link(
      { batch: null, value: null, filter: "", page: 1 },
      { class: "inline" },
      `Show the ${count(hidden, "image")} that this hides`,
    ),
  );
}

/** @param {Bench} bench @param {Card | undefined} card */
function emptyView({ place, gallery }, card) {
  const { category, doubtful, disputed } = place;
  if (category !== null && !LIKE_CATEGORIES[category] && !card) {
    return h(
      "p.empty",
      "It was emptied or merged, which Undo takes back. ",
      link(ALL_IMAGES, { class: "inline" }, "Show all images"),
    );
  }
  if (gallery.hidden) return hiddenView(place, gallery.hidden);
  if (disputed) return h("p.empty", "No two reviewers disagree.");
  if (!doubtful) return h("p.empty", "There are no images here.");
  return h(
    "p.empty",
    "No doubtful image is left. ",
    link({ step: "check" }, { class: "inline" }, "Measure the result with a spot check"),
  );
}

/** @param {Bench} bench */
export function galleryView(bench) {
  const { place, gallery } = bench;
  const { items } = gallery;
  const card = place.category === null ? undefined : bench.cards.get(place.category);
  return h(
    "section.panel.gallery",
    { "aria-label": "Images" },
    h(".row.wrap.gallery-top", headView(bench, card), toolsView(bench)),
    searchNote(bench),
    card && [qualityLine(bench, card), subgroupsView(bench, card), typicalView(bench, card)],
    items.length
      ? h(
          "ul.tiles",
          {
            style: `--tile:${state.looks.tile}px`,
            class: (place.doubtful || place.moved || place.disputed) && "deciding",
          },
          items.map((item) => tileView(item, bench)),
        )
      : !gallery.unread && !gallery.problem && emptyView(bench, card),
    pager(gallery, (page) => go({ page }).then(revealGallery)),
    items.length > 0 &&
      h(
        "p.muted.small.hint",
        "Click to select, and shift-click for a range. The magnifier shows why an image is where it is.",
      ),
  );
}

/** @param {Bench} bench */
export function selectionBar({ gallery }) {
  /** @type {Images} */
  const images = [...state.selection];
  if (!images.length) return null;
  const labels = new Set(state.selection.values());
  const placed = labels.size > Number(labels.has(ASIDE));
  const here = gallery.items.filter(({ row }) => state.selection.has(row)).length;
  const elsewhere = images.length - here;
  const pages = images.length === gallery.count ? `on ${gallery.pages} pages` : `${number(elsewhere)} on other pages`;
  return h(
    ".row.wrap.bar.selection",
    { role: "group", "aria-label": "Selection" },
    h("strong.grow", `${number(images.length)} selected${elsewhere ? `, ${pages}` : ""}`),
    here === gallery.items.length &&
      images.length < gallery.count &&
      button(`Select all ${number(gallery.count)}`, selectEveryPage, { key: "every", work: "select" }),
    button("Move to…", () => askMove(images), { key: "move", class: "primary" }),
    button("New category…", () => askCreate(images), { key: "new" }),
    placed &&
      button("Confirm", () => confirm(images), {
        key: "confirm",
        work: "edit",
        title: "They are in the right category",
      }),
    placed && button("Set aside", () => setAside(images), { key: "aside", work: "edit" }),
    labels.has(ASIDE) && button("Bring back", () => bringBack(images), { key: "back", work: "edit" }),
    button("Find similar", () => showView({ like: images[0][0] }), { key: "like", disabled: images.length > 1 }),
    button("Clear", clearSelection, { key: "clear" }),
  );
}
