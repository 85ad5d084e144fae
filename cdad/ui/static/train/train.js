// Step 2: a run's settings, its progress, and how it ended.
import { runAgain } from "../add/add.js";
import { call } from "../core/api.js";
import { button, link, problem } from "../core/controls.js";
import { h } from "../core/dom.js";
import { firstLookView } from "./first-look.js";
import { state } from "../core/store.js";
import { isActive, refresh } from "../core/sync.js";
import { accountView, curvesView, retrainButton } from "./training.js";
import { count, duration, joined, number } from "../core/words.js";

/** @param {number | null} value */
const bar = (value) => h("progress", { key: value === null, "aria-label": "Progress", value });

/** @param {Run} run */
function stagesOf({ batch, trains, retraining }) {
  const { stages } = state.site;
  if (trains && !retraining) return stages;
  const passed = retraining ? ["probe"] : batch ? ["probe", "trunk", "train"] : ["train"];
  const named = retraining ? stages : { ...stages, embed: batch ? stages.trunk : "Comparing the images" };
  return Object.fromEntries(Object.entries(named).filter(([stage]) => !passed.includes(stage)));
}

/** @param {Progress} progress @param {Record<string, string>} stages */
function running({ stage, done, total, seconds, seconds_left: left, losses, device }, stages) {
  const current = Object.keys(stages).indexOf(stage);
  const detail = total > 1 && h("span.muted", ` ${number(done)} of ${number(total)}`);
  return [
    bar(left === null ? null : seconds / (seconds + left || 1)),
    h(
      "p.muted",
      left === null ? "Working out the time left…" : `About ${duration(left)} left.`,
      device && ` ${device}`,
    ),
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
    curvesView(losses),
  ];
}

/** @param {Run} whole */
function progressView(whole) {
  const run = whole.retraining ?? whole;
  if (run.state === "running") return running(run, stagesOf(whole));
  if (run.state === "done") return [h("p.result", `Finished. ${whole.result}.`), accountView(whole)];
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
  const job = run.retraining ?? run;
  /** @param {string} name */
  const tell = (name) => () => call(name, { run: job.id }).then(refresh);
  const stopped = job.state === "failed" || job.state === "cancelled";
  const training = job.state === "running" && job.stage === "train";
  return h(
    "section.panel.narrow.train",
    h("h2", run.name),
    run.retraining ? h("p.muted.run-settings", "Training again, on what you have checked") : settingsLine(run),
    progressView(run),
    isActive(job) && h("p.muted", "You can reload or close this tab. The run carries on, and is kept under Your runs."),
    h(
      ".row.wrap.end",
      isActive(job) ? button("Cancel", tell("cancel"), { work: "job" }) : !run.retraining && againButton(run),
      training &&
        button(job.stopping ? "Stopping…" : "Stop training and keep the best", tell("enough"), {
          work: "job",
          disabled: job.stopping,
        }),
      stopped && run.retraining && button("Dismiss", tell("delete"), { work: "job" }),
      stopped && button("Run again", tell("retry"), { work: "job", class: "primary" }),
      job.state === "done" && retrainButton(run),
      run.state === "done" && link({ step: "review" }, { class: "button primary" }, "Review the result"),
    ),
    run.state === "running" && firstLookView(run),
  );
}
