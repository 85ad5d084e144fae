// The steps along the top.
import { link } from "./core/controls.js";
import { h } from "./core/dom.js";
import { state } from "./core/store.js";

const STEP_NAMES = {
  add: "Add images",
  train: "Train",
  review: "Review",
  teach: "Teach",
  check: "Sign off",
  export: "Export",
  runs: "Your runs",
};

/** A later batch trains nothing, and nor does a pile without labels. @param {Step} step */
export const stepName = (step) => (step === "train" && state.run?.trains === false ? "Sort" : STEP_NAMES[step]);

export function navView() {
  const { place, run } = state;
  const finished = run?.state === "done";
  const reachable = {
    add: true,
    train: Boolean(run),
    review: finished,
    teach: finished,
    check: finished,
    export: finished,
    runs: true,
  };
  /** @param {Step} step @param {number} [index] */
  function item(step, index) {
    const label = [index !== undefined && h("span.number", { "aria-hidden": "true" }, `${index + 1}`), stepName(step)];
    if (!reachable[step]) return h("a.step", { key: step, role: "link", "aria-disabled": "true" }, label);
    return link({ step }, { key: step, class: "step", "aria-current": step === place.step && "step" }, label);
  }
  return h(
    "nav",
    { "aria-label": "Steps" },
    h("h1", "cdad"),
    h(".row.steps", /** @type {Step[]} */ (["add", "train", "review", "teach", "check", "export"]).map(item)),
    h("span.clip.muted.run-name", { title: run?.name }, run?.name),
    item("runs"),
  );
}
