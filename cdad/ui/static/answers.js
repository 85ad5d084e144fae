// Answering the question that is shown, in Teach or in a spot check, by click or by key.
import { once } from "./actions.js";
import { packRows, unpackRows } from "./address.js";
import { ask } from "./dialogs.js";
import { edit, NAME_FIELD, offerNamesake, seen, setAside } from "./edits.js";
import { undoLast } from "./keys.js";
import { pickCategory } from "./picker.js";
import { asSeen } from "./selection.js";
import { state, update } from "./store.js";
import { go } from "./sync.js";
import { count } from "./words.js";

const DOUBLE_MILLISECONDS = 350;

/** @param {Question} question */
export const included = ({ items }) => asSeen(items.filter(({ row }) => !state.dropped.has(row)));

/** @param {Question} question */
export const choicesOf = ({ choices }) => choices.flatMap((id) => state.bench?.cards.get(id) ?? []);

/** @param {Question} question @param {Card | string} to A category, or the name of a new one. */
export function answer(question, to) {
  const args = { seen: question.version, images: included(question), to: typeof to === "string" ? to : seen(to) };
  if (state.place.step !== "teach") return edit("spot_answer", args);
  const leftOut = asSeen(question.items.filter(({ row }) => state.dropped.has(row)));
  return edit("answer", { ...args, left_out: leftOut, skipped: unpackRows(state.place.skipped) });
}

/** @param {Question} question */
const subject = (question) =>
  included(question).length > 1 ? `are these ${count(included(question).length, "image")}` : "is this image";

/** @param {Question} question @param {string} [begun] */
export const askWhich = (question, begun) =>
  pickCategory({
    title: `What ${subject(question)}?`,
    except: null,
    likely: question.choices,
    choose: (card) => answer(question, card),
    create: (name) => answer(question, name),
    begun,
  });

/** @param {Question} question */
export const askNew = (question) =>
  ask({
    title: `New category for ${count(included(question).length, "image")}`,
    field: NAME_FIELD,
    confirm: "Create",
    answer: (name) => answer(question, name),
    instead: (problem) => offerNamesake(problem, "Move to", (card) => answer(question, card)),
  });

/** @param {Question} question */
export const skip = ({ items }) =>
  go({ skipped: packRows([...unpackRows(state.place.skipped), ...items.map(({ row }) => row)]) });

/** @param {number} row */
export function toggleDropped(row) {
  const dropped = new Set(state.dropped);
  if (!dropped.delete(row)) dropped.add(row);
  update({ dropped });
}

/** Leaves out every companion, or if all are out, takes them back. @param {Question} question */
export const toggleCompanions = (question) =>
  update({ dropped: new Set(included(question).length > 1 ? question.items.slice(1).map(({ row }) => row) : []) });

/** @param {string} key @param {Question} question @returns {(() => unknown) | undefined} */
function actionOf(key, question) {
  const card = /^[1-9]$/.test(key) && choicesOf(question)[Number(key) - 1];
  if (card) return () => once("edit", () => answer(question, card));
  if (/^\p{L}$/u.test(key)) return () => askWhich(question, key);
  return {
    0: () => toggleCompanions(question),
    "+": () => askNew(question),
    Delete: () => once("edit", () => setAside(included(question))),
    ArrowRight: () => state.place.step === "teach" && once("edit", () => skip(question)),
  }[key];
}

let last = { key: "", time: 0 };

/** @param {KeyboardEvent} event */
export function onAnswerKey(event) {
  const { bench, place, dialog } = state;
  if (!bench?.asking || bench.place.step !== place.step || dialog || event.defaultPrevented) return;
  if (event.target instanceof HTMLInputElement) return;
  const { key, timeStamp: time } = event;
  const { question } = bench.asking;
  // AltGr, which some letters need, reports itself as Ctrl and Alt.
  const modified = (event.ctrlKey || event.metaKey) !== event.altKey;
  const undoing = modified ? key === "z" && !event.altKey : key === "ArrowLeft";
  const action = undoing ? undoLast : !modified && question && actionOf(key, question);
  if (!action) return;
  event.preventDefault();
  // By a second press the next question may be there, and nobody has looked at it.
  const again = event.repeat || (key === last.key && time - last.time < DOUBLE_MILLISECONDS);
  last = { key, time };
  if (!again && !state.working.has("edit")) action();
}
