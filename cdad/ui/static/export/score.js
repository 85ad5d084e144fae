// A run's score against the subfolders that its images came in.
import { h } from "../core/dom.js";
import { count } from "../core/words.js";

const SCORES = /** @type {const} */ ([
  ["all", "All", "grouped correctly"],
  ["old", "Old", "of known classes"],
  ["new", "New", "of new classes"],
  ["by_name", "By name", "under their subfolder's name"],
]);
const MOST_CELLS = 20_000;

/** @param {Record<string, number>} counts */
const favourite = (counts) => Object.keys(counts).reduce((a, b) => (counts[b] > counts[a] ? b : a));

/** @param {Score["confusion"]} confusion */
function confusionTable(confusion) {
  const rows = Object.entries(confusion);
  // Each class's commonest category comes in the class's own order, which makes a diagonal.
  const columns = [
    ...new Set([...rows.map(([, counts]) => favourite(counts)), ...rows.flatMap(([, counts]) => Object.keys(counts))]),
  ];
  if (rows.length * columns.length > MOST_CELLS)
    return h("p.muted", "The table is too large to show. `cdad evaluate --json` prints it.");
  /** @param {[string, Record<string, number>]} row */
  function line([truth, counts]) {
    const total = Object.values(counts).reduce((a, b) => a + b);
    /** @param {string} name */
    const cell = (name) =>
      Object.hasOwn(counts, name)
        ? h(
            "td",
            {
              style: `background:rgba(99,102,241,${0.12 + (0.45 * counts[name]) / total})`,
              title: `${truth} → ${name}`,
            },
            `${counts[name]}`,
          )
        : h("td");
    return h("tr", h("th", { scope: "row" }, truth), columns.map(cell));
  }
  const head = h(
    "tr",
    h("td"),
    columns.map((name) => h("th.upright", { scope: "col" }, name)),
  );
  return h(
    ".scroll",
    { tabindex: 0, role: "group", "aria-label": "Subfolders against categories" },
    h("table.confusion", head, rows.map(line)),
  );
}

/** The table of the last score, since it can have thousands of cells. @type {WeakMap<Score, Child>} */
const tables = new WeakMap();

/** @param {Score} score */
export function scoreView(score) {
  if (!tables.has(score)) tables.set(score, confusionTable(score.confusion));
  const aside = score.set_aside ? ` Not counted: ${count(score.set_aside, "image")} set aside.` : "";
  return h(
    "section.panel.stack",
    h("h2", "Score"),
    h("p.muted", "Your images came in subfolders. If those are their true classes, this is how the result compares."),
    h(
      ".scores",
      SCORES.map(([key, name, meaning]) =>
        h(
          ".score",
          h("strong", score[key] === null ? "–" : `${score[key].toFixed(1)}%`),
          h("", name),
          h(".muted.small", meaning),
        ),
      ),
    ),
    h(
      "p.muted",
      `${count(score.images, "image")}, with your corrections.${aside} Rows are subfolders, and columns are categories.`,
    ),
    tables.get(score),
  );
}
