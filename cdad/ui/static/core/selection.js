// Which tiles are selected, and which has the keyboard. The selection holds across the pages of a view.
import { say } from "./actions.js";
import { queryOf, sameImages, sameView } from "./address.js";
import { call } from "./api.js";
import { state, update } from "./store.js";
import { count } from "./words.js";

/** Each row's place in this view when it was first shown. @type {Map<number, number>} */
let firstSeen = new Map();
/** @type {number | null} */
let anchor = null;

export const shownItems = () => state.bench?.gallery.items ?? [];

/** @param {Item[]} items @returns {Images} */
export const asSeen = (items) => items.map(({ row, label }) => [row, label]);

/** The tile that Tab lands on. */
export const cursorItem = () => shownItems().find(({ row }) => row === state.cursor) ?? shownItems()[0];

/** Lets the next gallery take the server's order. */
export function forgetOrder() {
  firstSeen = new Map();
}

/** Carries the order, the selection and the cursor over to a newly fetched gallery. @param {Bench} next @param {Bench | null} old */
export function followGallery(next, old) {
  if (next.gallery === old?.gallery) return;
  const { items } = next.gallery;
  const stayed = old?.identity === next.identity && sameView(next.place, old.place);
  if (!stayed || old.gallery.unread) forgetOrder();
  // An edit changes every image's confidence a little, and the tiles must not jump about for that.
  for (const { row } of items) if (!firstSeen.has(row)) firstSeen.set(row, firstSeen.size);
  items.sort((a, b) => Number(firstSeen.get(a.row)) - Number(firstSeen.get(b.row)));

  const kept = old?.identity === next.identity && sameImages(next.place, old.place);
  const labels = new Map([...(next.stillSelected ?? state.selection), ...asSeen(items)]);
  const selection = new Map([...state.selection].filter(([row, label]) => kept && labels.get(row) === label));
  const lost = kept && !state.working.has("edit") ? state.selection.size - selection.size : 0;
  if (lost) {
    const which = count(lost, "image is", "images are");
    say(`This run was just changed elsewhere, and ${which} no longer selected.`, { error: true });
  }
  const shown = new Set(items.map(({ row }) => row));
  const before = stayed ? old.gallery.items.map(({ row }) => row) : [];
  const index = state.cursor === null ? -1 : before.indexOf(state.cursor);
  const nearest = index < 0 ? [] : [...before.slice(index), ...before.slice(0, index).reverse()];
  update({ selection, cursor: nearest.find((row) => shown.has(row)) ?? null });
}

/** @param {Item} item */
export function toggle({ row, label }) {
  const selection = new Map(state.selection);
  if (!selection.delete(row)) selection.set(row, label);
  anchor = row;
  update({ selection, cursor: row });
}

/** Adds the tiles between `from`, by default the last one clicked, and `item`. @param {Item} item @param {number | null} from */
export function extendTo(item, from = anchor) {
  const items = shownItems();
  const end = items.indexOf(item);
  const start = items.findIndex(({ row }) => row === from);
  const range = start < 0 ? [item] : items.slice(Math.min(start, end), Math.max(start, end) + 1);
  update({ selection: new Map([...state.selection, ...asSeen(range)]), cursor: item.row });
}

export const selectPage = () => update({ selection: new Map([...state.selection, ...asSeen(shownItems())]) });

export const clearSelection = () => update({ selection: new Map() });

export async function selectEveryPage() {
  const { bench } = state;
  if (!bench) return;
  const { version, images } = await call("every_image", { run: bench.place.run, query: queryOf(bench.place) });
  if (version === state.bench?.overview.version && sameView(bench.place, state.place))
    update({ selection: new Map(images) });
}
