// What the person can say before a run: what the pictures are of, and which categories they expect.
import { call } from "../core/api.js";
import { button } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state, update } from "../core/store.js";
import { count } from "../core/words.js";
import { settle } from "./arrivals.js";
import { field } from "./settings.js";

/** @type {{ asked: string, found: Reply<"preview_names"> } | null} */
let shown = null;

function request() {
  const { parts, settings } = state.draft;
  const { classes, prompt } = settings;
  return { places: parts.target.length ? parts.target : parts.source, classes, prompt };
}

async function preview() {
  await settle(["source", "target"]);
  const asked = request();
  if (!asked.places.length) throw new Error("Add the images to sort first.");
  shown = { asked: JSON.stringify(asked), found: await call("preview_names", asked) };
  await update();
}

/** @param {Reply<"preview_names">} found */
const previewView = ({ names, sampled, doubtful }) => [
  doubtful &&
    h(
      "p.notice",
      "These names seem to mean little to the backbone. Try plainer words, or say what the pictures are of. They do no harm: cdad leaves a category nameless if no name fits it.",
    ),
  h(
    "ul.name-previews",
    names.map(({ name, samples }) =>
      h(
        "li",
        { key: name },
        h("strong.clip", name),
        samples.length
          ? h(
              "span.strip",
              samples.map((src) => h("img", { src, alt: "" })),
            )
          : h("span.muted.small", "No image fits it best."),
      ),
    ),
  ),
  h("p.muted.small", `Each name's best among ${count(sampled, "random image")}. The run itself does better.`),
];

export function namesView() {
  const asked = request();
  const busy = state.working.has("preview names");
  const found = shown?.asked === JSON.stringify(asked) && shown.found;
  return h(
    "section.panel.names",
    { "aria-label": "What you know" },
    h(
      ".fields",
      field(
        "prompt",
        "What are these pictures of?",
        "Optional. A few words, or a sentence with {} for each category's name.",
        "input",
        { type: "text", maxlength: 190, placeholder: "a chess piece" },
      ),
      field(
        "classes",
        "Which categories do you expect?",
        "Optional. One a line, or with commas. They need no labelled images, and others are still found.",
        "textarea",
        { rows: 1, placeholder: "rook, pawn, king" },
      ),
    ),
    found
      ? previewView(found)
      : asked.classes.trim() &&
          h(
            ".row",
            button(busy ? "Looking at some images…" : "Preview each name's images", preview, {
              work: "preview names",
            }),
          ),
  );
}
