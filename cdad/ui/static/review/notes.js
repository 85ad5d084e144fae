// What a person should know about a run before trusting it, folded into a line above the photos.
import { download } from "../core/api.js";
import { button, link } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state } from "../core/store.js";
import { count, joined } from "../core/words.js";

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
export function notesView({ notes: { skipped, skippedCount }, overview: { quality, suspects } }) {
  const { warnings, features } = quality;
  const found = joined([
    warnings.length && count(warnings.length, "warning"),
    skippedCount && `${count(skippedCount, "file")} skipped`,
  ]);
  if (!found) return h("p.muted.notes", features);
  const [first, ...others] = warnings;
  return h(
    "details.notice.notes",
    h("summary", h("strong", `${found}.`), first && h("span.first", ` ${first}`)),
    others.map((warning) => h("p", warning)),
    suspects > 0 &&
      h(
        "p",
        link({ step: "clean", kind: "label" }, { class: "inline" }, `See the ${count(suspects, "doubtful label")}`),
      ),
    skippedCount > 0 && skippedView(skipped),
    h("p", features),
  );
}
