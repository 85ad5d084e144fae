// Step 1: the two drop zones. Gradio draws the settings and the start button below them.
import { call } from "./api.js";
import { action, duration, h } from "./dom.js";
import { dropZone } from "./dropzone.js";

const SETTINGS = ["preset", "backbone", "clusters", "seed", "words", "extra"];

export function addStep(site, open) {
  const chosen = { source: null, target: null };
  let settings = {};
  let turn = 0;

  async function refresh() {
    const { source, target } = chosen;
    const mine = ++turn;
    const button = document.querySelector("#cdad-start");
    button?.classList.toggle("waiting", !(source && target));
    button?.removeAttribute("data-estimate");
    if (!(source && target)) return;
    const digests = [...source.preview.digests, ...target.preview.digests];
    const sizes = { source: source.preview.count, target: target.preview.count };
    // A bad setting is reported on starting, not at each key press.
    const seconds = await call("estimate", { settings, digests, ...sizes }).catch(() => null);
    if (mine === turn && seconds) button.dataset.estimate = ` (about ${duration(seconds)})`;
  }

  function configure(values) {
    settings = Object.fromEntries(SETTINGS.map((name, index) => [name, values[index] === "" ? null : values[index]]));
    refresh();
  }

  let starting = false;
  const start = action(async (values) => {
    if (starting) return;
    configure(values);
    if (!chosen.source) throw new Error("Add the labelled images first.");
    if (!chosen.target) throw new Error("Add the images to sort first.");
    starting = true;
    const request = { source: chosen.source.place, target: chosen.target.place, settings };
    await open(await call("start", request).finally(() => (starting = false)));
  });
  window.cdad = { configure, start };

  const zone = (side, title, hint) =>
    dropZone({
      id: `zone-${side}`,
      title,
      hint,
      site,
      labelled: side === "source",
      onchange: (value) => ((chosen[side] = value), refresh()),
    });
  refresh();
  return h(
    "",
    h(
      ".row.intro",
      h("p.grow", "Sort a pile of images into the classes you know, and discover the ones nobody labelled. The styles can differ, as with photos and sketches."),
      h("button", { onclick: action(async () => open(await call("demo"))) }, "Try the demo"),
    ),
    h(
      ".two",
      zone("source", "Labelled images", "One subfolder for each class, such as dog/ and cat/."),
      zone("target", "Images to sort", "Loose or in subfolders. Their folder names are not used for sorting."),
    ),
  );
}
