// Step 2: a run's settings, its progress, and how it ended.
import { runAgain } from "./add.js";
import { call } from "./api.js";
import { button, link, problem } from "./controls.js";
import { h } from "./dom.js";
import { state } from "./store.js";
import { isActive, refresh } from "./sync.js";
import { count, duration, joined, number } from "./words.js";

/** @param {number[]} values @param {number} size */
function scaled(values, size, low = Math.min(...values)) {
  const span = Math.max(...values) - low || 1;
  return values.map((value) => (size * (value - low)) / span);
}

/** @param {[string, [number, number][]]} loss */
function curve([name, points]) {
  const [steps, values] = [0, 1].map((column) => points.map((point) => point[column]));
  const heights = scaled(values, 56, Math.min(0, ...values));
  const line = scaled(steps, 200).map((x, index) => `${x},${58 - heights[index]}`);
  return h(
    "figure.curve",
    h("figcaption.row", h("span.grow", name.replaceAll("_", " ")), h("span.muted", values.at(-1)?.toFixed(3))),
    h("svg", { viewBox: "0 0 200 60", "aria-hidden": "true" }, h("polyline", { points: line.join(" ") })),
  );
}

/** @param {number | null} value */
const bar = (value) => h("progress", { key: value === null, "aria-label": "Progress", value });

/** @param {boolean} batch @param {boolean} trains */
function stagesOf(batch, trains) {
  const { stages } = state.site;
  if (trains) return stages;
  const passed = batch ? ["probe", "trunk", "train"] : ["train"];
  const named = { ...stages, embed: batch ? stages.trunk : "Comparing the images" };
  return Object.fromEntries(Object.entries(named).filter(([stage]) => !passed.includes(stage)));
}

/** @param {Run} run */
function running({ stage, done, total, seconds, seconds_left: left, losses, batch, trains }) {
  const stages = stagesOf(batch, trains);
  const current = Object.keys(stages).indexOf(stage);
  const detail = total > 1 && h("span.muted", ` ${number(done)} of ${number(total)}`);
  return [
    bar(left === null ? null : seconds / (seconds + left || 1)),
    h("p.muted", left === null ? "Working out the time left…" : `About ${duration(left)} left.`),
    h(
      "ol.stages",
      Object.values(stages).map((label, index) =>
        h(
          "li",
          { class: index < current ? "done" : index === current ? "now" : "muted" },
          label,
          index === current && detail,
        ),
      ),
    ),
    Object.keys(losses).length > 0 && h("h3", "Losses"),
    h(".curves", Object.entries(losses).map(curve)),
  ];
}

/** @param {Run} run */
function progressView(run) {
  if (run.state === "running") return running(run);
  if (run.state === "done") return h("p.result", `Finished. ${run.result}.`);
  if (run.state === "cancelled") return h("p.notice", "This run was cancelled.");
  if (run.state !== "queued") return problem(run.message);
  return [
    bar(null),
    h("p", run.ahead ? `Waiting in the queue, with ${count(run.ahead, "run")} ahead of yours.` : "Starting…"),
  ];
}

/** @param {ListedRun} run */
export const settingsLine = ({ batch, settings }) =>
  h(
    "p.muted.run-settings",
    batch ? "A later batch, sorted by the categories and corrections so far" : joined(settings),
  );

/** @param {ListedRun} run */
export const againButton = ({ id, own, batch, state: reached }) =>
  own &&
  !batch &&
  reached !== "missing" &&
  button("Change settings and run again", () => runAgain(id), { work: "again" });

/** @param {Run} run */
export function trainStep(run) {
  /** @param {string} name */
  const tell = (name) => () => call(name, { run: run.id }).then(refresh);
  const stopped = run.state === "failed" || run.state === "cancelled";
  return h(
    "section.panel.narrow.train",
    h("h2", run.name),
    settingsLine(run),
    progressView(run),
    isActive(run) && h("p.muted", "You can reload or close this tab. The run carries on, and is kept under Your runs."),
    h(
      ".row.wrap.end",
      isActive(run) ? button("Cancel", tell("cancel"), { work: "job" }) : againButton(run),
      stopped && button("Run again", tell("retry"), { work: "job", class: "primary" }),
      run.state === "done" && link({ step: "review" }, { class: "button primary" }, "Review the result"),
    ),
  );
}
