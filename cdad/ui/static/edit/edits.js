// The corrections. Each tells the server what the person saw, and only what has been saved is drawn.
import { say } from "../core/actions.js";
import { ALL_IMAGES, queryOf, unpackRows } from "../core/address.js";
import { asFailure, call, Failure } from "../core/api.js";
import { button } from "../core/controls.js";
import { ask, submit } from "../core/dialogs.js";
import { forgetOrder, shownItems } from "../core/selection.js";
import { state, update } from "../core/store.js";
import { go, refresh } from "../core/sync.js";
import { count } from "../core/words.js";
import { pickCategory } from "./picker.js";

export const ASIDE = -1;
export const NO_FIT = -2;
export const NAME_FIELD = { "aria-label": "Name", maxlength: 100, autocomplete: "off" };
const NOT_SAVED = {
  "signed-out": "That change was not saved, because you have been signed out. Sign in, and make it again.",
  down: "That change was not saved, because the server did not answer. Make it again once the server is back.",
};

/** @param {Card} card */
export const seen = ({ id, name, stamp }) => ({ id, name, stamp });

/** @template {Edit} Name @param {Name} name @param {EditArguments<Name>} args */
export async function edit(name, args) {
  const before = state.bench?.overview.version ?? null;
  // Rows mean other images once a batch has been removed.
  const batches = state.bench?.overview.batches.map(({ key }) => key);
  const sent = /** @type {Arguments<Edit>} */ ({ run: state.place.run, batches, ...args });
  try {
    const { action, version } = await call(/** @type {Edit} */ (name), sent);
    const done = new Map(args.images);
    state.selection = new Map([...state.selection].filter(([row]) => !done.has(row)));
    if (name === "refit") forgetOrder();
    await refresh();
    if (lassoIsSpent(done)) await go({ lasso: null, page: 1 });
    say(action, { undoes: version });
  } catch (error) {
    const { kind } = asFailure(error);
    if (kind === "away") update({ unanswered: before });
    if (kind === "away")
      throw new Failure({ error: NOT_SAVED[state.connection === "signed-out" ? "signed-out" : "down"], kind });
    await refresh();
    throw error;
  }
}

/** Whether the lassoed images, or the open sub-group, have all left their category. @param {Map<number, number>} edited */
function lassoIsSpent(edited) {
  const { place, bench } = state;
  if (!bench || !place.lasso || place.step !== "review") return false;
  if (!bench.gallery.count) return !place.filter;
  const moved = bench.gallery.items.some(({ row, label }) => edited.get(row) !== label);
  return moved && unpackRows(place.lasso).every((row) => edited.has(row));
}

/** For the edits that depend on the whole run. */
export const seenRun = () => ({ seen: state.bench?.overview.version ?? "" });

export const showMoved = () => go({ ...ALL_IMAGES, step: "review", moved: true, image: null });

export async function undo() {
  const { undo: last, undoesBatch } = state.bench?.overview ?? {};
  if (undoesBatch) {
    const note = `Your last edit was: ${last}. To have those images back, you would add them again.`;
    return ask({
      title: "Take those images out again?",
      note,
      confirm: "Take them out",
      answer: () => edit("undo", seenRun()),
    });
  }
  const takesBackTheView = state.place.moved && state.bench?.overview.moved;
  await edit("undo", seenRun());
  if (takesBackTheView) await go(ALL_IMAGES);
}

export async function refit() {
  await edit("refit", seenRun());
  if (state.bench?.overview.moved) await showMoved();
}

/** @param {-1 | 1} change */
export const regroup = (change) => edit("regroup", { ...seenRun(), change });
/** @param {Images} images */
export const confirm = (images) => edit("confirm", { images });
/** As much of it as the gallery holds, on all of its pages. @param {Card} card */
export const confirmCategory = (card) =>
  edit("confirm_category", { category: seen(card), query: queryOf((state.bench ?? state).place) });
/** @param {Images} images */
export const setAside = (images, run = state.place.run) =>
  edit("set_aside", { run, images: images.filter(([, label]) => label !== ASIDE) });
/** @param {Images} images */
export const bringBack = (images) => edit("bring_back", { images });
/** @param {Images} images @param {Card} to */
export const move = (images, to) => edit("move", { images, to: seen(to) });

/** @param {Item} item */
export const runnerUpOf = ({ label, runnerUp }) =>
  label === ASIDE || runnerUp === label ? undefined : state.bench?.cards.get(runnerUp);

/** The runners-up of these images, commonest first. @param {Item[]} items */
function likelyFor(items) {
  const votes = Map.groupBy(items, (item) => runnerUpOf(item)?.id);
  const ranked = [...votes].sort(([, a], [, b]) => b.length - a.length);
  return ranked.flatMap(([id]) => id ?? []).slice(0, 3);
}

/** @param {Failure} problem @param {string} verb @param {(card: Card) => unknown} use */
export function offerNamesake({ kind, id }, verb, use) {
  const card = kind === "taken" && state.bench?.cards.get(Number(id));
  return card && button(`${verb} “${card.name}”`, () => submit(() => use(card)));
}

/** @param {Images} images */
export function askMove(images) {
  const rows = new Map(images);
  const labels = new Set(rows.values());
  const inspected = state.bench?.inspected;
  return pickCategory({
    title: `Move ${count(images.length, "image")} to…`,
    except: labels.size === 1 ? images[0][1] : null,
    likely: likelyFor([...shownItems(), ...(inspected ? [inspected] : [])].filter(({ row }) => rows.has(row))),
    choose: (card) => move(images, card),
    uses: (name) => [{ label: `New category “${name}”`, take: () => edit("create", { images, name }) }],
  });
}

/** @param {Images} images */
export const askCreate = (images) =>
  ask({
    title: `New category for ${count(images.length, "image")}`,
    field: NAME_FIELD,
    confirm: "Create",
    answer: (name) => edit("create", { images, name }),
    instead: (problem) => offerNamesake(problem, "Move to", (card) => move(images, card)),
  });

/** @param {Card} card @param {Card} into */
export async function merge(card, into) {
  await edit("merge", { category: seen(card), into: seen(into) });
  if (state.place.category === card.id) await go({ ...ALL_IMAGES, category: into.id });
}

/** @param {Card} card @param {string} name */
export const rename = (card, name) => edit("rename", { category: seen(card), name });

/** @param {Card} card */
export const askRename = (card, value = card.name) =>
  ask({
    title: `Rename “${card.name}”`,
    field: { ...NAME_FIELD, value },
    confirm: "Rename",
    answer: (name) => name.trim() === card.name || rename(card, name),
    instead: (problem) => offerNamesake(problem, "Merge into", (into) => merge(card, into)),
  });

/** A suggestion that is taken leads to the dialog, which offers the merge. @param {Card} card @param {string} name */
export const takeName = (card, name) =>
  rename(card, name).catch((error) => {
    if (error.kind === "taken") askRename(card, name);
    throw error;
  });

/** @param {Card} card */
export const askMerge = (card) =>
  pickCategory({
    title: `Merge “${card.name}” into…`,
    except: card.id,
    likely: likelyFor(shownItems().filter(({ label }) => label === card.id)),
    choose: (into) => merge(card, into),
  });

/** Digits are a number of parts, and anything else is the parts' names. @param {Card} card */
export const askSplit = (card) =>
  ask({
    title: `Split “${card.name}” into what?`,
    note: `Type a number of parts, or their names with commas, such as: red, black.${
      card.named ? " With a number, the part that is most like your labelled or checked images keeps the name." : ""
    }`,
    field: { "aria-label": "Parts", value: 2, autocomplete: "off" },
    confirm: "Split",
    answer: (typed) =>
      /^\s*\d{1,6}\s*$/.test(typed)
        ? edit("split", { category: seen(card), parts: Number(typed) })
        : edit("split_by_words", { category: seen(card), words: typed }),
  });

export const askClasses = () =>
  ask({
    title: "Add a class by name",
    note: "It takes the unchecked images that its name describes. Part several names with commas.",
    field: { "aria-label": "Names", autocomplete: "off" },
    confirm: "Add",
    answer: (names) => edit("add_classes", { names }),
  });

/** @param {Card} card */
export function deleteCategory(card) {
  async function remove() {
    await edit("delete_category", { category: seen(card) });
    await go(ALL_IMAGES);
  }
  const note = "Its labelled images lose their label, unless it was merged into a class. Undo takes that back.";
  return card.example === null
    ? remove()
    : ask({ title: `Delete “${card.name}”?`, note, confirm: "Delete", answer: remove });
}
