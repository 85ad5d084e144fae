// What a person should know about a run before trusting it, folded into a line above the photos.
import { download } from "./api.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { count, joined } from "./words.js";

/** @param {Bench} bench */
export function notesView({ notes: { warnings, skipped, skippedCount } }) {
  if (!warnings.length && !skippedCount) return null;
  const [first, ...others] = warnings;
  const more = joined([
    others.length && count(others.length, "more warning"),
    skippedCount && `${count(skippedCount, "file")} skipped`,
  ]);
  if (!more) return h("p.notice.notes", first);
  return h(
    "details.notice.notes",
    h("summary", first && `${first} `, h("strong", more)),
    others.map((warning) => h("p", warning)),
    skippedCount > 0 && [
      h(
        "ul.skipped",
        { tabindex: 0, "aria-label": "Skipped files" },
        skipped.map(([side, path, reason]) => h("li", h("strong", path), ` (${side}): ${reason}`)),
      ),
      button("Download skipped.csv", () => download("skipped"), { work: "download skipped" }),
    ],
  );
}
