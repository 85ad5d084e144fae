// The last step: downloads, and the score.
import { say } from "../core/actions.js";
import { download } from "../core/api.js";
import { batchOptions, levelSelect } from "../core/categories.js";
import { button, link, select } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state, update } from "../core/store.js";
import { askAboutMissing } from "./missing.js";
import { scoreView } from "./score.js";

const FORMATS = {
  csv: ["Table (CSV)", "One row for each image, for Excel or pandas."],
  parquet: ["Table with embeddings (Parquet)", "With thumbnails too, for Embedding Atlas or pandas."],
  folders: ["Class folders", "Your original files, in one folder for each category."],
  imagefolder: ["Hugging Face data set", "For publishing: the files lose tags such as their GPS position."],
  "label-studio": ["Label Studio tasks", "Pre-labelled tasks, with their labelling config."],
  fiftyone: ["FiftyOne data set", "With the labels, their confidence and the map."],
  coco: ["COCO detection set", "Whole pictures, with a box and a class for each item."],
  yolo: ["YOLO detection set", "The same, for training with Ultralytics."],
  report: ["Report", "One HTML file with the counts, the findings, the map and sample images."],
};

const MODELS = {
  onnx: ["The whole model (ONNX)", "It answers as cdad does. Some 400 MB, written in about a minute."],
  "onnx-small": [
    "A small model (ONNX)",
    "Several times smaller and faster, and less accurate: its card says how much. It takes a minute or more.",
  ],
};

const ROWS = {
  all: "All images",
  0.9: "Checked, or at least 90% sure",
  0.99: "Checked, or at least 99% sure",
  checked: "Only those that were checked",
};

const SPLITS = {
  "": "No split",
  "80,10,10": "Split 80/10/10: train, validation, test",
  "70,15,15": "Split 70/15/15: train, validation, test",
  "80,20": "Split 80/20: train, validation",
};

/** A detector learns nothing from whole pictures. @param {Overview} overview */
const fittingFormats = ({ columns }) =>
  Object.entries(FORMATS).filter(
    ([format]) => !["coco", "yolo"].includes(format) || columns.some(({ name }) => name === "box_width"),
  );

/** Of another run, or one that was removed, it is none. */
const chosenBatch = () =>
  state.bench?.overview.batches.find(({ name }) => name === state.exporting.batch)?.name ?? null;

/** @param {string} format @param {{ skip?: boolean, images?: string }} [how] */
async function take(format, { skip = false, images } = {}) {
  const { rows, convert, split, withSource } = state.exporting;
  const forTraining = format !== "report";
  const choices = {
    only_checked: rows === "checked",
    min_confidence: Number(rows) || null,
    convert,
    skip_missing: skip,
    batch: chosenBatch(),
    level: state.exporting.level,
    split: forTraining && split ? split.split(",").map(Number) : null,
    with_source: forTraining && withSource && Boolean(state.bench?.overview.labelled),
  };
  const notes = await download(format, { choices, images });
  if (notes.length) say(notes.join(" "), { error: true });
}

/** @param {string} format */
const takeOrAsk = (format) =>
  take(format).catch((error) => {
    if (error.kind !== "missing") throw error;
    return askAboutMissing(error, (how) => take(format, how));
  });

/** @param {Overview} overview */
function choicesView(overview) {
  const [{ rows, split }, batch] = [state.exporting, chosenBatch()];
  /** @param {Partial<State["exporting"]>} changes */
  const change = (changes) => update({ exporting: { ...state.exporting, ...changes } });
  /** @param {"convert" | "withSource"} name @param {string} label */
  const tick = (name, label) =>
    h(
      "label.row",
      h("input", {
        type: "checkbox",
        checked: state.exporting[name],
        onchange: (event) => change({ [name]: event.target.checked }),
      }),
      label,
    );
  return h(
    ".row.wrap.choices",
    overview.batches.length > 1 &&
      select("Batch", batchOptions(overview), batch ? `/${batch}` : "", (chosen) => change({ batch: chosen.slice(1) })),
    levelSelect(overview, state.exporting.level, (level) => change({ level })),
    select("Images to export", ROWS, rows, (chosen) => change({ rows: chosen })),
    select("Split", SPLITS, split, (chosen) => change({ split: chosen })),
    overview.labelled && tick("withSource", "With the labelled images"),
    tick("convert", "Convert to plain JPEG and PNG, without tags"),
  );
}

/** @param {[string, string[]]} format */
const offer = ([format, [title, hint]]) =>
  h(
    "li.row.wrap.run",
    h(".about", h("strong", title), h("p.muted", hint)),
    button(
      format in MODELS && state.working.has(`download ${format}`) ? "Writing it…" : "Download",
      () => takeOrAsk(format),
      {
        work: `download ${format}`,
        "data-format": format,
        "aria-label": `Download: ${title}`,
      },
    ),
  );

/** @param {Bench} bench */
export const exportStep = (bench) =>
  h(
    ".narrow.export",
    h(
      "section.panel",
      h("h2", "Take the result away"),
      choicesView(bench.overview),
      h("ul", fittingFormats(bench.overview).map(offer)),
    ),
    h(
      "section.panel",
      h("h2", "Take the model away"),
      h("p.muted", "With all that it was taught, its model card and an example. It needs only onnxruntime."),
      h("ul", Object.entries(MODELS).map(offer)),
    ),
    state.run?.own &&
      h(
        "p",
        "More images? ",
        link({ step: "project" }, { class: "inline" }, "Sort another batch"),
        " into this project.",
      ),
    scoreView(bench),
  );
