// Why one image is where it is. It has a column of its own, or on a narrow screen a place above the gallery.
import { call } from "../core/api.js";
import { categoryOf, reviewerOf } from "../core/categories.js";
import { button, dot, problem, select } from "../core/controls.js";
import { find, h } from "../core/dom.js";
import { fetched } from "../core/fetched.js";
import { picture } from "../core/pictures.js";
import { asSeen } from "../core/selection.js";
import { state, update } from "../core/store.js";
import { go } from "../core/sync.js";
import { percent } from "../core/words.js";
import { ASIDE, askMove, bringBack, confirm } from "../edit/edits.js";
import { focusTile, showView } from "./focus.js";
import { inpaintingView } from "./inpainting.js";

/** The category that an image's heat is set against. @type {{ of: string, against: number } | null} */
let rival = null;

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

/** @param {Inspected} item */
function candidatesView({ candidates, neighbours }) {
  /** @param {Inspected["candidates"][number]} candidate */
  function row({ label, share, cosine, neighbours: votes }) {
    const { name, colour } = categoryOf(label);
    const cells = [cosine.toFixed(2), `${votes} of ${neighbours.length}`, percent(share)];
    return h(
      "tr",
      h("th", { scope: "row" }, h(".row", dot(colour), h("span.name", name))),
      cells.map((cell) => h("td", cell)),
    );
  }
  const head = ["Category", "Likeness", "Neighbours", "Score"];
  return h(
    "table.weighed.small",
    h(
      "tr",
      head.map((title) => h("th.muted", { scope: "col" }, title)),
    ),
    candidates.map(row),
  );
}

/** @param {Bench} bench @param {Inspected} item */
function heatView({ identity, place, overview, cards }, { row, label, candidates }) {
  const of = `${identity} ${row} ${label}`;
  const against = rival?.of === of && cards.has(rival.against) ? rival.against : null;
  const { found, error } = fetched("heat", of, [against], () => call("heat", { run: place.run, row, against }));
  /** @param {number} index @param {string} caption */
  const heat = (index, caption) =>
    figure(
      found
        ? h("img.grad-cam", { src: found[index], alt: "Grad-CAM overlay" })
        : h(".pending.muted.small", error ? "Not available" : "Working it out…"),
      caption,
    );
  const [own, other] = [label, against ?? label].map((id) => categoryOf(id).name);
  const ids = new Set([...candidates.map((each) => each.label), ...overview.cards.map(({ id }) => id)]);
  const options = Object.fromEntries([
    ["", "Why not…"],
    ...[...ids].filter((id) => id !== label).map((id) => [`/${id}`, `Why not ${categoryOf(id).name}?`]),
  ]);
  /** @param {string} chosen */
  function choose(chosen) {
    rival = chosen ? { of, against: Number(chosen.slice(1)) } : null;
    update();
  }
  return [
    h(
      ".pair",
      figure(picture(row), "The image"),
      heat(0, against === null ? `Grad-CAM: what ties it to ${own}` : `For ${own}, and not ${other}`),
      ids.size > 1 && select("Why not another category", options, against === null ? "" : `/${against}`, choose),
      against !== null && heat(1, `For ${other}, and not ${own}`),
    ),
    error && against !== null && problem(error),
  ];
}

/** @param {Bench} bench @param {Inspected} item */
export function inspectorView(bench, item) {
  const { row, path, label, byHand, by, dissent, confidence, facts, scene } = item;
  const { reason, candidates, neighbours, examples, untrained } = item;
  const { name, colour } = categoryOf(label);
  const images = asSeen([item]);
  return h(
    "aside.panel.inspector",
    { tabindex: 0, "aria-label": "Inspector" },
    h(".row", h("strong.name.grow", path), button("Close", closeInspector)),
    h(
      ".row.verdict",
      dot(colour),
      h("span.name", `${name}, ${byHand ? `placed by ${reviewerOf(by)}` : `${percent(confidence)} certain`}`),
    ),
    h(
      "p.reason.name",
      reason,
      untrained && ` Without training it ${untrained === name ? "was there too" : `was in ${untrained}`}.`,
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
    heatView(bench, item),
    candidates.length > 1 && candidatesView(item),
    scene && sceneView(scene),
    facts.length > 0 &&
      h(
        "dl.facts.small",
        facts.map(([column, value]) => [h("dt.muted.name", column), h("dd.name", value)]),
      ),
    nearestView("Its neighbours in the pile", "They count most.", neighbours.slice(0, 5), "target"),
    nearestView("Nearest labelled images", "They are of known classes only, however far off.", examples, "source"),
    inpaintingView(bench, item),
  );
}
