// Step 4: downloads, sorting another batch, and the score.
import { say } from "../core/actions.js";
import { readyParts } from "../add/add.js";
import { call, download } from "../core/api.js";
import { button, select } from "../core/controls.js";
import { ask } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { fillZone } from "../add/draft.js";
import { askAboutMissing } from "./missing.js";
import { projectView } from "../project/project.js";
import { scoreView } from "./score.js";
import { state, update } from "../core/store.js";
import { openRun } from "../core/sync.js";
import { zoneView } from "../add/zone.js";

const FORMATS = {
  csv: ["Table (CSV)", "One row for each image, for Excel or pandas."],
  parquet: ["Table with embeddings (Parquet)", "With thumbnails too, for Embedding Atlas or pandas."],
  folders: ["Class folders", "Your original files, in one folder for each category."],
  imagefolder: ["Hugging Face data set", "For publishing: the files lose tags such as their GPS position."],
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

/** The others hold a map, and each batch has a map of its own. */
const OF_A_PROJECT = ["csv", "folders", "imagefolder", "label-studio"];

/** @param {string} format @param {boolean} whole Of every batch. @param {{ skip?: boolean, images?: string }} [how] */
async function take(format, whole, { skip = false, images } = {}) {
  const { rows, convert } = state.exporting;
  const choices = {
    only_checked: rows === "checked",
    min_confidence: Number(rows) || null,
    convert,
    skip_missing: skip,
  };
  const notes = await (whole
    ? download(format, { choices }, "download_project")
    : download(format, { choices, images }));
  if (notes.length) say(notes.join(" "), { error: true });
}

/** @param {string} format @param {boolean} whole */
const takeOrAsk = (format, whole) =>
  take(format, whole).catch((error) => {
    if (error.kind !== "missing") throw error;
    if (!whole) return askAboutMissing(error, (how) => take(format, false, how));
    ask({
      title: "Some originals are missing",
      note: `${error.message} To give their new place, download that batch alone once.`,
      confirm: "Go on without them",
      answer: () => take(format, true, { skip: true }),
    });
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
      "Convert to plain JPEG and PNG, without tags",
    ),
  );
}

/** @param {[string, string[]]} format @param {boolean} several Whether there are other batches. */
const offer = ([format, [title, hint]], several) =>
  h(
    "li.row.wrap.run",
    h(".about", h("strong", title), h("p.muted", hint)),
    several &&
      OF_A_PROJECT.includes(format) &&
      button("All batches", () => takeOrAsk(format, true), {
        work: `download ${format}`,
        class: "primary",
        "data-project-format": format,
        "aria-label": `All batches: ${title}`,
      }),
    button(several ? "This batch" : "Download", () => takeOrAsk(format, false), {
      work: `download ${format}`,
      "data-format": format,
      "aria-label": `${several ? "This batch" : "Download"}: ${title}`,
    }),
  );

async function sortBatch() {
  const { run } = state.place;
  const target = await readyParts("batch", "batch");
  await openRun(await call("start_batch", { run, target, discover: state.discovering }));
  fillZone("batch", []);
}

/** @param {Bench} bench */
export const exportStep = ({ score, project }) =>
  h(
    ".stack.export",
    h(
      ".two",
      h(
        "section.panel",
        h("h2", "Take the result away"),
        choicesView(),
        h(
          "ul",
          Object.entries(FORMATS).map((format) => offer(format, Boolean(project))),
        ),
      ),
      zoneView(
        "batch",
        "Sort another batch",
        "It joins this project, with every category, name and correction up to the newest batch.",
        h(
          ".row.wrap.end",
          h(
            "label.row.about",
            h("input", {
              type: "checkbox",
              checked: state.discovering,
              onchange: (event) => update({ discovering: event.target.checked }),
            }),
            "Group what fits nothing into new categories",
          ),
          button("Sort this batch", sortBatch, { work: "start", class: "primary" }),
        ),
      ),
    ),
    project && projectView(project),
    score && scoreView(score),
  );
