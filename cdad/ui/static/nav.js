// The steps along the top.
import { link } from "./core/controls.js";
import { h } from "./core/dom.js";
import { state } from "./core/store.js";
import { hasImages } from "./core/sync.js";

const STEP_NAMES = {
  add: "Add images",
  train: "Train",
  review: "Review",
  clean: "Clean",
  teach: "Teach",
  check: "Sign off",
  counts: "Counts",
  export: "Export",
  try: "Try an image",
  project: "Project",
  history: "History",
  runs: "Your runs",
};

/** A later batch trains nothing, and nor does a pile without labels. @param {Step} step */
export function stepName(step) {
  const [work] = state.run?.work ?? [];
  const trains = work ? work.kind === "training" : state.run?.trains !== false;
  return step === "train" && !trains ? "Sort" : STEP_NAMES[step];
}

export function navView() {
  const { place, run } = state;
  const finished = run?.state === "done";
  const reachable = {
    add: !state.site.guest,
    train: Boolean(run),
    review: hasImages(run, "review"),
    clean: hasImages(run, "clean"),
    counts: finished,
    teach: hasImages(run, "teach"),
    check: finished,
    export: run?.exports,
    try: finished,
    project: finished,
    history: finished,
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
    h(
      ".row.steps",
      /** @type {Step[]} */ (["add", "train", "review", "clean", "teach", "check", "counts", "export"]).map(item),
    ),
    h("span.clip.muted.run-name", { title: run?.name }, run?.name),
    h(".row.others", finished && [item("try"), item("project"), item("history")], item("runs")),
  );
}
