// Who did what, newest first.
import { reviewerOf } from "../core/categories.js";
import { button, pager } from "../core/controls.js";
import { h } from "../core/dom.js";
import { picture } from "../core/pictures.js";
import { go } from "../core/sync.js";
import { count, number, when } from "../core/words.js";
import { undo } from "../edit/edits.js";

const MOVES_IN_SIGHT = 3;

/** @param {Move} move */
const moveView = ({ side, row, path, before, after }) =>
  h("p.row.move", picture(row, side), h("span.name", path, h("span.muted", ` from ${before} to ${after}`)));

/** @param {Move[]} moves The first of them. @param {number} total */
function movesView(moves, total) {
  if (total <= MOVES_IN_SIGHT) return moves.map(moveView);
  return h(
    "details",
    h("summary.muted", `The ${count(total, "image")} that moved`),
    moves.map(moveView),
    total > moves.length && h("p.muted", `and ${number(total - moves.length)} more`),
  );
}

/** @param {Log["entries"][number]} entry */
const entryView = ({ id, time, reviewer, action, undone, moves, moveCount }) =>
  h(
    "li.entry",
    { key: id },
    h("span.muted", when(time)),
    h("strong.name", reviewer || reviewerOf(reviewer)),
    h(
      ".name",
      undone ? [h("s", action), h("span.muted", " (undone)")] : action,
      h(".small", movesView(moves, moveCount)),
    ),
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
