// Answering the question that is shown, in Teach or in a spot check, by click or by key.
import { inTurn, once, say } from "../core/actions.js";
import { unpackRows } from "../core/address.js";
import { namesake } from "../core/categories.js";
import { ask } from "../core/dialogs.js";
import { asSeen } from "../core/selection.js";
import { state, update } from "../core/store.js";
import { count } from "../core/words.js";
import { edit, NAME_FIELD, offerNamesake, rename, seen, setAside, undo } from "../edit/edits.js";
import { pickCategory } from "../edit/picker.js";
import { lastSkip, skip, unskip } from "./skips.js";
import { afterSaving, saveMeanwhile, shownQuestion } from "./unsaved.js";

const LETTER = /^\p{L}$/u;
const BOUNCE_MILLISECONDS = 180;
const NOT_NAMING =
  "This takes it out of its category, as a mistake. To name that category, cancel and just type the name.";
const PAUSE_MILLISECONDS = 1500; // After this long, a letter is no longer part of a name that was lost.
const TOO_EARLY = "was not taken, because the next question was not there yet.";

const teaching = () => state.place.step === "teach";
const answerable = () => teaching() || state.place.step === "check";

/** @param {Question} question */
export const included = ({ items }) => asSeen(items.filter(({ row }) => !state.dropped.has(row)));

/** @param {Question} question */
export const choicesOf = ({ choices }) => choices.flatMap((id) => state.bench?.cards.get(id) ?? []);

/** The category that the images are in, if it has no name. @param {Question} question */
export function namelessOf({ items }) {
  const card = state.bench?.cards.get(items[0].label);
  return card?.named === false ? card : undefined;
}

/** @param {Question} question @param {Card | string} to A category, or the name of a new one. @returns {() => Promise<void>} */
function answering(question, to) {
  const args = { run: state.place.run, images: included(question), to: typeof to === "string" ? to : seen(to) };
  if (!teaching()) return () => edit("spot_answer", args);
  const leftOut = asSeen(question.items.filter(({ row }) => state.dropped.has(row)));
  return () =>
    edit("answer", { ...args, seen: question.version, left_out: leftOut, skipped: unpackRows(state.place.skipped) });
}

/** For a dialog, which stays open until its answer is saved. @param {Question} question @param {Card | string} to */
const answer = (question, to) => afterSaving(answering(question, to));

/** In Teach the next question depends on the answer. A spot check goes on at once. @param {Question} question @param {() => Promise<void>} save */
const settle = (question, save) => (teaching() ? once("edit", save) : saveMeanwhile(question, save));

/** @param {Question} question @param {Card} card */
export const choose = (question, card) => settle(question, answering(question, card));

/** @param {Question} question @param {string} name */
export const chooseName = (question, name) => settle(question, answering(question, namesake(name) ?? name));

/** @param {Question} question */
export function putAside(question) {
  const [images, run] = [included(question), state.place.run];
  return settle(question, () => setAside(images, run));
}

/** Takes back the last thing done here, be it an answer or a skip. */
export const takeBack = () => afterSaving(() => (lastSkip() ? unskip() : state.bench?.overview.undo && undo()));

/** @param {Question} question */
const subject = (question) =>
  included(question).length > 1 ? `are these ${count(included(question).length, "image")}` : "is this image";

/** What a name that no category has may mean, the likeliest first. @param {Question} question @param {string} name @returns {Use[]} */
function usesOf(question, name) {
  const card = namelessOf(question);
  const create = { label: `New category “${name}”`, take: () => answer(question, name) };
  if (!card) return [create];
  const label = `Name all of ${card.name} “${name}”`;
  if (included(question).length < question.items.length) return [create];
  if (teaching()) return [create, { label, take: () => rename(card, name) }];
  return [
    { label, take: () => afterSaving(() => edit("name_drawn", { images: included(question), name })) },
    { ...create, label: `It does not belong in ${card.name}: new category “${name}”` },
  ];
}

/** @param {Question} question @param {string} [begun] */
export const askWhich = (question, begun) =>
  pickCategory({
    title: `What ${subject(question)}?`,
    except: null,
    likely: question.choices,
    choose: (card) => answer(question, card),
    uses: (name) => usesOf(question, name),
    naming: true,
    begun,
  });

/** @param {Question} question */
export const askNew = (question) =>
  ask({
    title: `New category for ${count(included(question).length, "image")}`,
    note: !teaching() && namelessOf(question) ? NOT_NAMING : undefined,
    field: NAME_FIELD,
    confirm: "Create",
    answer: (name) => answer(question, name),
    instead: (problem) => offerNamesake(problem, "Move to", (card) => answer(question, card)),
  });

/** @param {number} row */
export function toggleDropped(row) {
  const dropped = new Set(state.dropped);
  if (!dropped.delete(row)) dropped.add(row);
  update({ dropped });
}

/** Leaves out every companion, or if all are out, takes them back. @param {Question} question */
export const toggleCompanions = (question) =>
  update({ dropped: new Set(included(question).length > 1 ? question.items.slice(1).map(({ row }) => row) : []) });

/** @param {string} key @returns {((question: Question) => unknown) | undefined} */
function actionOf(key) {
  if (LETTER.test(key)) return (question) => askWhich(question, key);
  if (/^[1-9]$/.test(key))
    return (question) => {
      const card = choicesOf(question)[Number(key) - 1];
      return card && choose(question, card);
    };
  return {
    0: toggleCompanions,
    "+": askNew,
    Delete: putAside,
    Backspace: putAside, // The key that says "delete" on a Mac.
    ArrowRight: (/** @type {Question} */ question) => teaching() && once("edit", () => skip(question)),
  }[key];
}

/** Whether the next question is still on its way. */
function isAwaited() {
  const { bench, place, working } = state;
  if (!bench?.asking || bench.place.step !== place.step || working.has("edit")) return true;
  return bench.asking.questions.length > 0 && !shownQuestion(bench.asking);
}

/** A name that was begun while its question was awaited. It counts whole or not at all. @type {{ text: string, time: number, lost: boolean } | null} */
let early = null;

/** AltGr, which some letters need, reports itself as Ctrl and Alt. @param {KeyboardEvent} event */
const isModified = ({ ctrlKey, metaKey, altKey }) => (ctrlKey || metaKey) !== altKey;

/** Comes before any other listener, since the dialog of the last answer may still be open. @param {KeyboardEvent} event */
export function onEarlyKey(event) {
  const { key, timeStamp: time } = event;
  if (!answerable() || isModified(event)) return;
  if (early?.lost && time - early.time > PAUSE_MILLISECONDS) early = null;
  if (!early && (event.repeat || !LETTER.test(key) || !isAwaited())) return;
  if (!early && state.message?.error) update({ message: null });
  event.preventDefault();
  event.stopPropagation();
  const { text = "", lost = false } = early ?? {};
  const letter = [...key].length === 1 ? key : "";
  early = { text: key === "Backspace" ? text.slice(0, -1) : text + letter, time, lost };
  if (key === "Enter" || key === "Escape") early = null;
  if (key === "Enter" && !lost) say(`“${text}” ${TOO_EARLY}`, { error: true });
}

/** After each drawing. The name goes on in the picker, unless the answer before it has failed. */
export function resumeEarlyName() {
  if (!answerable()) early = null;
  if (!early || early.lost || isAwaited()) return;
  const question = state.bench?.asking && shownQuestion(state.bench.asking);
  if (!question || state.dialog || state.message?.error) early.lost = true;
  else {
    askWhich(question, early.text);
    early = null;
  }
}

let last = { key: "", time: 0 };

/** @param {KeyboardEvent} event */
export function onAnswerKey(event) {
  const { bench, place, dialog } = state;
  if (dialog) last.key = ""; // The next name may begin with the same letter.
  if (!bench?.asking || bench.place.step !== place.step || dialog || event.defaultPrevented) return;
  if (event.target instanceof HTMLInputElement) return;
  const { key, timeStamp: time } = event;
  const modified = isModified(event);
  const undoing = modified ? key === "z" && !event.altKey : key === "ArrowLeft";
  const action = !modified && bench.asking.questions.length > 0 && actionOf(key);
  if (!undoing && !action) return;
  event.preventDefault();
  // Nobody has looked at the next question in so short a time.
  if (event.repeat || (key === last.key && time - last.time < BOUNCE_MILLISECONDS)) return;
  last = { key, time };
  if (undoing) return void inTurn("edit", takeBack);
  const question = !state.working.has("edit") && shownQuestion(bench.asking);
  if (question && action) action(question);
  else say(`That key ${TOO_EARLY}`, { error: true });
}
