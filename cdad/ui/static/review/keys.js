// The keyboard's shortcuts in Review, and the list of them.
import { inTurn, once } from "../core/actions.js";
import { button } from "../core/controls.js";
import { closeDialog, openDialog } from "../core/dialogs.js";
import { find, h } from "../core/dom.js";
import { asSeen, clearSelection, selectPage, shownItems } from "../core/selection.js";
import { state, update } from "../core/store.js";
import {
  askCreate,
  askMerge,
  askMove,
  askRename,
  bringBack,
  confirm,
  confirmCategory,
  move,
  runnerUpOf,
  setAside,
  undo,
} from "../edit/edits.js";
import { cardGroups, revealCard } from "./cards.js";
import { focusTile, showView } from "./focus.js";
import { confirmPage, turnPage } from "./gallery.js";
import { closeInspector } from "./inspector.js";

/** The image whose tile or inspector has the focus. */
function focusedItem() {
  if (document.activeElement?.closest(".inspector")) return state.bench?.inspected;
  const row = document.activeElement?.closest(".tile")?.getAttribute("data-row");
  return shownItems().find((item) => `${item.row}` === row);
}

/** @param {(images: Images) => unknown} act */
const onImages = (act) => () => {
  const item = focusedItem();
  const images = state.selection.size ? [...state.selection] : asSeen(item ? [item] : []);
  return images.length && act(images);
};

/** The images of the keys that are not yet saved. @type {Set<string>} */
const saving = new Set();

/** A key for other images waits its turn, and a second one for the same images does nothing. @param {Images} images @param {() => unknown} change */
async function editOnce(images, change) {
  if (saving.has(`${images}`)) return;
  saving.add(`${images}`);
  await inTurn("edit", change);
  saving.delete(`${images}`);
}

/** @param {(images: Images) => unknown} change */
const editing = (change) => onImages((images) => editOnce(images, () => change(images)));

/** @param {(card: Card) => unknown} act */
const onCategory = (act) => () => {
  const card = state.bench?.cards.get(state.bench.place.category ?? Number.NaN);
  return card && act(card);
};

function toRunnerUp() {
  const item = focusedItem();
  const second = item && runnerUpOf(item);
  return second && editOnce(asSeen([item]), () => move(asSeen([item]), second));
}

/** @param {number} step */
async function stepCategory(step) {
  const cards = state.bench ? cardGroups(state.bench).flat() : [];
  const next = cards[cards.findIndex(({ id }) => id === state.place.category) + step];
  if (!next) return;
  await showView({ category: next.id });
  revealCard();
  focusTile();
}

function back() {
  if (state.place.image !== null) return closeInspector();
  return document.activeElement?.closest(".tile") ? clearSelection() : focusTile();
}

/** @param {string} selector */
function typeOver(selector) {
  const box = find(selector);
  box?.focus();
  if (box instanceof HTMLInputElement) box.select();
}

const undoLast = () => inTurn("edit", () => state.bench?.overview.undo && undo());

/** The keys as they are listed, what they do, and the handler of each. @type {[string, string, Record<string, () => unknown>?][]} */
const SHORTCUTS = [
  ["G", "Go to the images", { g: focusTile }],
  ["← → ↑ ↓", "Move among the images. With Shift, select on the way"],
  ["Space", "Select or unselect the image"],
  ["Ctrl+A", "Select the page", { "ctrl+a": selectPage }],
  ["Enter", "Inspect the image"],
  ["Esc", "Back to the image, and from there clear the selection", { escape: back }],
  ["M", "Move the selection, or else this image", { m: onImages(askMove) }],
  ["N", "Make a new category of it", { n: onImages(askCreate) }],
  ["K", "Confirm it where it is", { k: editing(confirm) }],
  ["P", "Confirm the whole page", { p: () => once("edit", confirmPage) }],
  [
    "W",
    "Confirm the category, or as much of it as a sub-group or filter leaves",
    { w: onCategory((card) => once("edit", () => confirmCategory(card))) },
  ],
  ["A", "Set it aside", { a: editing(setAside) }],
  ["B", "Bring it back", { b: editing(bringBack) }],
  ["R", "Move this image to its runner-up", { r: toRunnerUp }],
  ["S", "Find similar images", { s: onImages(([[like]]) => showView({ like, image: null }).then(focusTile)) }],
  ["U or Ctrl+Z", "Undo", { u: undoLast, "ctrl+z": undoLast }],
  ["[ and ]", "The previous or next category", { "[": () => stepCategory(-1), "]": () => stepCategory(1) }],
  [", and .", "The previous or next page", { ",": () => turnPage(-1), ".": () => turnPage(1) }],
  ["F2", "Rename the category", { f2: onCategory(askRename) }],
  ["J", "Join it to another, by merging", { j: onCategory(askMerge) }],
  ["C", "Find a category", { c: () => update({ cardsOpen: true }).then(() => typeOver(".card-search")) }],
  ["/", "Search, by words or by file name", { "/": () => typeOver(".filter") }],
  ["?", "This list", { "?": showKeys }],
];
const HANDLERS = new Map(SHORTCUTS.flatMap(([, , handlers]) => Object.entries(handlers ?? {})));

export function showKeys() {
  return openDialog("Keys", () => [
    h(
      "dl.keys",
      { tabindex: 0 },
      SHORTCUTS.map(([keys, meaning]) => [h("dt", h("kbd", keys)), h("dd", meaning)]),
    ),
    h(".row.end", button("Close", closeDialog)),
  ]);
}

/** @param {KeyboardEvent} event */
export function onShortcut(event) {
  if (state.place.step !== "review" || !state.bench || state.dialog || event.defaultPrevented) return;
  const typing = event.target instanceof Element && event.target.matches("select, textarea, input:not([type=range])");
  // AltGr, which some keyboards need for brackets, reports itself as Ctrl and Alt.
  const control = (event.ctrlKey || event.metaKey) && !event.altKey;
  if (
    (typing && event.key !== "Escape") ||
    (/^[a-z]$/i.test(event.key) && (event.altKey || (control && event.shiftKey)))
  )
    return;
  const handler = HANDLERS.get(`${control ? "ctrl+" : ""}${event.key.toLowerCase()}`);
  if (!handler) return;
  event.preventDefault();
  if (!event.repeat) handler();
}
