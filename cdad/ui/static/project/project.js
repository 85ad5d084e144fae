// A project's batches side by side: how many images each brought to each category.
import { NOWHERE } from "../core/address.js";
import { link } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state } from "../core/store.js";
import { count, naturally, number } from "../core/words.js";

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, next) => total + next, 0);

/** @param {Project["batches"][number]} batch @param {number} index */
const batchHead = ({ id, name, created }, index) =>
  h(
    "th",
    { scope: "col" },
    link(
      { ...NOWHERE, run: id, step: "review" },
      { class: "inline", title: name, "aria-current": id === state.place.run && "true" },
      `Batch ${index + 1}`,
    ),
    h(".muted.small", new Date(1000 * created).toLocaleDateString([], { dateStyle: "medium" })),
  );

/** @param {string} name @param {number[]} sizes @param {number} most The size that fills a cell. */
const countsRow = (name, sizes, most) => [
  h("th", { scope: "row" }, name),
  sizes.map((size) => h("td", { style: `--share:${(100 * size) / most}%` }, size ? number(size) : "–")),
  h("td.sum", number(sum(sizes))),
];

/** @param {Project} project */
export function projectView({ batches, counts }) {
  const totals = batches.map((_, index) => sum(counts.map(([, sizes]) => sizes[index])));
  const most = Math.max(1, ...counts.map(([, sizes]) => Math.max(...sizes)));
  const rows = counts.toSorted(([a, one], [b, other]) => sum(other) - sum(one) || naturally(a, b));
  return h(
    "section.panel.stack.project",
    h("h2", `The project: ${count(sum(totals), "image")} in ${count(batches.length, "batch", "batches")}`),
    h("p.muted", "The names and merges are those of the newest batch. An image that came twice counts once."),
    h(
      ".scroll",
      { tabindex: 0, role: "group", "aria-label": "Images in each batch" },
      h(
        "table.counts",
        h("tr", h("td"), batches.map(batchHead), h("th.sum", { scope: "col" }, "Total")),
        h("tr.sum", countsRow("All images", totals, Number.POSITIVE_INFINITY)),
        rows.map(([name, sizes]) => h("tr", { key: name }, countsRow(name, sizes, most))),
      ),
    ),
  );
}
