// A spot check's answers on their way to the server. The next image is known, so it need not wait for them.
import { say } from "../core/actions.js";
import { asFailure } from "../core/api.js";
import { state, update } from "../core/store.js";

let saving = Promise.resolve();

/** @param {Question} question */
const keyOf = ({ items }) => `${state.bench?.identity} ${items[0].row}`;

/** @param {Asking} asking */
export const unanswered = ({ questions }) => questions.filter((question) => !state.unsaved.has(keyOf(question)));

/** @type {{ key: string, choices: number[] } | null} */
let inSight = null;

/** Its numbered choices stay put, though an earlier answer that is saved meanwhile may rank them anew. @param {Asking} asking @returns {Question | undefined} */
export function shownQuestion(asking) {
  const [question] = unanswered(asking);
  if (!question) return undefined;
  const key = `${keyOf(question)} ${question.items[0].label} ${state.bench?.cards.size}`;
  if (inSight?.key !== key) inSight = { key, choices: question.choices };
  return { ...question, choices: inSight.choices };
}

/** If one is not saved, neither are those behind it, and all are asked again. @param {Question} question @param {() => Promise<void>} save */
export function saveMeanwhile(question, save) {
  const [key, { unsaved }] = [keyOf(question), state];
  unsaved.add(key);
  update(state.message?.error ? { message: null } : {});
  saving = saving.then(async () => {
    try {
      if (unsaved === state.unsaved) await save();
    } catch (error) {
      state.unsaved = new Set();
      say(asFailure(error).message, { error: true });
    }
    unsaved.delete(key);
    await update();
  });
}

/** @template T @param {() => T} work */
export const afterSaving = (work) => saving.then(work);
