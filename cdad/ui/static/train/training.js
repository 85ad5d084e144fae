// What training did, and training again on what the person has checked.
import { call } from "../core/api.js";
import { button, link, problem } from "../core/controls.js";
import { dialogFoot, openDialog, submit } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { state } from "../core/store.js";
import { go, isActive, refresh } from "../core/sync.js";
import { count, duration } from "../core/words.js";
import { curvesView } from "./curves.js";

/** @param {Run} run */
export const accountView = ({ account, losses }) => [
  account.length > 0 && h("p.account", account.join(" ")),
  curvesView(losses),
];

/** @param {Run} run */
export async function askRetrain({ id, trained }) {
  const { checked, seconds } = await call("retraining_offer", { run: id });
  /** @param {Arguments<"retrain">["preset"]} preset @param {string} label @param {Attributes} [attributes] */
  const offer = (preset, label, attributes) =>
    preset in seconds &&
    button(`${label}, about ${duration(seconds[preset])}`, () => submit(() => startRetraining(id, preset)), attributes);
  return openDialog(trained ? "Train again" : "Train now", () => [
    h(
      "p",
      checked
        ? `The model learns from the ${count(checked, "image")} that you checked, and sorts the others again.`
        : `The model learns from the labelled images and the pile${trained ? ", as it has done once" : ""}. Answers from you would teach it more.`,
    ),
    h("p.muted", "Your names and checks stay, you can go on working meanwhile, and Undo takes it back."),
    dialogFoot(offer("thorough", "Thoroughly"), offer("same", trained ? "As before" : "Train", { class: "primary" })),
  ]);
}

/** @param {string} run @param {Arguments<"retrain">["preset"]} preset */
export async function startRetraining(run, preset) {
  await call("retrain", { run, preset });
  await refresh();
  if (isActive(state.run?.work.at(-1) ?? null)) await go({ step: "train" });
}

/** @param {Run} run */
export const isRetraining = ({ work }) => work.some((job) => job.kind === "training" && isActive(job));

/** @param {Run} run */
export const retrainButton = (run) =>
  run.own &&
  !run.early &&
  button(run.trained ? "Train again…" : "Train now…", () => askRetrain(run), {
    work: "retrain",
    disabled: isRetraining(run),
    title: "Train the model itself, also on what you have checked",
  });

/** @param {Progress} job */
export function workName({ kind, name, skipped }) {
  if (kind !== "training") return `Adding “${name}”`;
  return skipped.length ? "Going back to the untrained result" : "Training";
}

/** @param {Progress} job */
function workLine(job) {
  const more = link({ step: "train" }, { class: "inline" }, "Details");
  if (job.state === "cancelled") {
    const dismiss = () => call("delete", { run: job.id }).then(refresh);
    const text = h("span", `${workName(job)} was cancelled. `, more);
    return h("p.row.wrap.notice", text, button("Dismiss", dismiss, { work: "job", class: "chip" }));
  }
  if (!isActive(job)) return problem(`${workName(job)} did not finish, and changed nothing. `, more);
  const left = job.seconds_left == null ? "" : `, about ${duration(job.seconds_left)} left`;
  return h("p.notice.retraining", `${workName(job)}${left}. You can go on working. `, more);
}

/** @param {Run} run */
export function earlyLine(run) {
  const left = run.seconds_left == null ? "" : `, about ${duration(run.seconds_left)} left`;
  const rest = isActive(run) ? `The others are still being sorted${left}` : "The run has stopped short of the others";
  return h(
    "p.notice.early",
    `These are the first images only. ${rest}. Your names and answers will count for all of them. `,
    link({ step: "train" }, { class: "inline" }, "Details"),
  );
}

/** For the steps other than Train. @param {Run} run */
export const workLines = (run) => (run.early ? earlyLine(run) : run.work.map(workLine));
