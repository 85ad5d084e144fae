// A run's score against the subfolders that its images came in, or against a column of its metadata.
import { call } from "../core/api.js";
import { columnNames, optionsOf } from "../core/columns.js";
import { problem, select } from "../core/controls.js";
import { h } from "../core/dom.js";
import { fetched } from "../core/fetched.js";
import { go } from "../core/sync.js";
import { count } from "../core/words.js";

const SCORES = /** @type {const} */ ([
  ["all", "All", "grouped correctly"],
  ["old", "Old", "of known classes"],
  ["new", "New", "of new classes"],
  ["by_name", "By name", "under their true name"],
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
    { tabindex: 0, role: "group", "aria-label": "True classes against categories" },
    h("table.confusion", head, rows.map(line)),
  );
}

/** The table of the last score, since it can have thousands of cells. @type {WeakMap<Score, Child>} */
const tables = new WeakMap();

/** @param {Score} score */
function figuresView(score) {
  if (!tables.has(score)) tables.set(score, confusionTable(score.confusion));
  const aside = score.set_aside ? ` Not counted: ${count(score.set_aside, "image")} set aside.` : "";
  return [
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
      `${count(score.images, "image")}, with your corrections.${aside} Rows are true classes, and columns are categories.`,
    ),
    tables.get(score),
  ];
}

/** @param {Bench} bench */
export function scoreView({ identity, place, overview, notes }) {
  const columns = columnNames(overview).filter((name) => name !== "subfolder" && name !== "batch");
  const by = columns.find((name) => name === place.truth) ?? null;
  if (!notes.scorable && !columns.length) return null;
  const load = () => call("score", { run: place.run, by });
  const { found, error } = by || notes.scorable ? fetched("score", identity, [overview.version, by], load) : {};
  const options = { "": notes.scorable ? "The subfolders" : "Choose a column…", ...optionsOf(columns) };
  const choose = (/** @type {string} */ chosen) => go({ truth: chosen.slice(1) || null });
  return h(
    "section.panel.stack",
    h(
      ".row.wrap",
      h("h2.grow", "Score"),
      columns.length > 0 && select("True classes", options, by ? `/${by}` : "", choose),
    ),
    h(
      "p.muted",
      by || !notes.scorable
        ? "If a column of the metadata holds the true classes, this is how the result compares."
        : "Your images came in subfolders. If those are their true classes, this is how the result compares.",
    ),
    error ? problem(error) : found && figuresView(found),
  );
}
