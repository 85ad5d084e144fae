// Numbers and times as the page words them.

/** @param {number} n */
export const number = (n) => n.toLocaleString("en");

/** @param {number} n @param {string} noun */
export const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/** @param {number} seconds Since 1970. */
export const when = (seconds) =>
  new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 90) return `${Math.max(5, 5 * Math.round(seconds / 5))} seconds`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} minutes` : `${(seconds / 3600).toFixed(1)} hours`;
}

/** @param {unknown[]} facts */
export const joined = (facts) => facts.filter(Boolean).join(" · ");

/** Puts 2 before 10. */
export const naturally = new Intl.Collator(undefined, { numeric: true }).compare;

/** @param {string} text */
export const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim();

/** Whether each typed word is in the name, whatever the case and accents. @param {string} name @param {string} typed */
export const matches = (name, typed) =>
  plain(typed)
    .split(/\s+/)
    .every((word) => plain(name).includes(word));

/** For what has been measured. An estimate gets no decimal. @param {number} share */
export const tenths = (share) => `${(100 * share).toFixed(1)}%`;
