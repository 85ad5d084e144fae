// What a person should know about a run before trusting it, folded into a line above the photos.
import { download } from "../core/api.js";
import { categoryOf } from "../core/categories.js";
import { button } from "../core/controls.js";
import { h } from "../core/dom.js";
import { picture } from "../core/pictures.js";
import { state } from "../core/store.js";
import { count, joined, number } from "../core/words.js";
import { askRelabel } from "../project/labelled.js";

/** @param {Quality} quality */
const suspectsView = ({ suspects, suspectCount }) => [
  h(
    "p",
    "These labelled images look like another class.",
    state.run?.own && " Relabel any that is wrong.",
    suspectCount > suspects.length && ` The report shows all ${number(suspectCount)}.`,
  ),
  h(
    ".suspects",
    suspects.map(({ row, path, label, looksLike }) =>
      h(
        "figure",
        picture(row, "source", { alt: `Labelled ${label}` }),
        h("figcaption.small.name", path, h("br"), "looks like ", h("strong", categoryOf(looksLike).name)),
        state.run?.own &&
          button("Relabel…", () => askRelabel(row, path, [looksLike]), {
            class: "chip",
            "aria-label": `Relabel ${path}`,
          }),
      ),
    ),
  ),
];

/** @param {Notes["skipped"]} skipped */
const skippedView = (skipped) => [
  h(
    "ul.skipped",
    { tabindex: 0, "aria-label": "Skipped files" },
    skipped.map(([side, path, reason]) => h("li", h("strong", path), ` (${side}): ${reason}`)),
  ),
  state.run?.exports && button("Download skipped.csv", () => download("skipped"), { work: "download skipped" }),
];

/** @param {Bench} bench */
export function notesView({ notes: { skipped, skippedCount }, overview: { quality } }) {
  const { warnings, suspectCount, features } = quality;
  const found = joined([
    warnings.length && count(warnings.length, "warning"),
    suspectCount && count(suspectCount, "doubtful label"),
    skippedCount && `${count(skippedCount, "file")} skipped`,
  ]);
  if (!found) return h("p.muted.notes", features);
  const [first, ...others] = warnings;
  return h(
    "details.notice.notes",
    h("summary", h("strong", `${found}.`), first && h("span.first", ` ${first}`)),
    others.map((warning) => h("p", warning)),
    suspectCount > 0 && suspectsView(quality),
    skippedCount > 0 && skippedView(skipped),
    h("p", features),
  );
}
