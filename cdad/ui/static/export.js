// Step 4: downloads, sorting another batch, and the score.
import { readyParts } from "./add.js";
import { call, download } from "./api.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { fillZone } from "./draft.js";
import { scoreView } from "./score.js";
import { state } from "./store.js";
import { openRun } from "./sync.js";
import { zoneView } from "./zone.js";

const FORMATS = {
  csv: ["Table (CSV)", "One row for each image, for Excel or pandas."],
  folders: ["Class folders", "Your original files, in one folder for each category."],
  imagefolder: ["Hugging Face data set", "The imagefolder layout, with metadata.csv."],
  "label-studio": ["Label Studio tasks", "Pre-labelled tasks, with their labelling config."],
  report: ["Report", "One HTML file with the map and sample images."],
};

/** @param {[string, string[]]} format */
const offer = ([format, [title, hint]]) =>
  h(
    "li.row.run",
    h(".grow", h("strong", title), h("p.muted", hint)),
    button("Download", () => download(format), {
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
      h("section.panel", h("h2", "Take the result away"), h("ul", Object.entries(FORMATS).map(offer))),
      zoneView(
        "batch",
        "Sort another batch",
        "Uses this run's names and corrections, without training. Images that fit nothing are flagged.",
        h(".row.end", button("Sort this batch", sortBatch, { work: "start", class: "primary" })),
      ),
    ),
    score && scoreView(score),
  );
