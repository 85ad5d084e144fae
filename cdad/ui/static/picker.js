// Choosing a category by typing a part of its name, or by its pictures. Nothing is chosen to begin with.
import { dot } from "./controls.js";
import { dialogFoot, openDialog, submit } from "./dialogs.js";
import { find, h } from "./dom.js";
import { cardPictures } from "./pictures.js";
import { state, update } from "./store.js";
import { count, matches, naturally, number, plain } from "./words.js";

const MOST_LISTED = 200;

/**
 * @param {object} question
 * @param {string} question.title
 * @param {number | null} question.except The id of a category to leave out.
 * @param {number[]} question.likely Ids to list first.
 * @param {(card: Card) => unknown} question.choose
 * @param {(name: string) => unknown} [question.create] Given, a name that is not there can be made.
 * @param {string} [question.begun] The first letter, if typing is what opened it. Then Enter also makes a name.
 */
export function pickCategory({ title, except, likely, choose, create, begun }) {
  let typed = begun ?? "";
  let active = begun ? 0 : -1;

  function found() {
    /** @param {Card} card */
    const rank = ({ id, name }) => {
      if (typed.trim()) return plain(name) === plain(typed) ? 0 : plain(name).startsWith(plain(typed)) ? 1 : 2;
      return likely.includes(id) ? likely.indexOf(id) : likely.length;
    };
    const cards = (state.bench?.overview.cards ?? []).filter(({ id, name }) => id !== except && matches(name, typed));
    return cards.sort((a, b) => rank(a) - rank(b) || naturally(a.name, b.name));
  }

  function options() {
    const name = typed.trim();
    const listed = found()
      .slice(0, MOST_LISTED)
      .map((card) => ({
        key: `${card.id}`,
        take: () => choose(card),
        label: [
          dot(card.colour),
          h("span.name.grow", card.name),
          h("span.muted", number(card.size)),
          cardPictures(card, 3),
        ],
      }));
    const taken = state.bench?.overview.cards.some((card) => card.name.toLowerCase() === name.toLowerCase());
    if (create && name && !taken)
      listed.push({ key: "new", take: () => create(name), label: [h("span.name", `New category “${name}”`)] });
    return listed;
  }

  /** @param {{ target: HTMLInputElement }} event */
  function oninput(event) {
    typed = event.target.value;
    // A slip of the finger and Enter must not make a category.
    active = typed.trim() && (begun || found().length) ? 0 : -1;
    if (state.dialog) state.dialog.problem = null;
    update().then(() => find(".options")?.scrollTo(0, 0));
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const listed = options();
    if (event.key === "Enter" && !event.isComposing && listed[active]) submit(listed[active].take);
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    active = Math.min(listed.length - 1, Math.max(0, active + (event.key === "ArrowDown" ? 1 : -1)));
    update().then(() => find("[role=option][aria-selected=true]")?.scrollIntoView({ block: "nearest" }));
  }

  return openDialog(title, () => {
    const listed = options();
    const hidden = found().length - MOST_LISTED;
    return [
      h("input", {
        type: "text",
        role: "combobox",
        placeholder: "Type a name",
        autocomplete: "off",
        maxlength: 100,
        value: typed,
        // The dialog selects its text, and the next letter would replace the first.
        mounted: (input) => queueMicrotask(() => input.setSelectionRange(typed.length, typed.length)),
        "aria-label": "Category",
        "aria-autocomplete": "list",
        "aria-expanded": `${listed.length > 0}`,
        "aria-controls": "category-options",
        "aria-activedescendant": active >= 0 && `option-${active}`,
        oninput,
        onkeydown,
      }),
      h(
        ".options",
        { id: "category-options", role: "listbox", "aria-label": "Categories", hidden: !listed.length },
        listed.map(({ key, take, label }, index) =>
          h(
            ".row",
            {
              key,
              id: `option-${index}`,
              role: "option",
              "aria-selected": `${index === active}`,
              onclick: () => void submit(take),
            },
            label,
          ),
        ),
      ),
      !listed.length && h("p.muted", "No other category has that in its name."),
      hidden > 0 && h("p.muted", `Type to reach ${count(hidden, "more category", "more categories")}.`),
      dialogFoot(),
    ];
  });
}
