// How right each category is, as a spot check has measured it.
import { ALL_IMAGES } from "../core/address.js";
import { categoryOf, levelSelect } from "../core/categories.js";
import { dot, link } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state } from "../core/store.js";
import { go } from "../core/sync.js";
import { number, percent } from "../core/words.js";

/** @param {Measured} row @param {"precision" | "recall"} name */
const range = (row, name) =>
  `${Math.floor(100 * row[`${name}_low`] + 1e-6)}–${Math.ceil(100 * row[`${name}_high`] - 1e-6)}%`;

/** For the head of a category's gallery. @param {Bench} bench @param {Card} card */
export function qualityLine({ measured }, { id }) {
  const row = measured?.find((each) => each.id === id);
  return (
    row &&
    h(
      "p.muted.small.measured",
      `${percent(row.precision)} of these belong here (${range(row, "precision")}), and it holds ${percent(row.recall)} of its kind (${range(row, "recall")}).`,
      row.confused_with && ` Confused with ${row.confused_with}.`,
    )
  );
}

/** @param {Measured} row */
function lineView(row) {
  const isGroup = state.place.level === "group" && state.bench?.cards.get(row.id)?.group;
  const place = {
    ...ALL_IMAGES,
    step: /** @type {Step} */ ("review"),
    ...(isGroup ? { group: row.category } : { category: row.id }),
  };
  /** @param {"precision" | "recall"} name */
  const cell = (name) => h("td", percent(row[name]), h("span.muted.small.range", range(row, name)));
  return h(
    "tr",
    { key: row.id },
    h("th", { scope: "row" }, link(place, { class: "row" }, dot(categoryOf(row.id).colour), row.category)),
    h("td", number(row.images)),
    cell("precision"),
    cell("recall"),
    h("td", row.confused_with),
  );
}

/** @param {Bench} bench */
export const qualityView = ({ measured, overview, place }) =>
  measured?.length &&
  h(
    "section.panel.narrow.per-category",
    h(
      ".row.wrap",
      h("h2.grow", "How right each category is"),
      levelSelect(overview, place.level, (level) => go({ level })),
    ),
    h(
      "p.muted",
      "Precision is the share of its images that belong there. Recall is the share of its kind that it holds.",
    ),
    h(
      ".scroll",
      { tabindex: 0, role: "group", "aria-label": "Each category's quality" },
      h(
        "table.counts",
        h(
          "tr",
          h("td"),
          ["Images", "Precision", "Recall", "Confused with"].map((name) => h("th", { scope: "col" }, name)),
        ),
        measured.map(lineView),
      ),
    ),
  );
