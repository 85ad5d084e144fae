// Step 3: the cards, the map, the gallery and the inspector, side by side where there is room.
import { download } from "../core/api.js";
import { button, link } from "../core/controls.js";
import { h } from "../core/dom.js";
import { setLooks } from "../core/store.js";
import { count, joined, number, percent, when } from "../core/words.js";
import { dock } from "../edit/dock.js";
import { merge, refit, undo } from "../edit/edits.js";
import { retrainButton, workLines } from "../train/training.js";
import { cardsView } from "./cards.js";
import { galleryView, selectionBar } from "./gallery.js";
import { inspectorView } from "./inspector.js";
import { showKeys } from "./keys.js";
import { mapIsOpen, mapView } from "./map.js";
import { notesView } from "./notes.js";

/** The step that gains most. @param {Run} run @param {Overview} overview */
function nextStep({ early }, { junk, quality, doubtful, checked }) {
  /** @param {Step} step @param {string} label @param {string} title */
  const onward = (step, label, title) => link({ step, kind: null }, { class: "button primary", title }, label);
  if (junk && junk >= doubtful)
    return onward(
      "clean",
      `Clean up ${count(junk, "junk image")}`,
      "Blank, black, blurred, noise, or nothing like the rest",
    );
  if (quality.interval) return onward("counts", "See the counts", "Corrected by your spot check");
  if (checked && !doubtful && !early) return onward("check", "Do a spot check", "It measures how much is right");
  return onward("teach", "Answer questions", "The quickest way to a right result");
}

/** @param {Run} run @param {Overview} overview */
function headView(run, overview) {
  const { summary, count: images, corrected, checked, aside, rejected, quality, batches, undo: last } = overview;
  const { expires, exports } = run;
  const facts = [
    count(images, "image"),
    quality.expected !== null && `about ${percent(quality.expected)} likely to be right`,
    checked && `${number(checked)} checked`,
    aside && `${number(aside)} set aside`,
    rejected && `${number(rejected)} fit no category`,
    expires && `kept until ${when(expires)}`,
  ];
  const refitHint = corrected
    ? "Learn from your corrections, and sort the other images again"
    : "Correct some images first";
  return h(
    ".row.wrap.head",
    h(
      ".about",
      h("h2.summary", summary),
      h(
        "p.muted",
        joined(facts),
        batches.length > 1 && [" · ", link({ step: "project" }, { class: "inline" }, `${batches.length} batches`)],
      ),
    ),
    h(
      ".row.wrap",
      button("Keys", showKeys, { class: "keys-button", title: "The keyboard's shortcuts (?)" }),
      button(mapIsOpen() ? "Hide map" : "Show map", () => setLooks({ map: !mapIsOpen() })),
      button("Undo", undo, { work: "edit", disabled: !last, title: last && `Undo: ${last}` }),
      button("Refit to my corrections", refit, { work: "edit", disabled: !corrected, title: refitHint }),
      checked > 0 && retrainButton(run),
      exports && button("Download CSV", () => download("csv"), { work: "download csv" }),
      nextStep(run, overview),
    ),
  );
}

/** @param {Bench} bench */
const mergeOffers = ({ overview, cards }) =>
  overview.merges.map((ids) => {
    const [card, into] = ids.flatMap((id) => cards.get(id) ?? []);
    return h(
      "p.row.wrap.notice.merge-offer",
      { key: card.id },
      h("span.name", `${card.name} looks like the class ${into.name}, which was added later.`),
      button(`Merge it into “${into.name}”`, () => merge(card, into), { work: "edit", class: "chip" }),
    );
  });

/** @param {Run} run @param {Bench} bench */
export const reviewStep = (run, bench) =>
  h(
    ".review",
    { key: bench.identity },
    headView(run, bench.overview),
    workLines(run),
    mergeOffers(bench),
    notesView(bench),
    h(
      ".bench",
      { class: bench.inspected && "inspecting" },
      cardsView(bench),
      h(".work", mapIsOpen() && mapView(), galleryView(bench), dock(selectionBar(bench))),
      bench.inspected && inspectorView(bench, bench.inspected),
    ),
  );
