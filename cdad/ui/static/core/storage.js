// What the browser keeps between visits. A framed page may be refused storage, and then forgets on reload.

export const REVIEWER_KEY = "cdad-reviewer";

/** @type {Map<string, string>} */
const unsaved = new Map();

export const storageWorks = (() => {
  try {
    return Boolean(localStorage);
  } catch {
    return false;
  }
})();

/** @param {string} key */
export function recall(key) {
  try {
    return localStorage.getItem(key) ?? unsaved.get(key) ?? null;
  } catch {
    return unsaved.get(key) ?? null;
  }
}

/** @param {string} key @param {string} value */
export function remember(key, value) {
  try {
    localStorage.setItem(key, value);
  } catch {
    unsaved.set(key, value);
  }
  return value;
}

/** @template {object} T @param {string} key @param {T} defaults @returns {T} */
export const recallObject = (key, defaults) => ({ ...defaults, ...JSON.parse(recall(key) ?? "{}") });
