// A drop zone that keeps subfolders, which Gradio's own upload loses.
import { call, sendBlob } from "./api.js";
import { count, fill, h } from "./dom.js";

const BATCH_FILES = 500;
const BATCH_BYTES = 32e6;
const hidden = (name) => name.startsWith(".") || name === "__MACOSX";

async function walk(entry, prefix, found, most) {
  if (hidden(entry.name) || found.length > most) return;
  if (entry.isFile) {
    found.push({ path: prefix + entry.name, file: await new Promise((ok, fail) => entry.file(ok, fail)) });
    return;
  }
  const reader = entry.createReader();
  // Each call gives at most 100 entries.
  for (let page; (page = await new Promise((ok, fail) => reader.readEntries(ok, fail))).length; ) {
    for (const child of page) await walk(child, `${prefix}${entry.name}/`, found, most);
  }
}

async function upload(found, limits, progress) {
  if (!found.length) throw new Error("That folder is empty.");
  if (found.length > limits.files) throw new Error(`That is more than the limit of ${count(limits.files, "file")}.`);
  const bytes = found.reduce((sum, { file }) => sum + file.size, 0);
  if (bytes > limits.total_megabytes * 1e6) throw new Error(`That is more than the limit of ${limits.total_megabytes} MB.`);

  const top = found[0].path.split("/")[0];
  const oneFolder = found.every(({ path }) => path.startsWith(`${top}/`));
  const zipped = found.length === 1 && !oneFolder && /\.zip$/i.test(top);
  const name = oneFolder || found.length === 1 ? top : count(found.length, "file");
  const batches = [];
  for (let next = 0, sent = 0; next < found.length; ) {
    const batch = [];
    for (let size = 0; next < found.length && batch.length < BATCH_FILES && size < BATCH_BYTES; ) {
      size += found[next].file.size;
      batch.push(found[next++]);
    }
    progress(sent / (bytes || 1));
    const blob = new Blob(batch.map(({ file }) => file));
    const files = batch.map(({ path, file }) => [oneFolder ? path.slice(top.length + 1) : path, file.size]);
    batches.push({ upload: await sendBlob(blob), files });
    sent += blob.size;
  }
  return { name, upload: await call("upload", { name, batches, zipped }) };
}

function describe(place, preview) {
  const pictures = (urls) => urls.map((src) => h("img", { src, alt: "" }));
  const classes = preview.classes ? ` in ${count(preview.classes.length, "class", "classes")}` : "";
  return [
    h("p.found", h("strong", place.name), `: ${count(preview.count, "image")}${classes}`),
    preview.warnings.map((warning) => h("p.notice", warning)),
    preview.classes
      ? h(
          ".classes",
          preview.classes.map((item) =>
            h(".class", h(".row", h("span.clip", item.name), h("span.muted", `${item.count}`)), h(".strip", pictures(item.samples))),
          ),
        )
      : h(".samples", pictures(preview.samples)),
  ];
}

/** `onchange` gets { place, preview }, or null while there is nothing usable. */
export function dropZone({ id, title, hint, labelled, site, onchange }) {
  const body = h(".zone-body", { "aria-live": "polite" }, h("p.prompt", "Drop a folder or a ZIP here"));
  let latest = 0;

  async function accept(getPlace) {
    const turn = ++latest;
    const bar = h("progress");
    onchange(null);
    fill(body, h("p.prompt", "Reading the images…"), bar);
    try {
      const place = await getPlace((share) => share && (bar.value = share));
      const preview = await call("preview", { place, labelled });
      if (turn !== latest) return;
      fill(body, describe(place, preview));
      onchange({ place, preview });
    } catch (error) {
      if (turn === latest) fill(body, h("p.notice.error", { role: "alert" }, error.message));
    }
  }

  function picker(label, attributes) {
    const onchange = () => {
      const found = [...input.files]
        .map((file) => ({ path: file.webkitRelativePath || file.name, file }))
        .filter(({ path }) => !path.split("/").slice(1).some(hidden));
      input.value = "";
      accept((progress) => upload(found, site.limits, progress));
    };
    const input = h("input", { type: "file", hidden: true, onchange, ...attributes });
    return [h("button", { onclick: () => input.click() }, label), input];
  }

  function ondrop(event) {
    event.preventDefault();
    zone.classList.remove("over");
    // The entries can be taken only during the event.
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    if (!entries.length) return;
    accept(async (progress) => {
      const found = [];
      for (const entry of entries) await walk(entry, "", found, site.limits.files);
      return upload(found, site.limits, progress);
    });
  }

  const typed = ({ target: { value } }) => value.trim() && accept(async () => ({ name: value, path: value }));
  const zone = h(
    "section.zone",
    {
      id,
      ondrop,
      ondragover: (event) => (event.preventDefault(), zone.classList.add("over")),
      ondragleave: () => zone.classList.remove("over"),
    },
    h("h2", title),
    h("p.muted", hint),
    body,
    h(
      ".row",
      picker("Choose a folder", { webkitdirectory: true }),
      picker("Choose a ZIP", { accept: ".zip" }),
      !site.public &&
        h("input.grow", { type: "text", placeholder: "or type a path, then Enter", "aria-label": `Path of: ${title}`, onchange: typed }),
    ),
  );
  return zone;
}
