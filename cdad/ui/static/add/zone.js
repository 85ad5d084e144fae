// A drop zone. Its height is fixed, so that reading a path does not move the button under the pointer.

import { namesake } from "../core/categories.js";
import { button, problem } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state, update } from "../core/store.js";
import { count, number } from "../core/words.js";
import { addFiles, addPath, missing, setAwaited, typePath } from "./arrivals.js";
import { addCandidates, answer, answerForAll, isFurther, keyOf, removePart, sharedPile } from "./draft.js";
import { filePicker } from "./file-picker.js";
import { droppedFiles } from "./upload.js";

/** The answers that hold for a whole zone, and how each is taken back. */
const FOR_ALL = {
  class_depth: "Join the subfolders again",
  frames: "Take the usual frames",
  boxes: "Use the boxes again",
};

/** @param {string[]} urls */
const pictures = (urls) => urls.map((src) => h("img", { src, alt: "" }));

/** @param {Side} side @param {Preview} preview @param {NonNullable<Preview["question"]>} question */
function questionView(side, { lacks }, { part, setting, options }) {
  const asked = state.draft.parts[side][part];
  const choose = (/** @type {string} */ value) => answer(side, asked, { ...asked.answers, [setting]: value });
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
function answersView(side) {
  const parts = state.draft.parts[side];
  const changes = parts.map((part) => {
    const all = Object.entries(part.answers ?? {});
    const given = all.flatMap(([setting, value]) => (setting in FOR_ALL ? [] : value)).join(", ");
    const kept = Object.fromEntries(all.filter(([setting]) => setting in FOR_ALL));
    return given && button(`Change my answer (${given})`, () => answer(side, part, kept));
  });
  const undoings = Object.entries(FOR_ALL).map(
    ([setting, words]) =>
      parts.some((part) => part.answers?.[setting]) && button(words, () => answerForAll(side, setting)),
  );
  const lists = state.zones[side].preview?.perhapsNames?.map(({ part: index, lines }) => {
    const list = parts[index];
    const move = () => removePart(side, list).then(() => addCandidates(lines, list.name));
    return list && !isFurther(side) && button(`Use ${list.name} as candidate names`, move);
  });
  return [changes, lists, undoings];
}

/** The zone may have been scrolled past the place where problems appear. @param {Side} side */
function problemsView(side) {
  const { errors, dismissed, refusal } = state.zones[side];
  const problems = [
    ...[...new Set([...errors.slice(dismissed), refusal ?? ""])].filter(Boolean).map((text) => problem(text)),
    ...missing(side).map(({ name, why }) =>
      problem(
        why,
        " ",
        button("Go on without it", () => setAwaited(side, name)),
      ),
    ),
  ];
  const mounted = (/** @type {HTMLElement} */ shown) => shown.parentElement?.scrollTo(0, 0);
  return problems.length > 0 && h(".problems", { key: problems.length, mounted }, problems);
}

/** Other ways to read the same files. @param {Side} side @param {Preview} preview */
function offersView(side, { deeper, stacks, videos, boxed }) {
  const isSplit = state.draft.parts[side].some((part) => part.answers?.frames);
  const units = [videos && "frame", stacks && "page"];
  const offers = [
    deeper && ["Use the subfolders", "class_depth", `${deeper}`],
    (videos || stacks) && !isSplit && [`Use every ${units.filter(Boolean).join(" and ")}`, "frames", "all"],
    stacks && !isSplit && ["Use the pages that differ", "frames", "changes"],
    boxed && ["Take the images whole", "boxes", "none"],
  ].filter((offer) => Array.isArray(offer));
  const buttons = offers.map(([words, setting, value]) => button(words, () => answerForAll(side, setting, value)));
  return buttons.length > 0 && h(".row.wrap", buttons);
}

/** What a class of further labelled images becomes in the project. @param {string} name */
function joiningView(name) {
  const card = namesake(name);
  return h("p.small.name.joining", { class: card && "muted" }, card ? `Joins ${card.name}` : "A new class");
}

/** @param {Side} side @param {Preview} preview */
function previewView(side, preview) {
  const {
    count: images,
    unchecked,
    lacks,
    rest,
    unused,
    notes,
    warnings,
    classes,
    samples,
    question,
    atMost,
  } = preview;
  if (question) return questionView(side, preview, question);
  if (!images) return h("p.notice.lacks", lacks);
  const alone = !isFurther(side) && !state.draft.parts.target.length;
  const inClasses = classes ? ` in ${count(classes.length, "class", "classes")}` : "";
  return [
    h(
      "p.found",
      h("strong", `${unchecked || atMost ? "Up to " : ""}${count(images, "image")}${inClasses}`),
      unchecked > 0 && h("span.muted", ` · ${count(unchecked, "file")} still to check, which need not hold you up`),
    ),
    lacks && h("p.notice.lacks", lacks),
    notes.map((note) => h("p.muted.small.understood", note)),
    offersView(side, preview),
    rest > 0 &&
      alone &&
      h("p.rest", `${count(rest, "image")} without a label will be sorted, unless you add others to sort.`),
    !alone && !sharedPile() && unused && h("p.notice", unused),
    warnings.map((warning) => h("p.notice", warning)),
    classes
      ? h(
          ".classes",
          classes.map(({ name, count: size, samples: urls }) =>
            h(
              "",
              h(".row", h("span.name", name), h("span.muted", number(size))),
              side === "labelled" && joiningView(name),
              urls.length > 0 && h(".strip", pictures(urls)),
            ),
          ),
        )
      : h(".samples", pictures(samples ?? [])),
  ];
}

/** @param {Side} side @param {string} title */
function pathField(side, title) {
  return h("input.path", {
    type: "text",
    placeholder: "or type a path",
    "aria-label": `Path of: ${title}`,
    spellcheck: "false",
    value: state.draft.typed[side],
    oninput: (event) => typePath(side, event.target.value),
    onkeydown: (event) => void (event.key === "Enter" && addPath(side)),
    // Leaving the window, to look the rest of the path up, also blurs the field.
    onblur: (event) => void (document.activeElement !== event.target && addPath(side)),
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
      { key: keyOf(part) },
      h("span.name", part.name),
      button("×", () => removePart(side, part), { "aria-label": `Remove ${part.name}` }),
    ),
  );
  const arriving = zone.arriving.map((name) => h("span.part.arriving", h("span.name", `Adding ${name}…`)));
  const preview = (side === "target" && sharedPile()) || zone.preview;
  const waiting = zone.pending > 0 || (parts.length > 0 && !preview && !zone.refusal);
  const prompt = waiting ? "Reading the images…" : "Drop folders, archives or images here";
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
      problemsView(side),
      parts.length + arriving.length > 0 &&
        h(".row.wrap.parts", chips, arriving, answersView(side), h("span.muted.small", "Drop more to add to it.")),
      preview ? previewView(side, preview) : !zone.refusal && h("p.prompt", prompt),
    ),
    h("progress", {
      key: Boolean(zone.progress),
      "aria-label": "Reading the images",
      class: !waiting && "idle",
      value: zone.progress || null,
    }),
    h(
      ".row.wrap",
      filePicker("Choose a folder", "webkitdirectory", (files) => addFiles(side, files)),
      filePicker("Choose files", "multiple", (files) => addFiles(side, files)),
      !state.site.public && pathField(side, title),
    ),
    foot,
  );
}
