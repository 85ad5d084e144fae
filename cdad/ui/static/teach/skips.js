// Skipping a question in Teach. The address holds the skipped images, and the browser their order.
import { say } from "../core/actions.js";
import { packRows, unpackRows } from "../core/address.js";
import { recallObject, remember } from "../core/storage.js";
import { state } from "../core/store.js";
import { go } from "../core/sync.js";
import { count } from "../core/words.js";

const KEY = "cdad-skips";
const MOST_KEPT = 100;

/** @returns {{ version: string, rows: number[] }[]} */
const skips = () => recallObject(KEY, { skips: [] }).skips;

/** @param {Question} question */
export async function skip({ version, items }) {
  const rows = items.map(({ row }) => row);
  remember(KEY, JSON.stringify({ skips: [...skips(), { version, rows }].slice(-MOST_KEPT) }));
  await go({ skipped: packRows([...unpackRows(state.place.skipped), ...rows]) });
  say(`Skipped ${count(rows.length, "image")}`);
}

/** The rows that were skipped last, if no edit has come after that. */
export function lastSkip() {
  const { place, bench } = state;
  const skipped = new Set(place.step === "teach" ? unpackRows(place.skipped) : []);
  return skips().findLast(({ version, rows }) => version === bench?.overview.version && skipped.has(rows[0]))?.rows;
}

export async function unskip() {
  const rows = lastSkip() ?? [];
  await go({ skipped: packRows(unpackRows(state.place.skipped).filter((row) => !rows.includes(row))) || null });
  say(`Undid: Skipped ${count(rows.length, "image")}`);
}
