// A training's curves, each with its axes and a line on what it means.
import { h } from "../core/dom.js";
import { number, percent } from "../core/words.js";

const HELD_OUT = "held_out";
/** @type {Record<string, [string, string]>} */
const CURVES = {
  [HELD_OUT]: ["Held-out labelled images", "How many it recognises without training on them. It should not fall."],
  warm_up: ["Warm-up", "Falls as the labelled images are told apart."],
  source_contrast: ["Labelled contrast", "Falls as each labelled image moves towards its class."],
  target_contrast: ["Pile contrast", "Falls as changed copies of an image stay close to it and its neighbours."],
  self_training: ["Self-training", "Falls as the images that cdad is sure of move towards their categories."],
  alignment: ["Alignment", "A contest between the two styles' features, so it need not fall."],
  discriminator: ["Discriminator", "Falls as the judge of that contest learns the classes."],
  inpainting: ["Inpainting", "Falls as a similar image fills a hole better than a different one."],
};

/** @param {number[]} values @param {number} size @param {number} low @param {number} high */
const scaled = (values, size, low, high) => values.map((value) => (size * (value - low)) / (high - low || 1));

/** @param {[string, [number, number][]]} named @param {number} lastStep */
function curve([name, points], lastStep) {
  const [steps, values] = [0, 1].map((column) => points.map((point) => point[column]));
  const accuracy = name === HELD_OUT;
  const [title, meaning] = CURVES[name] ?? [name.replaceAll("_", " "), "A loss, which should fall."];
  const [low, high] = [Math.min(0, ...values), accuracy ? 1 : Math.max(...values)];
  const heights = scaled(values, 56, low, high);
  const line = scaled(steps, 196, 0, lastStep).map((x, index) => `${x + 2},${58 - heights[index]}`);
  const worded = accuracy ? percent : (/** @type {number} */ value) => `${Number(value.toPrecision(2))}`;
  return h(
    "figure.curve",
    { key: name, class: accuracy && "accuracy" },
    h(
      "figcaption.row",
      h("strong.grow", title),
      h("span.muted", `${worded(values[0])} → ${worded(values[values.length - 1])}`),
    ),
    h(
      ".axes.muted",
      { "aria-hidden": "true" },
      h(".upwards", h("span", worded(high)), h("span", worded(low))),
      h("svg", { viewBox: "0 0 200 60" }, h("polyline", { points: [line[0], ...line].join(" ") })),
      h(".along", h("span", "0"), h("span", "step"), h("span", number(lastStep))),
    ),
    h("p.muted", meaning),
  );
}

/** The accuracy first, since it is the one that a person can judge. @param {Curves} curves */
export function curvesView(curves) {
  const lastStep = Math.max(...Object.values(curves).map((points) => points[points.length - 1][0]));
  return h(
    ".curves",
    Object.entries(curves)
      .sort(([a], [b]) => Number(b === HELD_OUT) - Number(a === HELD_OUT))
      .map((named) => curve(named, lastStep)),
  );
}
