// The names on the map. They are the page's own text, so they follow its theme and can be measured.
import { h, patch } from "../core/dom.js";

/** @typedef {{ name: string, x: number[], y: number[] }} Group */

const MOST_NAMES = 150;

/** @param {number[]} values @param {number} share */
const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * values.length)];

/** @param {DOMRect} a @param {DOMRect} b */
const overlap = (a, b) => a.left < b.right + 2 && b.left < a.right + 2 && a.top < b.bottom + 1 && b.top < a.bottom + 1;

/**
 * A name that would lie on an earlier one is left out, until zooming makes room.
 * @param {HTMLElement} layer @param {Group[]} groups @param {number[]} across @param {number[]} up The ranges that the map shows.
 */
export function placeLabels(layer, groups, [left, right], [bottom, top]) {
  const spots = groups
    .map(({ name, x, y }) => ({
      name,
      x: (quantile(x, 0.5) - left) / (right - left),
      y: (top - quantile(y, 0.8)) / (top - bottom),
    }))
    .filter(({ x, y }) => x >= 0 && x <= 1 && y >= 0 && y <= 1)
    .slice(0, MOST_NAMES);
  patch(
    layer,
    spots.map(({ name }) => h("span", name)),
  );
  const labels = /** @type {HTMLElement[]} */ ([...layer.children]);
  const { clientWidth, clientHeight } = layer;
  const boxes = labels.map(({ offsetWidth: width, offsetHeight: height }, index) => {
    const x = Math.max(0, Math.min(spots[index].x * clientWidth - width / 2, clientWidth - width));
    return new DOMRect(x, Math.max(0, spots[index].y * clientHeight - height - 6), width, height);
  });
  /** @type {DOMRect[]} */
  const taken = [];
  for (const [index, box] of boxes.entries()) {
    const free = !taken.some((other) => overlap(box, other));
    if (free) taken.push(box);
    Object.assign(labels[index].style, { translate: `${box.x}px ${box.y}px`, visibility: free ? "visible" : "hidden" });
  }
}
