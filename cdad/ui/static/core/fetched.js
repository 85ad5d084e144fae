// What takes the server a while, and that nothing waits for. It is asked for when first shown.
import { state, update } from "./store.js";

/** @typedef {{ key: string, subject: string, found?: any, stale?: any, error?: string }} Slot */
/** @type {Map<string, Slot>} */
const slots = new Map();

/**
 * A slot keeps its last answer. While a new one is on its way, `stale` is the one before, if that had the same `subject`.
 * @template T @param {string} name @param {string} subject @param {unknown[]} details @param {() => Promise<T>} load
 * @returns {{ found?: T, stale?: T, error?: string }}
 */
export function fetched(name, subject, details, load) {
  const [key, last] = [JSON.stringify([subject, details, state.connection]), slots.get(name)];
  if (last?.key === key) return last;
  /** @type {Slot} */
  const slot = { key, subject, stale: last?.subject === subject ? (last.found ?? last.stale) : undefined };
  slots.set(name, slot);
  load()
    .then(
      (found) => ({ found }),
      (error) => ({ error: error.message }),
    )
    .then((result) => update(void Object.assign(slot, result)));
  return slot;
}
