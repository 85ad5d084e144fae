// One question: the images on one side, and the answers on the other.

import { suggested } from "../core/categories.js";
import { button } from "../core/controls.js";
import { h } from "../core/dom.js";
import { picture } from "../core/pictures.js";
import { state } from "../core/store.js";
import { count } from "../core/words.js";
import { askRename, takeName } from "../edit/edits.js";
import {
  askNew,
  askWhich,
  choicesOf,
  choose,
  chooseName,
  included,
  namelessOf,
  putAside,
  takeBack,
  toggleCompanions,
  toggleDropped,
} from "./answers.js";
import { lastSkip } from "./skips.js";

const PICTURES_OF_A_CHOICE = 3;

/** @param {string} key @param {string} label */
export const keyed = (key, label) => [h("kbd", { "aria-hidden": "true" }, key), label];

/** @param {Overview} overview */
export function undoButton({ undo }) {
  const skipped = lastSkip();
  const last = skipped ? `Skipped ${count(skipped.length, "image")}` : undo;
  return button(keyed("←", "Undo"), takeBack, { work: "edit", disabled: !last, title: last && `Undo: ${last}` });
}

/** Its picture came with the question, so it cannot be answered for unseen. @param {Question["items"][0]} item @param {Attributes} [attributes] */
const askedPicture = ({ row, path, picture: src }, attributes) =>
  h("img", { key: row, src, alt: path, title: path, draggable: "false", decoding: "sync", ...attributes });

/** @param {Question["items"][0]} item */
const companionView = (item) =>
  button(askedPicture(item), () => toggleDropped(item.row), {
    key: item.row,
    class: "pick companion",
    "aria-pressed": `${!state.dropped.has(item.row)}`,
  });

/** @param {Question} question */
function askedView(question) {
  const [first, ...companions] = question.items;
  const together = included(question).length;
  return h(
    "section.panel.asked",
    { "aria-label": "The question" },
    h("h3", together > 1 ? `What are these ${count(together, "image")}?` : "What is this?"),
    h(
      ".subjects",
      { class: !companions.length && "alone" },
      askedPicture(first, { class: "subject" }),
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
  return button(label, () => choose(question, card), { disabled: state.working.has("edit"), class: "choice" });
}

/** Once an image is left out, a name is an answer for the others, as a typed one is. @param {Card} card @param {Question} [question] */
export function namingView(card, question) {
  const partial = question && included(question).length < question.items.length && question;
  /** @param {string} word */
  const suggestion = (word) =>
    partial
      ? button(word, () => chooseName(partial, word), { disabled: state.working.has("edit"), class: "chip" })
      : button(word, () => takeName(card, word), { work: "edit", class: "chip", title: `Rename to “${word}”` });
  return h(
    ".row.wrap.notice.naming",
    { key: card.id },
    h("span", `${card.name} has no name yet. `, question?.leads && "Just type one, or:"),
    suggested(card).map(suggestion),
    button("Name it…", () => (partial ? askWhich(partial) : askRename(card, "")), { class: "chip" }),
  );
}

/** @param {Question} question @param {Child} [more] Further buttons. */
export function questionView(question, more) {
  const choices = choicesOf(question);
  const nameless = namelessOf(question);
  const busy = state.working.has("edit");
  return h(
    ".questioning",
    { "aria-busy": `${busy}` },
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
        button(keyed("Del", "Set aside"), () => putAside(question), { disabled: busy }),
        more,
      ),
      nameless && namingView(nameless, question),
    ),
  );
}
