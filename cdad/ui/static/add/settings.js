// The settings on Add images. The server checks them as they are typed, and again before the queue.
import { once } from "../core/actions.js";
import { call } from "../core/api.js";
import { button } from "../core/controls.js";
import { dialogFoot, openDialog, submit } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { state } from "../core/store.js";
import { duration } from "../core/words.js";
import { addCandidates, changeSettings, discard } from "./draft.js";
import { filePicker } from "./file-picker.js";
import { checkLimits, chosenFiles, upload } from "./upload.js";

const PRESETS = { default: "Default", thorough: "Thorough", quick: "Quick look" };
const RESEARCH = { dino: "On the paper's backbone", paper: "As in the paper" };
const TRAINING = { auto: "Decide for me", yes: "Train", no: "Don't train" };
const BACKBONES = {
  "": "Choose for me",
  "siglip-base": "SigLIP-B: suggests names",
  "dinov2-base": "DINOv2-B: for tiny images",
  "dinov2-small": "DINOv2-S: fastest",
  "dino-base": "DINO ViT-B/16: the paper's",
};
const FOLDED = /** @type {const} */ (["words", "extra", "seed", "backbone"]);

/** @param {keyof Settings} name @param {string} label @param {string} hint @param {string} tag @param {Attributes} [attributes] @param {Child} [children] */
export function field(name, label, hint, tag, attributes, children) {
  const id = `${attributes?.id ?? `setting-${name}`}`;
  const bad = state.badSetting?.field === name && id === `setting-${name}` && state.badSetting.message;
  const control = {
    id,
    value: state.draft.settings[name],
    "aria-describedby": `${id}-hint`,
    "aria-invalid": bad && "true",
    oninput: (/** @type {any} */ event) => changeSettings({ [name]: event.target.value }),
  };
  return h(
    ".field",
    h("label", { for: id }, label),
    h(tag, { ...control, ...attributes }, children),
    h("p.small", { id: `${id}-hint`, class: bad ? "bad" : "muted", "aria-live": "polite" }, bad || hint),
  );
}

/** @param {Record<string, string>} options */
const choices = (options) => Object.entries(options).map(([key, text]) => h("option", { key, value: key }, text));

/** @param {import("./upload.js").Found} file @param {Part["answers"]} answers @returns {Promise<void>} */
async function readNames(file, answers = {}) {
  checkLimits([file]);
  const place = { ...(await upload([file])), answers };
  const reply = await call("candidate_names", { place }).finally(() => discard([place]));
  if (Array.isArray(reply)) return addCandidates(reply, place.name);
  const { question, setting, options } = reply;
  if (state.dialog) throw new Error(question);
  const choices = Object.entries(options).map(([value, words]) =>
    button(words, () => submit(() => readNames(file, { [setting]: value }))),
  );
  return openDialog("Candidate names", () => h(".question", h("p", question), h(".row.wrap", choices), dialogFoot()));
}

/** @param {import("./upload.js").Found[]} files */
const addNamesFrom = (files) =>
  once("names", async () => {
    if (files.length > 1) throw new Error("Add one file of names at a time.");
    if (files.length) await readNames(files[0]);
  });

/** What was last typed as another backbone. On the way to its end, it may be one of the listed names. */
let typedBackbone = "";

export function settingsView() {
  const { settings } = state.draft;
  const local = !state.site.public;
  const listed = Object.hasOwn(BACKBONES, settings.backbone);
  const isResearch = Object.hasOwn(RESEARCH, settings.preset);
  /** @param {HTMLDetailsElement} folded */
  const mounted = (folded) => folded.toggleAttribute("open", isResearch || FOLDED.some((name) => settings[name]));
  const backbones = listed ? BACKBONES : { ...BACKBONES, [settings.backbone]: settings.backbone };
  const presets = Object.fromEntries(
    Object.entries(isResearch ? { ...PRESETS, ...RESEARCH } : PRESETS).map(([key, name]) => [
      key,
      key in state.estimate ? `${name}: about ${duration(state.estimate[key])}` : name,
    ]),
  );
  return h(
    "section.panel.settings",
    { "aria-label": "Settings" },
    h(
      ".fields",
      field(
        "train",
        "Training",
        "It takes labelled images. You can also train later, or go back to the untrained result.",
        "select",
        {},
        choices(TRAINING),
      ),
      field(
        "preset",
        "Preset",
        "Thorough trains on more images. A quick look is less accurate.",
        "select",
        {},
        choices(presets),
      ),
      field("clusters", "Number of categories", "All that the unsorted images hold, known and new.", "input", {
        type: "text",
        inputmode: "numeric",
        placeholder: "Find it for me",
      }),
    ),
    h(
      "details",
      { mounted },
      h("summary", "More settings"),
      h(
        ".fields",
        h(
          ".candidates",
          field(
            "words",
            "Candidate names for new categories",
            "One a line, or with commas. Empty uses everyday nouns.",
            "textarea",
            { rows: 3, ondrop: ({ dataTransfer }) => addNamesFrom(chosenFiles(dataTransfer.files)) },
          ),
          filePicker("Add names from a file", "multiple", addNamesFrom),
        ),
        local &&
          field("extra", "Other settings", "One KEY=VALUE a line, as for --set.", "textarea", {
            rows: 3,
            placeholder: "train.steps=300",
          }),
        field("seed", "Seed", "The same seed gives the same result.", "input", {
          type: "text",
          inputmode: "numeric",
          placeholder: "0",
        }),
        field(
          "backbone",
          "Backbone",
          "The pretrained model. By default two, weighed on your images.",
          "select",
          {},
          choices(backbones),
        ),
        field(
          "preset",
          "For research",
          "These run on DINO, to compare with the paper.",
          "select",
          { id: "research-preset", value: isResearch ? settings.preset : "default" },
          choices({ default: "None", ...RESEARCH }),
        ),
        local &&
          field("backbone", "Another backbone", "A timm or Hub name, or a folder of weights.", "input", {
            id: "other-backbone",
            type: "text",
            value: listed && settings.backbone !== typedBackbone ? "" : settings.backbone,
            oninput: ({ target }) => {
              typedBackbone = target.value;
              changeSettings({ backbone: typedBackbone });
            },
          }),
      ),
    ),
  );
}
