// Doing something for the person: once at a time, and with a word on how it went.
import { asFailure } from "./api.js";
import { state, update } from "./store.js";

const MESSAGE_MILLISECONDS = 8000;

/** An error stays until the next action. @param {string} text @param {{ error?: boolean, undoes?: string | null }} options */
export function say(text, { error = false, undoes } = {}) {
  const message = { text, error, undoes };
  update({ message });
  if (!error) setTimeout(() => state.message === message && update({ message: null }), MESSAGE_MILLISECONDS);
}

/** @type {Map<string, Promise<unknown>>} */
const underWay = new Map();

/** Waits for work of the same name, where `once` would do nothing. @param {string} name @param {() => unknown} work */
export async function inTurn(name, work) {
  while (state.working.has(name)) await underWay.get(name);
  await once(name, work);
}

/** Does nothing while work of the same name is under way. @param {string} name @param {() => unknown} work */
export async function once(name, work) {
  if (state.working.has(name)) return;
  const done = perform(name, work);
  underWay.set(name, done);
  await done;
}

/** @param {string} name @param {() => unknown} work */
async function perform(name, work) {
  state.working.add(name);
  update(state.message?.error ? { message: null } : {});
  try {
    await work();
  } catch (error) {
    const problem = asFailure(error);
    // A dialog keeps the typing, unless what it is about has changed.
    if (state.dialog && problem.kind !== "stale") state.dialog.problem = problem;
    else {
      update({ dialog: null });
      say(problem.message, { error: true });
    }
  } finally {
    state.working.delete(name);
    await update();
  }
}
