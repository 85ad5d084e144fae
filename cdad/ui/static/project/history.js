// Who did what, newest first.
import { reviewerOf } from "../core/categories.js";
import { button, pager } from "../core/controls.js";
import { h } from "../core/dom.js";
import { go } from "../core/sync.js";
import { when } from "../core/words.js";
import { undo } from "../edit/edits.js";

/** @param {Log["entries"][number]} entry */
const entryView = ({ id, time, reviewer, action, undone }) =>
  h(
    "li.entry",
    { key: id },
    h("span.muted", when(time)),
    h("strong.name", reviewer || reviewerOf(reviewer)),
    h("span.name", undone ? [h("s", action), h("span.muted", " (undone)")] : action),
  );

/** @param {Overview} overview @param {Log} log */
export const historyStep = ({ undo: last }, log) =>
  h(
    "section.panel.narrow.history",
    h(
      ".row.wrap",
      h("h2.grow", "History"),
      button("Undo my last edit", undo, { work: "edit", disabled: !last, title: last && `Undo: ${last}` }),
    ),
    log.entries.length ? h("ul", log.entries.map(entryView)) : h("p.empty", "Nothing has been changed yet."),
    pager(log, (sheet) => go({ sheet })),
  );
