// Thumbnails, fetched in batches as they come into view and then kept.
import { call } from "./api.js";
import { h } from "./dom.js";
import { state } from "./store.js";

const BLANK = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg'/%3E";
const MOST_KEPT = 3000;
const BATCH = 60;
const RETRY_MILLISECONDS = 2500;

/** @type {Map<string, string>} */
const kept = new Map();

/** @param {HTMLImageElement} image */
const keyOf = ({ dataset }) => `${dataset.run} ${dataset.side} ${dataset.row}`;

/** @param {HTMLImageElement[]} images All of one side of the open run. */
async function load(images) {
  const rows = images.map(({ dataset }) => Number(dataset.row));
  const side = images[0].dataset.side === "source" ? "source" : "target";
  try {
    const urls = await call("pictures", { run: state.place.run, side, rows });
    if (kept.size > MOST_KEPT) kept.clear();
    for (const [index, image] of images.entries()) {
      image.src = urls[index];
      kept.set(keyOf(image), image.src);
    }
  } catch {
    setTimeout(() => images.filter((image) => image.isConnected).forEach(show), RETRY_MILLISECONDS);
  }
}

const watcher = new IntersectionObserver(
  (entries) => {
    const due = entries
      .filter((entry) => entry.isIntersecting)
      .map((entry) => /** @type {HTMLImageElement} */ (entry.target));
    for (const image of due) watcher.unobserve(image);
    const current = due.filter(({ dataset }) => dataset.run === state.bench?.identity);
    for (const images of Map.groupBy(current, ({ dataset }) => dataset.side).values()) {
      for (let start = 0; start < images.length; start += BATCH) load(images.slice(start, start + BATCH));
    }
  },
  /** @type {IntersectionObserverInit} */ ({ rootMargin: "1200px", scrollMargin: "400px" }),
);

/** @param {HTMLImageElement} image */
function show(image) {
  image.src = kept.get(keyOf(image)) ?? BLANK;
  if (!kept.has(keyOf(image))) watcher.observe(image);
}

/** @param {number} row @param {"source" | "target"} side @param {Attributes} [attributes] */
export function picture(row, side = "target", attributes) {
  const run = state.bench?.identity;
  const data = { "data-run": run, "data-side": side, "data-row": row };
  return h("img", { key: `${run} ${side} ${row}`, alt: "", draggable: "false", mounted: show, ...data, ...attributes });
}

/** A known class's labelled example first, and then images from across the category. @param {Card} card @param {number} most */
export function cardPictures({ example, previews }, most) {
  const room = most - (example === null ? 0 : 1);
  // The last preview is the oddest image, and the one not to lose.
  const rows = previews.length > room ? [...previews.slice(0, room - 1), ...previews.slice(-1)] : previews;
  return h(
    "span.strip",
    { style: `--count:${most}` },
    example !== null && picture(example, "source", { class: "example", title: "Your labelled example" }),
    rows.map((row) => picture(row)),
  );
}
