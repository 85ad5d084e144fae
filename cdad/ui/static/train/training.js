// What training did, and training again on what the person has checked.
import { call } from "../core/api.js";
import { button, link, problem } from "../core/controls.js";
import { dialogFoot, openDialog, submit } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { state } from "../core/store.js";
import { go, isActive, refresh } from "../core/sync.js";
import { count, duration, number, percent } from "../core/words.js";

const HELD_OUT = "held_out";

/** @param {number[]} values @param {number} size @param {number} low @param {number} high */
const scaled = (values, size, low, high) => values.map((value) => (size * (value - low)) / (high - low || 1));

/** @param {[string, [number, number][]]} named */
function curve([name, points]) {
  const [steps, values] = [0, 1].map((column) => points.map((point) => point[column]));
  const accuracy = name === HELD_OUT;
  const heights = scaled(values, 56, Math.min(0, ...values), accuracy ? 1 : Math.max(...values));
  const line = scaled(steps, 196, steps[0], Math.max(...steps)).map((x, index) => `${x + 2},${58 - heights[index]}`);
  const last = values[values.length - 1];
  return h(
    "figure.curve",
    { key: name, class: accuracy && "accuracy" },
    h(
      "figcaption.row",
      h("span.grow", accuracy ? "Held-out labelled images recognised" : `${name.replaceAll("_", " ")} loss`),
      h("span.muted", accuracy ? `${percent(values[0])} → ${percent(last)}` : last.toFixed(3)),
    ),
    h("svg", { viewBox: "0 0 200 60", "aria-hidden": "true" }, h("polyline", { points: [line[0], ...line].join(" ") })),
    accuracy && h(".row.muted", h("span.grow", `step ${steps[0]}`), `step ${number(Math.max(...steps))}`),
  );
}

/** The accuracy first, since it is the one that a person can judge. @param {Curves} curves */
export const curvesView = (curves) =>
  h(
    ".curves",
    Object.entries(curves)
      .sort(([a], [b]) => Number(b === HELD_OUT) - Number(a === HELD_OUT))
      .map(curve),
  );

/** @param {Run} run */
export const accountView = ({ account, losses }) =>
  account.length > 0 && [h("h3", "What training did"), h("p.account", account.join(" ")), curvesView(losses)];

/** @param {Run} run */
export async function askRetrain({ id }) {
  const { checked, seconds } = await call("retraining_offer", { run: id });
  /** @param {Arguments<"retrain">["preset"]} preset @param {string} label @param {Attributes} [attributes] */
  const offer = (preset, label, attributes) =>
    preset in seconds &&
    button(`${label}, about ${duration(seconds[preset])}`, () => submit(() => start(id, preset)), attributes);
  return openDialog("Train again", () => [
    h(
      "p",
      checked
        ? `The model learns from the ${count(checked, "image")} that you checked, and sorts the others again.`
        : "You have checked no image yet, so there is nothing new to learn from. Answer some questions first.",
    ),
    h("p.muted", "Your names and checks stay, you can go on working meanwhile, and Undo takes it back."),
    dialogFoot(offer("same", "As before"), offer("thorough", "Thoroughly", { class: "primary" })),
  ]);
}

/** @param {string} run @param {Arguments<"retrain">["preset"]} preset */
async function start(run, preset) {
  await call("retrain", { run, preset });
  await refresh();
  if (isActive(state.run?.work.at(-1) ?? null)) await go({ step: "train" });
}

/** @param {Run} run */
export const retrainButton = (run) =>
  run.own &&
  button("Train again…", () => askRetrain(run), {
    work: "retrain",
    disabled: run.work.some((job) => job.kind === "training" && isActive(job)),
    title: "Train the model itself on what you have checked",
  });

/** @param {Progress} job */
export const workName = ({ kind, name }) => (kind === "training" ? "Training again" : `Adding “${name}”`);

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

/** For the steps other than Train. @param {Run} run */
export const workLines = ({ work }) => work.map(workLine);
