// Counts: how many of each category there are, in all or by a column, and how sure that is.
import { ALL_IMAGES } from "../core/address.js";
import { download } from "../core/api.js";
import { levelSelect } from "../core/categories.js";
import { columnNames, optionsOf } from "../core/columns.js";
import { button, dot, link, select } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state } from "../core/store.js";
import { go } from "../core/sync.js";
import { count, number } from "../core/words.js";
import { amounts, colourOf, plotView, sum } from "./plot.js";
import { tablePicker } from "./table-picker.js";

/** The gallery of a cell's images. @param {Counts} counts @param {CountsRow} row @param {number} [level] @returns {Partial<Place>} */
function cellPlace({ by, levels }, { id, name }, level) {
  const isGroup = state.place.level === "group" && state.bench?.cards.get(id)?.group;
  const value = by && level !== undefined ? levels[level] : null;
  const within = by === "batch" ? { batch: value, column: null, value: null } : { batch: null, column: by, value };
  return { ...ALL_IMAGES, step: "review", ...(isGroup ? { group: name } : { category: id }), ...within };
}

/** @param {Counts} counts */
function tableView(counts) {
  const { levels, rows, by } = counts;
  const { shown, worded } = amounts(counts);
  const isPartlyChecked = rows.some(({ low }) => low.some((end) => end !== null));
  /** @param {CountsRow} row @param {number} level */
  function cell(row, level) {
    const [{ best, low, high }, change] = [shown(row, level), row.change[level]];
    const isOpen = low !== null && high !== null && low < high;
    return h(
      "td",
      { class: `${change ? "changed" : ""} ${low === null ? "raw" : ""}` },
      link(
        cellPlace(counts, row, level),
        { title: `${count(row.count[level], "image")} are in this category now` },
        change !== 0 &&
          h("span.change", { role: "img", "aria-label": change > 0 ? "higher" : "lower" }, change > 0 ? "▲ " : "▼ "),
        worded(best),
        isOpen && h("span.muted.small.range", `${worded(low)}–${worded(high)}`),
        low === null && isPartlyChecked && h("span.muted.small.range", "unchecked"),
        !by && low !== null && h("span.muted.small.range", `raw ${number(row.count[level])}`),
      ),
    );
  }
  /** @param {CountsRow} row */
  const line = (row) =>
    h(
      "tr",
      { key: row.id, class: by && row.id === state.place.focus && "focus" },
      h(
        "th",
        { scope: "row" },
        link(
          by ? { focus: row.id === state.place.focus ? null : row.id } : cellPlace(counts, row),
          { class: "row", title: by && "Plot this one alone" },
          dot(colourOf(row)),
          row.name,
        ),
      ),
      levels.map((_, level) => cell(row, level)),
    );
  return h(
    ".scroll",
    { tabindex: 0, role: "group", "aria-label": "The counts" },
    h(
      "table.counts",
      h(
        "tr",
        h("td"),
        levels.map((name) => h("th", { scope: "col" }, name)),
      ),
      rows.map(line),
      h(
        "tr.sum",
        h("th", { scope: "row" }, "Images"),
        levels.map((_, level) => h("td", number(sum(rows.map((row) => row.count[level]))))),
      ),
    ),
  );
}

/** @param {Overview} overview @param {Counts} counts */
function trustView({ quality, junk }, { note, copies, rows, isSeries }) {
  const isMarked = rows.some(({ change }) => change.some(Boolean));
  return [
    note
      ? h("p.notice.unchecked", note, " ", link({ step: "check" }, { class: "inline" }, "Do a spot check"))
      : h("p.muted", `Corrected by ${count(quality.interval?.checked ?? 0, "random check")}, with 95% intervals.`),
    copies && h("p.muted.copies", copies),
    junk > 0 &&
      h(
        "p.notice",
        `${count(junk, "image looks", "images look")} like junk, and ${junk === 1 ? "is" : "are"} under no-fit. `,
        link({ step: "clean" }, { class: "inline" }, "Clean up"),
      ),
    isMarked &&
      h(
        "p.muted",
        `▲ and ▼ mark a share that differs from ${isSeries ? "the one before" : "that of the others"} by more than noise.`,
      ),
  ];
}

/** @param {Run} run @param {Overview} overview @param {Reply<"counts">} counts */
export function countsStep(run, overview, counts) {
  const { by } = counts;
  const { shares, level } = state.place;
  const columns = { "": "In all", ...optionsOf(columnNames(overview), (name) => `By ${name}`) };
  const save = () => download("counts", { by, choices: { level } });
  return h(
    "section.panel.stack.counting",
    h(
      ".row.wrap",
      h("h2.grow", "How many of each"),
      select("Count by", columns, by ? `/${by}` : "", (chosen) => go({ by: chosen.slice(1) || null })),
      levelSelect(overview, level, (chosen) => go({ level: chosen, focus: null })),
      select("Show", { counts: "As counts", shares: "As shares" }, shares ? "shares" : "counts", (chosen) =>
        go({ shares: chosen === "shares" }),
      ),
      run.own && tablePicker(overview),
      run.exports && button("Download CSV", save, { work: "download counts", class: "primary" }),
    ),
    "tooMany" in counts
      ? h(
          "p.empty",
          `${by} has ${number(counts.tooMany)} different values, which is too many to show. The CSV has them all.`,
        )
      : [
          trustView(overview, counts),
          counts.rows.length > 0 && h(".counted", { class: by && "by" }, plotView(counts), tableView(counts)),
        ],
  );
}
