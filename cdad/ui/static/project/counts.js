// A project's batches side by side: how many images each brought to each category.
import { ALL_IMAGES } from "../core/address.js";
import { link } from "../core/controls.js";
import { h } from "../core/dom.js";
import { count, naturally, number } from "../core/words.js";

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, next) => total + next, 0);

/** @param {Batch} batch */
const batchHead = ({ name }) =>
  h("th", { scope: "col" }, link({ ...ALL_IMAGES, step: "review", batch: name }, { class: "inline" }, name));

/** @param {string} name @param {number[]} sizes @param {number} most The size that fills a cell. */
const countsRow = (name, sizes, most) => [
  h("th", { scope: "row" }, name),
  sizes.map((size) => h("td", { style: `--share:${(100 * size) / most}%` }, size ? number(size) : "–")),
  sizes.length > 1 && h("td.sum", number(sum(sizes))),
];

/** @param {Project} project */
export function countsView({ batches: every, counts }) {
  const batches = every.filter(({ role }) => role === "target");
  const totals = batches.map((_, index) => sum(counts.map(([, sizes]) => sizes[index])));
  const most = counts.reduce((largest, [, sizes]) => Math.max(largest, ...sizes), 1);
  const rows = counts.toSorted(([a, one], [b, other]) => sum(other) - sum(one) || naturally(a, b));
  return h(
    "section.panel.stack.project",
    h("h2", `${count(sum(totals), "image")} in ${count(batches.length, "batch", "batches")}`),
    h("p.muted", "An image that came twice counts once, in the first batch that had it."),
    h(
      ".scroll",
      { tabindex: 0, role: "group", "aria-label": "Images in each batch" },
      h(
        "table.counts",
        h("tr", h("td"), batches.map(batchHead), batches.length > 1 && h("th.sum", { scope: "col" }, "Total")),
        h("tr.sum", countsRow("All images", totals, Number.POSITIVE_INFINITY)),
        rows.map(([name, sizes]) => h("tr", { key: name }, countsRow(name, sizes, most))),
      ),
    ),
  );
}
