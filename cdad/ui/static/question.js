// One question: the images on one side, and the answers on the other.
import { answer, askNew, askWhich, choicesOf, included, toggleCompanions, toggleDropped } from "./answers.js";
import { suggested } from "./cards.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { setAside, undo } from "./edits.js";
import { picture } from "./pictures.js";
import { state } from "./store.js";
import { count } from "./words.js";

const PICTURES_OF_A_CHOICE = 3;

/** @param {string} key @param {string} label */
export const keyed = (key, label) => [h("kbd", { "aria-hidden": "true" }, key), label];

/** @param {Overview} overview */
export const undoButton = ({ undo: last }) =>
  button(keyed("←", "Undo"), undo, { work: "edit", disabled: !last, title: last && `Undo: ${last}` });

/** @param {Item} item */
const companionView = ({ row, path }) =>
  button(picture(row, "target", { alt: path }), () => toggleDropped(row), {
    key: row,
    class: "pick companion",
    title: path,
    "aria-pressed": `${!state.dropped.has(row)}`,
  });

/** @param {Question} question */
function askedView(question) {
  const [{ row, path }, ...companions] = question.items;
  const together = included(question).length;
  return h(
    "section.panel.asked",
    { "aria-label": "The question" },
    h("h3", together > 1 ? `What are these ${count(together, "image")}?` : "What is this?"),
    h(
      ".subjects",
      { class: !companions.length && "alone" },
      picture(row, "target", { class: "subject", alt: path, title: path }),
      companions.map(companionView),
    ),
    companions.length > 0 &&
      h(
        ".row.wrap",
        h("span.about.muted.small", "Click any that is not the same as the large one, to leave it out."),
        button(keyed("0", together > 1 ? "Only the large one" : "All of them"), () => toggleCompanions(question)),
      ),
  );
}

/** @param {Card} card @param {number} index @param {Question} question */
function choiceView(card, index, question) {
  // An image beside itself would look like proof.
  const others = card.previews.filter((preview) => !question.items.some(({ row }) => row === preview));
  const pictures = [
    ...(card.example === null ? [] : [picture(card.example, "source", { class: "example" })]),
    ...others.map((row) => picture(row)),
  ];
  const label = [
    h("span.row", h("kbd", `${index + 1}`), h("strong.name.grow", card.name), index === 0 && h("span.muted", "now")),
    h("span.strip", { style: `--count:${PICTURES_OF_A_CHOICE}` }, pictures.slice(0, PICTURES_OF_A_CHOICE)),
  ];
  return button(label, () => answer(question, card), { work: "edit", class: "choice" });
}

/** A suggestion that is already a category's name stands for that category. @param {Card} card @param {Question} question */
function namingView(card, question) {
  /** @param {string} word */
  const meant = (word) => state.bench?.overview.cards.find(({ name }) => name.toLowerCase() === word.toLowerCase());
  return h(
    ".row.wrap.notice.naming",
    h("span", `${card.name} has no name yet. Just type one${suggested(card).length ? ", or take:" : "."}`),
    suggested(card).map((word) =>
      button(word, () => answer(question, meant(word) ?? word), { work: "edit", class: "chip" }),
    ),
  );
}

/** @param {Question} question @param {Child} [more] Further buttons. */
export function questionView(question, more) {
  const choices = choicesOf(question);
  const nameless = state.place.step === "teach" && choices[0]?.named === false;
  return h(
    ".questioning",
    askedView(question),
    h(
      "section.stack.answers",
      { "aria-label": "Answers" },
      h(
        ".likely",
        choices.map((card, index) => choiceView(card, index, question)),
      ),
      h(
        ".row.wrap",
        button(keyed("A–Z", "Another category…"), () => askWhich(question)),
        button(keyed("+", "A new one…"), () => askNew(question)),
        button(keyed("Del", "Set aside"), () => setAside(included(question)), { work: "edit" }),
        more,
      ),
      nameless && namingView(choices[0], question),
    ),
  );
}
