// A drop zone. Its height is fixed, so that reading a path does not move the button under the pointer.
import { button, problem } from "./controls.js";
import { find, h } from "./dom.js";
import { addFiles, answer, readPath, removePart, typePath } from "./draft.js";
import { state, update } from "./store.js";
import { chosenFiles, droppedFiles, FILE_ENDINGS } from "./upload.js";
import { count, number } from "./words.js";

/** @param {string[]} urls */
const pictures = (urls) => urls.map((src) => h("img", { src, alt: "" }));

/** @param {Side} side @param {Preview} preview @param {NonNullable<Preview["question"]>} question */
function questionView(side, { lacks }, { part, setting, options }) {
  const { answers } = state.draft.parts[side][part];
  const choose = (/** @type {string} */ value) => answer(side, part, { ...answers, [setting]: value });
  return h(
    ".notice.question",
    h("p", lacks),
    h(
      ".row.wrap",
      Object.entries(options).map(([value, words]) => button(words, () => choose(value))),
    ),
  );
}

/** @param {Side} side */
const answersView = (side) =>
  state.draft.parts[side].map(
    ({ answers = {} }, index) =>
      Object.keys(answers).length > 0 &&
      button(`Change my answer (${Object.values(answers).join(", ")})`, () => answer(side, index, {})),
  );

/** @param {Side} side @param {Preview} preview */
function previewView(side, preview) {
  const { count: images, unchecked, lacks, rest, unused, notes, warnings, classes, samples, question } = preview;
  if (question) return questionView(side, preview, question);
  if (!images) return h("p.notice.lacks", lacks);
  const sortsItself = rest > 0 && !state.draft.parts.target.length;
  const inClasses = classes ? ` in ${count(classes.length, "class", "classes")}` : "";
  return [
    h(
      "p.found",
      h("strong", `${unchecked ? "Up to " : ""}${count(images, "image")}${inClasses}`),
      unchecked > 0 && h("span.muted", ` · ${count(unchecked, "file")} still to check, which need not hold you up`),
    ),
    lacks && h("p.notice.lacks", lacks),
    notes.map((note) => h("p.muted.small.understood", note)),
    sortsItself &&
      h("p.rest", `${count(rest, "image")} without a label will be sorted, unless you add others to sort.`),
    !sortsItself && unused && h("p.notice", unused),
    warnings.map((warning) => h("p.notice", warning)),
    classes
      ? h(
          ".classes",
          classes.map(({ name, count: size, samples: urls }) =>
            h(
              "",
              h(".row", h("span.name", name), h("span.muted", number(size))),
              urls.length > 0 && h(".strip", pictures(urls)),
            ),
          ),
        )
      : h(".samples", pictures(samples ?? [])),
  ];
}

/** @param {Side} side @param {string} label @param {"webkitdirectory" | "multiple"} kind */
function picker(side, label, kind) {
  /** @param {{ target: HTMLInputElement & { files: FileList } }} event */
  function onchange({ target }) {
    addFiles(side, chosenFiles(target.files));
    target.value = "";
  }
  return [
    button(label, () => find(`#zone-${side} input[${kind}]`)?.click()),
    h("input", {
      key: kind,
      type: "file",
      hidden: true,
      [kind]: true,
      accept: kind === "multiple" && FILE_ENDINGS,
      onchange,
    }),
  ];
}

/** @param {Side} side @param {string} title */
function pathField(side, title) {
  const used = () => state.draft.typed[side].trim() || state.draft.parts[side].some((part) => part.path);
  return h("input.path", {
    type: "text",
    placeholder: "or type a path",
    "aria-label": `Path of: ${title}`,
    spellcheck: "false",
    value: state.draft.typed[side],
    oninput: (event) => typePath(side, event.target.value),
    onkeydown: (event) => void (event.key === "Enter" && used() && readPath(side)),
    onblur: () => void (used() && readPath(side)),
  });
}

/** @param {Side} side @param {string} title @param {string} hint @param {Child} [foot] */
export function zoneView(side, title, hint, foot) {
  const zone = state.zones[side];
  const parts = state.draft.parts[side];
  /** @param {DragEvent} event */
  function drag(event) {
    event.preventDefault();
    zone.over = event.type === "dragover";
    if (event.type === "drop" && event.dataTransfer) addFiles(side, droppedFiles(event.dataTransfer));
    update();
  }
  const chips = parts.map((part) =>
    h(
      "span.part",
      { key: part.upload ?? part.name },
      h("span.name", part.name),
      button("×", () => removePart(side, part), { "aria-label": `Remove ${part.name}` }),
    ),
  );
  const waiting = zone.progress !== null || (parts.length > 0 && !zone.preview);
  return h(
    "section.zone",
    {
      id: `zone-${side}`,
      class: zone.over && "over",
      "aria-busy": waiting && "true",
      ondrop: drag,
      ondragover: drag,
      ondragleave: drag,
    },
    h("h2", title),
    h("p.muted", hint),
    h(
      ".zone-body",
      { tabindex: 0, role: "group", "aria-label": `Added to: ${title}` },
      zone.errors.map((text) => problem(text)),
      parts.length > 0 &&
        h(".row.wrap.parts", chips, answersView(side), h("span.muted.small", "Drop more to add to it.")),
      zone.preview
        ? previewView(side, zone.preview)
        : h("p.prompt", waiting ? "Reading the images…" : "Drop folders or archives here"),
    ),
    h("progress", {
      key: Boolean(zone.progress),
      "aria-label": "Reading the images",
      class: !waiting && "idle",
      value: zone.progress || null,
    }),
    h(
      ".row.wrap",
      picker(side, "Choose a folder", "webkitdirectory"),
      picker(side, "Choose a file", "multiple"),
      !state.site.public && pathField(side, title),
    ),
    foot,
  );
}
