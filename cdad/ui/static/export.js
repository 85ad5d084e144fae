// Step 4: downloads, sorting another batch, and scores.
import { call, download } from "./api.js";
import { action, count, fill, h } from "./dom.js";
import { dropZone } from "./dropzone.js";

const FORMATS = {
  csv: ["Table (CSV)", "One row for each image, for Excel or pandas."],
  folders: ["Class folders", "Your original files, in one folder for each category."],
  imagefolder: ["Hugging Face data set", "The imagefolder layout, with metadata.csv."],
  "label-studio": ["Label Studio tasks", "Pre-labelled tasks, with their labelling config."],
  report: ["Report", "One HTML file with the map and sample images."],
};
const SCORES = {
  all: ["All", "grouped correctly"],
  old: ["Old", "of known classes"],
  new: ["New", "of new classes"],
  named: ["Named", "with the right name too"],
};

function confusionTable(confusion) {
  const rows = Object.entries(confusion);
  const favourite = (counts) => Object.keys(counts).reduce((a, b) => (counts[b] > counts[a] ? b : a));
  // Each class's commonest category comes in the class's own order, which makes a diagonal.
  const columns = [...new Set([...rows.map(([, counts]) => favourite(counts)), ...rows.flatMap(([, counts]) => Object.keys(counts))])];
  function line([truth, counts]) {
    const total = Object.values(counts).reduce((a, b) => a + b);
    const cell = (name) =>
      Object.hasOwn(counts, name)
        ? h("td", { style: `background:rgba(99,102,241,${0.12 + (0.6 * counts[name]) / total})`, title: `${truth} → ${name}` }, `${counts[name]}`)
        : h("td");
    return h("tr", h("th", truth), columns.map(cell));
  }
  return h(".scroll", h("table.confusion", h("tr", h("th"), columns.map((name) => h("th.upright", name))), rows.map(line)));
}

function scorePanel(run) {
  const body = h("");
  async function score() {
    const result = await call("score", { run });
    const tile = ([key, [name, meaning]]) =>
      h(".score", h("strong", result[key] == null ? "–" : `${result[key].toFixed(1)}%`), h("", name), h(".muted.small", meaning));
    const note = `${count(result.images, "image")}, with your corrections. Rows are subfolders, and columns are categories.`;
    fill(body, h(".row", Object.entries(SCORES).map(tile)), h("p.muted", note), confusionTable(result.confusion));
  }
  fill(body, h("button", { onclick: action(score) }, "Score this run"));
  return h("section.panel", h("h2", "Score"), h("p.muted", "Your images came in subfolders. If those are their true classes, the result can be checked against them."), body);
}

export function exportStep(run, site, open) {
  let batch = null;
  const apply = h("button.primary", { disabled: true, onclick: action(async () => open(await call("start_apply", { run, target: batch.place }))) }, "Sort this batch");
  const zone = dropZone({
    id: "zone-batch",
    title: "Sort another batch",
    hint: "Uses this run's names and corrections, without training. Images that fit nothing are flagged.",
    labelled: false,
    site,
    onchange: (value) => ((batch = value), (apply.disabled = !value)),
  });
  zone.append(h(".row.end", apply));
  const offer = ([format, [title, hint]]) =>
    h(".row.run", h(".grow", h("strong", title), h("p.muted", hint)), h("button", { "data-format": format, onclick: action(() => download(run, format)) }, "Download"));
  const element = h(".export", h(".two", h("section.panel", h("h2", "Take the result away"), Object.entries(FORMATS).map(offer)), zone));
  action(async () => (await call("notes", { run })).scorable && element.append(scorePanel(run)))();
  return element;
}
