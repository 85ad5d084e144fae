// Choosing a category by typing a part of its name, or by its pictures. Nothing is chosen to begin with.
import { namesake } from "../core/categories.js";
import { button, dot } from "../core/controls.js";
import { dialogFoot, openDialog, submit } from "../core/dialogs.js";
import { find, h } from "../core/dom.js";
import { cardPictures } from "../core/pictures.js";
import { state, update } from "../core/store.js";
import { count, matches, naturally, number, plain } from "../core/words.js";

const MOST_LISTED = 200;

/** @param {string} text */
const wordsOf = (text) => plain(text).split(/[\s\p{P}]+/u);

/**
 * @param {object} question
 * @param {string} question.title
 * @param {number | null} question.except The id of a category to leave out.
 * @param {number[]} question.likely Ids to list first.
 * @param {(card: Card) => unknown} question.choose
 * @param {(name: string) => Use[]} [question.uses] What can be done with a name that no category has.
 * @param {Use} [question.otherwise] An answer that is no category.
 * @param {boolean} [question.naming] Whether new names are to be expected. Then Enter alone takes one.
 * @param {string} [question.begun] The first letter, if typing is what opened it.
 */
export function pickCategory({ title, except, likely, choose, uses, otherwise, naming, begun }) {
  let typed = begun ?? "";

  /** Where new names are rare, any of a name's words may be begun: "cream" finds sour cream. @param {Card} card */
  const begins = ({ name }) =>
    plain(name).startsWith(plain(typed)) ||
    (!naming && wordsOf(typed).every((part) => wordsOf(name).some((word) => word.startsWith(part))));

  function found() {
    /** @param {Card} card */
    const rank = (card) => {
      if (typed.trim()) return plain(card.name) === plain(typed) ? 0 : begins(card) ? 1 : 2;
      return likely.includes(card.id) ? likely.indexOf(card.id) : likely.length;
    };
    const cards = (state.bench?.overview.cards ?? []).filter(({ id, name }) => id !== except && matches(name, typed));
    return cards.sort((a, b) => rank(a) - rank(b) || naturally(a.name, b.name));
  }

  /** @param {Card} card */
  const cardOption = (card) => ({
    key: `${card.id}`,
    take: () => choose(card),
    label: [
      dot(card.colour),
      h("span.name.grow", card.name),
      h("span.muted", number(card.count)),
      cardPictures(card, 3),
    ],
  });

  /** A new name comes before those that merely contain it: an ant is no elephant. */
  function options() {
    const name = typed.trim();
    const cards = found().slice(0, MOST_LISTED);
    const fresh = uses && name && !namesake(name) ? uses(name) : [];
    return [
      ...cards.filter(begins).map(cardOption),
      ...fresh.map(({ label, take }, index) => ({ key: `new ${index}`, take, label: [h("span.name", label)] })),
      ...cards.filter((card) => !begins(card)).map(cardOption),
    ];
  }

  /** Where new names are rare, a slip of the finger and Enter must not make a category. */
  const firstActive = () => (typed.trim() && (found().some(begins) || (naming ?? !uses)) ? 0 : -1);
  let active = firstActive();

  /** @param {{ target: HTMLInputElement }} event */
  function oninput(event) {
    typed = event.target.value;
    active = firstActive();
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
      dialogFoot(otherwise && button(otherwise.label, () => submit(otherwise.take))),
    ];
  });
}
