// Why one image is where it is. It has a column of its own, or on a narrow screen a place above the gallery.
import { call } from "../core/api.js";
import { categoryOf, reviewerOf } from "../core/categories.js";
import { button, dot, problem } from "../core/controls.js";
import { find, h } from "../core/dom.js";
import { picture } from "../core/pictures.js";
import { asSeen } from "../core/selection.js";
import { state, update } from "../core/store.js";
import { go } from "../core/sync.js";
import { percent } from "../core/words.js";
import { ASIDE, askMove, bringBack, confirm } from "../edit/edits.js";
import { focusTile, showView } from "./focus.js";

/** It needs the backbone and takes a while, so nothing waits for it. @type {{ key: string, found?: Explanation, error?: string }} */
let explanation = { key: "" };

/** @param {number} row */
export async function inspect(row) {
  update({ cursor: row });
  await go({ image: row }, { replace: state.place.image !== null });
  const panel = find(".inspector");
  panel?.focus({ preventScroll: true });
  // The gallery has just become narrower, or has been pushed down.
  const beside = panel && getComputedStyle(panel).position === "sticky";
  (beside ? find(".tile.inspected") : panel)?.scrollIntoView({ block: beside ? "nearest" : "start" });
}

export const closeInspector = () => go({ image: null }).then(focusTile);

/** @param {Bench} bench @param {Item} item */
function explained({ identity, place }, { row, label }) {
  const key = `${identity} ${row} ${label} ${state.connection}`;
  if (explanation.key !== key) {
    const mine = { key };
    explanation = mine;
    call("explain", { run: place.run, row })
      .then(
        (found) => ({ found }),
        (error) => ({ error: error.message }),
      )
      .then((result) => update(void Object.assign(mine, result)));
  }
  return explanation;
}

/** @param {Child} shown @param {Child[]} caption */
export const figure = (shown, ...caption) => h("figure", shown, h("figcaption.small", caption));

/** @param {string} title @param {string} hint @param {Child} body */
const section = (title, hint, body) => h("section", h("h3", title), h("p.muted.small", hint), body);

/** @param {string} title @param {string} hint @param {Images} images @param {"source" | "target"} side */
export const nearestView = (title, hint, images, side) =>
  images.length > 0 &&
  section(
    title,
    hint,
    h(
      ".five",
      images.map(([row, id]) => figure(picture(row, side), categoryOf(id).name)),
    ),
  );

/** @param {NonNullable<Inspected["scene"]>} scene */
export function sceneView({ picture: src, box, sought }) {
  const style = ["left", "top", "width", "height"].map((side, index) => `${side}:${100 * box[index]}%`).join(";");
  return figure(
    h(".scene", h("img", { src, alt: "" }), h(".box", { style })),
    sought ? "Where cdad looked: this part decided" : "Its box, in the whole picture",
  );
}

/** @param {[number, number]} share */
function shareView([id, share]) {
  const { name, colour } = categoryOf(id);
  return h(
    ".share.small",
    h("span.name", name),
    h(".track", h("", { style: `width:${100 * share}%;background:${colour}` })),
    h("span.muted", percent(share)),
  );
}

/** @param {typeof explanation} explanation */
function inpaintingView({ found, error }) {
  if (error) return problem(error);
  if (!found?.inpainting.length)
    return h("p.muted.small", found ? "This run did not train a decoder." : "Working it out…");
  return h(
    ".five.inpainting",
    found.inpainting.map(({ caption, picture: src, psnr, conditioning }) =>
      figure(
        h("img", { src, alt: "" }),
        caption,
        psnr !== null && h(".muted", `${psnr.toFixed(1)} dB`),
        conditioning !== undefined && h(".companion", picture(conditioning, "target", { alt: "The companion" })),
      ),
    ),
  );
}

/** @param {Bench} bench @param {Inspected} item */
export function inspectorView(bench, item) {
  const { row, path, label, byHand, by, dissent, confidence, neighbours, profile, facts, scene } = item;
  const { name, colour } = categoryOf(label);
  const { found, error } = explained(bench, item);
  const images = asSeen([item]);
  const heat = found
    ? h("img.grad-cam", { src: found.gradCam, alt: "Grad-CAM overlay" })
    : h(".pending.muted.small", error ? "Not available" : "Working it out…");
  return h(
    "aside.panel.inspector",
    { tabindex: 0, "aria-label": "Inspector" },
    h(".row", h("strong.name.grow", path), button("Close", closeInspector)),
    h(
      ".row.verdict",
      dot(colour),
      h("span.name", `${name}, ${byHand ? `placed by ${reviewerOf(by)}` : `${percent(confidence)} certain`}`),
    ),
    dissent && h("p.notice", `Before that, ${reviewerOf(dissent.by)} said: ${categoryOf(dissent.label).name}.`),
    h(
      ".row.wrap",
      button("Move to…", () => askMove(images)),
      label === ASIDE
        ? button("Bring back", () => bringBack(images), { work: "edit" })
        : button("Confirm", () => confirm(images), { work: "edit", disabled: byHand && !dissent }),
      button("Find similar", () => showView({ like: row, image: null })),
    ),
    h(".pair", figure(picture(row), "The image"), figure(heat, "Grad-CAM: what ties it to this category")),
    scene && sceneView(scene),
    facts.length > 0 &&
      h(
        "dl.facts.small",
        facts.map(([column, value]) => [h("dt.muted.name", column), h("dd.name", value)]),
      ),
    nearestView("Nearest labelled images", "The closest among the examples that you gave.", neighbours, "source"),
    profile.length > 0 &&
      section("Profile over the known classes", "An even spread suggests a new category.", profile.map(shareView)),
    section(
      "Inpainting",
      "A hole, filled in from what the model knows of the companion below. More decibels (PSNR) is closer.",
      inpaintingView({ key: "", found, error }),
    ),
  );
}
