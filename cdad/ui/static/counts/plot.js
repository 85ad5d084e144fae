// The counts as bars: stacked for each value of a column, or one category's with its intervals.
import { categoryOf } from "../core/categories.js";
import { dot, link } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state } from "../core/store.js";
import { number, tenths } from "../core/words.js";

const MOST_STACKED = 12;
const MOST_BARS = 40;

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, next) => total + next, 0);

/** @param {CountsRow} row */
export const colourOf = ({ id }) => categoryOf(id).colour;

/** As counts or as shares, whichever is chosen. @param {Counts} counts */
export function amounts({ levels, rows }) {
  const { shares } = state.place;
  /** @param {CountsRow} row @param {number} level */
  const best = (row, level) => row.estimate[level] ?? row.count[level];
  const units = levels.map((_, level) => (shares && sum(rows.map((row) => best(row, level)))) || 1);
  return {
    /** @param {CountsRow} row @param {number} level */
    shown(row, level) {
      const [low, high] = [row.low[level], row.high[level]].map((end) =>
        end === null ? null : shares ? Math.min(end / units[level], 1) : end,
      );
      return { best: best(row, level) / units[level], low, high };
    },
    /** @param {number} amount */
    worded: (amount) => (shares ? tenths(amount) : number(Math.round(amount))),
  };
}

/** @param {string} name @param {Child} bar @param {string} figure */
const lineView = (name, bar, figure) => [
  h("span.clip", { title: name }, name),
  h(".lane", bar),
  h("span.muted", figure),
];

/** @param {{ name: string, colour: string, best: number, low: number | null, high: number | null }[]} bars @param {(amount: number) => string} worded */
function barsView(bars, worded) {
  const most = Math.max(...bars.map(({ best, high }) => high ?? best)) || 1;
  const width = (/** @type {number} */ amount) => `${(100 * amount) / most}%`;
  return bars.map(({ name, colour, best, low, high }) =>
    lineView(
      name,
      [
        h(".fill", { style: `width:${width(best)};background:${colour}` }),
        low !== null &&
          high !== null &&
          low < high &&
          h(".whisker", { style: `left:${width(low)};width:${width(high - low)}` }),
      ],
      worded(best),
    ),
  );
}

/** @param {Counts} counts */
export function plotView(counts) {
  const { by, levels, rows } = counts;
  const { shown, worded } = amounts(counts);
  const focus = by && rows.find(({ id }) => id === state.place.focus);
  /** @param {Child} lines @param {Child} [caption] */
  const figure = (lines, caption) =>
    h(
      "figure.bars",
      caption && h("figcaption.row.wrap.small", caption),
      h(".lanes.small", { "aria-hidden": "true" }, lines),
    );
  if (!by) {
    const bars = rows.slice(0, MOST_BARS).map((row) => ({ name: row.name, colour: colourOf(row), ...shown(row, 0) }));
    return figure(barsView(bars, worded), rows.length > MOST_BARS && `The ${MOST_BARS} largest`);
  }
  if (focus) {
    const bars = levels.map((name, level) => ({ name, colour: colourOf(focus), ...shown(focus, level) }));
    return figure(barsView(bars, worded), [
      h("strong", focus.name),
      link({ focus: null }, { class: "inline" }, "Show all"),
    ]);
  }
  const [stacked, others] = [rows.slice(0, MOST_STACKED), rows.slice(MOST_STACKED)];
  const totals = levels.map((_, level) => sum(rows.map((row) => shown(row, level).best)));
  /** @param {string} name @param {string} colour @param {number} amount */
  const piece = (name, colour, amount) =>
    h(".fill", {
      title: `${name}: ${worded(amount)}`,
      style: `width:${(100 * amount) / (Math.max(...totals) || 1)}%;background:${colour}`,
    });
  const lines = levels.map((name, level) =>
    lineView(
      name,
      [
        stacked.map((row) => piece(row.name, colourOf(row), shown(row, level).best)),
        piece("Others", "#94a3b8", sum(others.map((row) => shown(row, level).best))),
      ],
      state.place.shares ? "" : worded(totals[level]),
    ),
  );
  return figure(lines, [
    stacked.map((row) => link({ focus: row.id }, { class: "row key" }, dot(colourOf(row)), row.name)),
    others.length > 0 && h("span.row.key", dot("#94a3b8"), `${number(others.length)} others`),
  ]);
}
