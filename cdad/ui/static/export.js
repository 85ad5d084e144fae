// Step 4: downloads, sorting another batch, and the score.
import { say } from "./actions.js";
import { readyParts } from "./add.js";
import { call, download } from "./api.js";
import { button, select } from "./controls.js";
import { h } from "./dom.js";
import { fillZone } from "./draft.js";
import { askAboutMissing } from "./missing.js";
import { scoreView } from "./score.js";
import { state, update } from "./store.js";
import { openRun } from "./sync.js";
import { zoneView } from "./zone.js";

const FORMATS = {
  csv: ["Table (CSV)", "One row for each image, for Excel or pandas."],
  parquet: ["Table with embeddings (Parquet)", "With thumbnails too, for Embedding Atlas or pandas."],
  folders: ["Class folders", "Your original files, in one folder for each category."],
  imagefolder: ["Hugging Face data set", "The imagefolder layout, with metadata.csv."],
  "label-studio": ["Label Studio tasks", "Pre-labelled tasks, with their labelling config."],
  fiftyone: ["FiftyOne data set", "With the labels, their confidence and the map."],
  report: ["Report", "One HTML file with the map and sample images."],
};

const ROWS = {
  all: "All images",
  0.9: "Checked, or at least 90% sure",
  0.99: "Checked, or at least 99% sure",
  checked: "Only those that I checked",
};

/** @param {string} format @param {{ skip?: boolean, images?: string }} [how] */
async function take(format, { skip = false, images } = {}) {
  const { rows, convert } = state.exporting;
  const choices = {
    only_checked: rows === "checked",
    min_confidence: Number(rows) || null,
    convert,
    skip_missing: skip,
  };
  const notes = await download(format, { choices, images });
  if (notes.length) say(notes.join(" "), { error: true });
}

/** @param {string} format */
const takeOrAsk = (format) =>
  take(format).catch((error) => {
    if (error.kind !== "missing") throw error;
    askAboutMissing(error, (how) => take(format, how));
  });

function choicesView() {
  const { rows, convert } = state.exporting;
  /** @param {Partial<State["exporting"]>} changes */
  const change = (changes) => update({ exporting: { rows, convert, ...changes } });
  return h(
    ".row.wrap.choices",
    select("Images to export", ROWS, rows, (chosen) => change({ rows: chosen })),
    h(
      "label.row",
      h("input", {
        type: "checkbox",
        checked: convert,
        onchange: (event) => change({ convert: event.target.checked }),
      }),
      "Convert to plain JPEG and PNG",
    ),
  );
}

/** @param {[string, string[]]} format */
const offer = ([format, [title, hint]]) =>
  h(
    "li.row.run",
    h(".grow", h("strong", title), h("p.muted", hint)),
    button("Download", () => takeOrAsk(format), {
      work: `download ${format}`,
      "data-format": format,
      "aria-label": `Download: ${title}`,
    }),
  );

async function sortBatch() {
  const { run } = state.place;
  await openRun(await call("start_batch", { run, target: await readyParts("batch", "batch") }));
  fillZone("batch", []);
}

/** @param {Bench} bench */
export const exportStep = ({ score }) =>
  h(
    ".stack.export",
    h(
      ".two",
      h("section.panel", h("h2", "Take the result away"), choicesView(), h("ul", Object.entries(FORMATS).map(offer))),
      zoneView(
        "batch",
        "Sort another batch",
        "Uses this run's names and corrections, without training. Images that fit nothing are flagged.",
        h(".row.end", button("Sort this batch", sortBatch, { work: "start", class: "primary" })),
      ),
    ),
    score && scoreView(score),
  );
