// The kinds of image inside the open category. Each can be looked at alone, or moved whole.
import { packRows } from "../core/address.js";
import { button, link } from "../core/controls.js";
import { h } from "../core/dom.js";
import { picture } from "../core/pictures.js";
import { count, number } from "../core/words.js";
import { askMove } from "../edit/edits.js";

/** @param {Subgroup} group @param {Card} card @param {Place} place */
function subgroupView({ rows, previews }, card, place) {
  const [lasso, size] = [packRows(rows), count(rows.length, "image")];
  return h(
    ".row.subgroup",
    link(
      { lasso, filter: "", page: 1 },
      { class: "row", "aria-label": `Show this sub-group of ${size}`, "aria-current": lasso === place.lasso && "true" },
      h(
        "span.strip",
        previews.map((row) => picture(row)),
      ),
      number(rows.length),
    ),
    button("Move…", () => askMove(rows.map((row) => [row, card.id])), {
      class: "chip",
      "aria-label": `Move this sub-group of ${size}`,
    }),
  );
}

/** @param {Bench} bench @param {Card} card */
export const subgroupsView = ({ gallery: { groups }, place }, card) =>
  (groups.length > 0 || place.lasso) &&
  h(
    ".row.wrap.small.subgroups",
    { role: "group", "aria-label": "Sub-groups" },
    groups.length > 0 && h("span.muted", "Sub-groups"),
    groups.map((group) => subgroupView(group, card, place)),
    place.lasso && link({ lasso: null, page: 1 }, { class: "inline" }, "Show the whole category"),
  );
