// Thumbnails, fetched in batches as they come into view and then kept.
import { call } from "./api.js";
import { h } from "./dom.js";

const BLANK = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg'/%3E";
const MOST_KEPT = 3000;
const BATCH = 100;

export function pictureSource(run) {
  const kept = new Map();
  const key = ({ side, row }) => `${side}/${row}`;

  async function load(images) {
    for (const side of ["source", "target"]) {
      const wanted = images.filter((image) => image.dataset.side === side);
      for (let start = 0; start < wanted.length; start += BATCH) {
        const batch = wanted.slice(start, start + BATCH);
        const rows = batch.map((image) => Number(image.dataset.row));
        const urls = await call("pictures", { run, side, rows });
        if (kept.size > MOST_KEPT) kept.clear();
        batch.forEach((image, index) => kept.set(key(image.dataset), (image.src = urls[index])));
      }
    }
  }

  const watcher = new IntersectionObserver(
    (entries) => {
      const images = entries.filter((entry) => entry.isIntersecting).map((entry) => entry.target);
      images.forEach((image) => watcher.unobserve(image));
      load(images).catch(() => {}); // The next action says that the server is away.
    },
    { rootMargin: "1200px" },
  );

  return (row, { side = "target", alt = "" } = {}) => {
    const url = kept.get(key({ side, row }));
    const image = h("img", { src: url ?? BLANK, alt, draggable: "false", "data-side": side, "data-row": row });
    if (!url) watcher.observe(image);
    return image;
  };
}
