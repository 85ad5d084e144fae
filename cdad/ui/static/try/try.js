// Try an image: what the project makes of one that is dropped, pasted or taken. Nothing is kept.
import { filePicker } from "../add/file-picker.js";
import { inTurn } from "../core/actions.js";
import { call } from "../core/api.js";
import { categoryOf } from "../core/categories.js";
import { dot, link } from "../core/controls.js";
import { h } from "../core/dom.js";
import { fileIn, sendable } from "../core/one-picture.js";
import { state } from "../core/store.js";
import { percent } from "../core/words.js";
import { figure, nearestView, sceneView } from "../review/inspector.js";
import { cameraButtons, cameraView } from "./camera.js";

/** It holds until the project changes. @type {{ of: string, found: Tried } | null} */
let last = null;
const projectNow = () => `${state.bench?.identity} ${state.bench?.overview.version}`;

/** @param {File | undefined} file */
const tryFile = (file) =>
  file &&
  inTurn("try", async () => {
    const of = projectNow();
    last = null;
    last = { of, found: await call("try_image", await sendable(file)) };
  });

/** @param {ClipboardEvent | DragEvent} event */
export function onTriedPicture(event) {
  if (state.place.step === "try" && state.bench && !state.dialog) tryFile(fileIn(event));
}

/** @param {Tried} tried */
function answerView({ name: file, picture, gradCam, label, confidence, rejected, examples, alike, scene }) {
  const { name, colour } = categoryOf(label);
  return h(
    "section.panel.stack.tried",
    rejected
      ? [h("h2", "It fits no category"), h("p.muted", `The nearest is ${name}.`)]
      : h("h2.row", dot(colour), h("span.name", name), h("span.muted", `${percent(confidence)} certain`)),
    h(
      ".pair",
      figure(h("img", { src: picture, alt: "" }), file),
      figure(h("img.grad-cam", { src: gradCam, alt: "Grad-CAM overlay" }), `Grad-CAM: what ties it to ${name}`),
      scene && sceneView(scene),
    ),
    nearestView("Nearest sorted images", "The closest among those in this project.", alike, "target"),
    nearestView("Nearest labelled images", "The closest among the examples that you gave.", examples, "source"),
  );
}

export const tryStep = () =>
  h(
    ".narrow.stack",
    h(
      "section.zone",
      h("h2", "Try an image"),
      h("p.muted", "Drop or paste one anywhere on this page. It is not kept, and the project stays as it is."),
      cameraView(),
      h(
        ".row.wrap",
        filePicker("Choose an image", "multiple", (files) => tryFile(files[0]?.file)),
        cameraButtons(tryFile),
      ),
    ),
    h(
      "",
      { role: "status" },
      state.working.has("try") ? h("p.notice", "Looking at it…") : last?.of === projectNow() && answerView(last.found),
    ),
    state.run?.exports &&
      h(
        "p.muted",
        "To use it outside cdad, ",
        link({ step: "export" }, { class: "inline" }, "download the model"),
        ".",
      ),
  );
