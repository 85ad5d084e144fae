// The project as a whole: its batches, its labelled images, and who may review it.
import { readyParts } from "../add/add.js";
import { fillZone } from "../add/draft.js";
import { zoneView } from "../add/zone.js";
import { call } from "../core/api.js";
import { button, link } from "../core/controls.js";
import { ask } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { state, update } from "../core/store.js";
import { go } from "../core/sync.js";
import { count, joined, when } from "../core/words.js";
import { edit } from "../edit/edits.js";
import { workLines } from "../train/training.js";
import { labelledView } from "./labelled.js";
import { sharingView } from "./sharing.js";

/** @param {"batch" | "labelled"} zone */
async function add(zone) {
  const { run } = state.place;
  const { name, discover } = state.adding;
  const places = await readyParts(zone, zone === "batch" ? "batch" : "labelled images");
  const side = zone === "batch" ? "target" : "source";
  await call("start_batch", { run, side, places, name: zone === "batch" ? name : "", discover });
  if (zone === "batch") update({ adding: { name: "", discover } });
  fillZone(zone, []);
  await go({ step: "train" });
}

function batchZone() {
  const { name, discover } = state.adding;
  /** @param {Partial<State["adding"]>} changes */
  const change = (changes) => update({ adding: { name, discover, ...changes } });
  return zoneView(
    "batch",
    "Sort another batch",
    "It joins this project, and is sorted by every name and correction so far.",
    h(
      ".row.wrap.end",
      h(
        "label.row.about",
        h("input", {
          type: "checkbox",
          checked: discover,
          onchange: (event) => change({ discover: event.target.checked }),
        }),
        "Group what fits nothing into new categories",
      ),
      h("input.grow.batch-name", {
        type: "text",
        placeholder: "Name, if not its folder's",
        "aria-label": "Name of the batch",
        maxlength: 100,
        value: name,
        oninput: (event) => change({ name: event.target.value }),
      }),
      button("Sort this batch", () => add("batch"), { work: "start", class: "primary" }),
    ),
  );
}

const labelledZone = () =>
  zoneView(
    "labelled",
    "Add labelled images",
    "More of a known class, or a further class. All that was taught stays.",
    h(
      ".row.end",
      button("Add these labels", () => add("labelled"), { work: "start" }),
    ),
  );

/** @param {Batch} batch */
const askRemove = ({ name, count: images }) =>
  ask({
    title: `Remove “${name}”?`,
    note: `Its ${count(images, "image")} leave the project, with all that was said about them. This cannot be undone, and you can then no longer undo your earlier edits. Your own files are not touched.`,
    confirm: "Remove",
    answer: () => edit("remove_batch", { name }),
  });

/** @param {Run} run @param {Batch[]} batches */
function batchesView({ own }, batches) {
  const piles = batches.filter(({ role }) => role === "target").length;
  const images = state.bench?.overview.count ?? 0;
  /** @param {Batch} batch */
  const row = (batch) =>
    h(
      "li.row.wrap.run",
      { key: batch.name },
      h(
        ".about",
        h("strong", batch.name),
        h(
          "p.muted",
          joined([count(batch.count, batch.role === "source" ? "labelled image" : "image"), when(batch.created)]),
        ),
      ),
      own &&
        (batch.role === "source" || piles > 1) &&
        button("Remove", () => askRemove(batch), { "aria-label": `Remove ${batch.name}` }),
    );
  return h(
    "section.panel.batches.project",
    h(
      ".row.wrap",
      h("h2.grow", `${count(images, "image")} in ${count(piles, "batch", "batches")}`),
      piles > 1 && link({ step: "counts", by: "batch" }, { class: "inline" }, "Compare their counts"),
    ),
    h("ul", batches.map(row)),
  );
}

/** @param {Run} run @param {Bench} bench @param {Batch[]} batches */
export const projectStep = (run, bench, batches) =>
  h(
    ".stack",
    workLines(run),
    run.own && h(".two", batchZone(), labelledZone()),
    h(".two", batchesView(run, batches), sharingView(run)),
    labelledView(run, bench),
  );
