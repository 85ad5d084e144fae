// Step 2: a run's settings, its progress, and how it ended.
import { runAgain } from "../add/add.js";
import { call } from "../core/api.js";
import { button, link, problem } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state } from "../core/store.js";
import { isActive, refresh } from "../core/sync.js";
import { count, duration, joined, number } from "../core/words.js";
import { comparisonView } from "./comparison.js";
import { curvesView } from "./curves.js";
import { firstLookView } from "./first-look.js";
import { accountView, retrainButton, workName } from "./training.js";

/** @param {number | null} value */
const bar = (value) => h("progress", { key: value === null, "aria-label": "Progress", value });

/** @param {Run} run @param {Progress} job */
function stagesOf({ trains }, { kind }) {
  const { stages } = state.site;
  if (kind === "run" && trains) return stages;
  const adding = ["trunk", "probe", "views", "train", "map", "save"];
  const passed = kind === "training" ? [] : kind === "run" ? ["views", "train"] : adding;
  const embed = kind === "run" || kind === "training" ? stages.embed : stages.trunk;
  return Object.fromEntries(Object.entries({ ...stages, embed }).filter(([stage]) => !passed.includes(stage)));
}

/** A finished job is past all its stages. @param {Progress} progress @param {Record<string, string>} stages */
function stagesView({ state: reached, stage, done, total, skipped }, stages) {
  const current = reached === "done" ? Number.POSITIVE_INFINITY : Object.keys(stages).indexOf(stage);
  const detail = total > 1 && h("span.muted", ` ${number(done)} of ${number(total)}`);
  /** @param {[string, string]} named @param {number} index */
  function item([name, label], index) {
    if (skipped.includes(name)) return h("li.skipped-stage.muted", `${label}: skipped`);
    const kind = index < current ? "done" : index === current ? "now" : "muted";
    return h("li", { class: kind }, label, index === current && detail);
  }
  return h("ol.stages", Object.entries(stages).map(item));
}

/** @param {Progress} progress @param {Record<string, string>} stages */
function running(progress, stages) {
  const { seconds, seconds_left: left, losses, device } = progress;
  return [
    bar(left === null ? null : seconds / (seconds + left || 1)),
    h(
      "p.muted",
      left === null ? "Working out the time left…" : `About ${duration(left)} left.`,
      device && ` ${device}`,
    ),
    stagesView(progress, stages),
    curvesView(losses),
  ];
}

/** @param {Run} whole @param {Progress} run */
function progressView(whole, run) {
  if (run.state === "running") return running(run, stagesOf(whole, run));
  if (run.state === "done")
    return [
      h("p.result", `Finished. ${whole.result}.`),
      run.skipped.length > 0 && stagesView(run, stagesOf(whole, run)),
      accountView(whole),
    ];
  if (run.state === "cancelled") return h("p.notice", `This ${run.kind === "run" ? "run" : "batch"} was cancelled.`);
  if (run.state !== "queued") return problem(run.message);
  return [
    bar(null),
    h("p", run.ahead ? `Waiting in the queue, with ${count(run.ahead, "run")} ahead of yours.` : "Starting…"),
  ];
}

/** @param {ListedRun} run */
export const settingsLine = ({ settings }) => h("p.muted.run-settings", joined(settings));

/** @param {ListedRun} run */
export const againButton = ({ id, own, state: reached }) =>
  own && reached !== "missing" && button("Change settings and run again", () => runAgain(id), { work: "again" });

/** @param {Run} run @param {Progress} job */
function jobView(run, job) {
  const isWork = job !== run;
  /** @param {"cancel" | "enough" | "delete" | "retry"} name */
  const tell = (name) => () => call(name, { run: job.id }).then(refresh);
  const stopped = job.state === "failed" || job.state === "cancelled";
  const training = job.state === "running" && job.stage === "train";
  return h(
    "section.panel.narrow.train",
    { key: job.id },
    h("h2", run.name),
    isWork ? h("p.muted.run-settings", workName(job)) : settingsLine(run),
    progressView(run, job),
    isActive(job) && h("p.muted", "You can reload or close this tab. The run carries on, and is kept under Your runs."),
    h(
      ".row.wrap.end",
      isActive(job) ? button("Cancel", tell("cancel"), { work: "job" }) : !isWork && againButton(run),
      training &&
        button(job.stopping ? "Stopping…" : "Stop training and keep the best", tell("enough"), {
          work: "job",
          disabled: job.stopping,
        }),
      stopped && isWork && button("Dismiss", tell("delete"), { work: "job" }),
      stopped && button("Run again", tell("retry"), { work: "job", class: "primary" }),
      job.state === "done" && retrainButton(run),
      run.state === "done" && link({ step: "review" }, { class: "button primary" }, "Review the result"),
      run.early &&
        link({ step: "review" }, { class: isActive(run) ? "button primary" : "button" }, "Review the first images"),
    ),
    run.state === "running" && !run.early && firstLookView(run),
  );
}

/** The work that is under way, or else what has stopped, newest first, or else the run itself. @param {Run} run */
export function trainStep(run) {
  const jobs = [run.work.filter(isActive), run.work.toReversed()].find(({ length }) => length) ?? [run];
  return [jobs.map((job) => jobView(run, job)), run.state === "done" && jobs[0] === run && comparisonView(run)];
}
