// The labelled images, a class at a time, and mending their labels.
import { button, pager, select } from "../core/controls.js";
import { h } from "../core/dom.js";
import { picture } from "../core/pictures.js";
import { go } from "../core/sync.js";
import { naturally } from "../core/words.js";
import { edit } from "../edit/edits.js";
import { pickCategory } from "../edit/picker.js";

const NO_LABEL = -2;

/** @param {number} row @param {string} path @param {number[]} likely */
export function askRelabel(row, path, likely = []) {
  /** @param {string | null} to */
  const relabel = (to) => edit("relabel", { row, path, to });
  return pickCategory({
    title: `What is ${path}?`,
    except: null,
    likely,
    choose: (card) => relabel(card.name),
    uses: (name) => [{ label: `New class “${name}”`, take: () => relabel(name) }],
    otherwise: { label: "Take its label off", take: () => relabel(null) },
  });
}

/** @param {Run} run @param {Bench} bench */
export function labelledView({ own }, { overview, labelled, place }) {
  const classes = overview.cards.filter(({ example }) => example !== null).sort((a, b) => naturally(a.name, b.name));
  if (!classes.length && !overview.unlabelled) return null;
  // Whole numbers as keys would come in their own order.
  const options = Object.fromEntries([
    ["", "Choose a class…"],
    ...classes.map(({ id, name }) => [` ${id}`, name]),
    ...(overview.unlabelled ? [[` ${NO_LABEL}`, "Without a label"]] : []),
  ]);
  const shown = labelled && ` ${place.labelled}` in options ? labelled : null;
  /** @param {[number, string]} item */
  const figure = ([row, path]) =>
    h(
      "figure",
      { key: row },
      picture(row, "source"),
      h("figcaption.small.name", path),
      own && button("Relabel…", () => askRelabel(row, path), { class: "chip", "aria-label": `Relabel ${path}` }),
    );
  return h(
    "section.panel.stack.labelled",
    h(
      ".row.wrap",
      h("h2.grow", "Labelled images"),
      select("Class", options, shown ? ` ${place.labelled}` : "", (id) =>
        go({ labelled: id ? Number(id) : null, sheet: 1 }),
      ),
    ),
    shown && [h(".suspects", shown.items.map(figure)), pager(shown, (sheet) => go({ sheet }))],
  );
}
