// "These are several kinds": sorting a question's images, and others like them, in one grid.
import { call } from "../core/api.js";
import { namesake } from "../core/categories.js";
import { button, dot } from "../core/controls.js";
import { dialogFoot, openDialog, submit } from "../core/dialogs.js";
import { find, h } from "../core/dom.js";
import { asSeen } from "../core/selection.js";
import { state, update } from "../core/store.js";
import { count } from "../core/words.js";
import { edit, NAME_FIELD, seen } from "../edit/edits.js";
import { choicesOf } from "./answers.js";

/** @param {Question} question */
export async function sortKinds(question) {
  const items = await call("several_kinds", { run: state.place.run, rows: question.items.map(({ row }) => row) });
  const names = choicesOf(question).map(({ name }) => name);
  /** Each image's kind so far, by its row. @type {Map<number, string>} */
  const kinds = new Map();
  /** @type {Set<number>} */
  const selected = new Set();
  let typed = "";

  /** @param {string} name */
  function give(name) {
    if (!names.includes(name)) names.push(name);
    for (const row of selected) kinds.set(row, name);
    selected.clear();
    update();
  }

  /** @param {Event} event */
  function giveTyped(event) {
    event.preventDefault();
    const name = typed.trim();
    if (!name || !selected.size) return;
    typed = "";
    give(namesake(name)?.name ?? names.find((other) => other.toLowerCase() === name.toLowerCase()) ?? name);
  }

  /** A click on an image that has its kind takes that back. @param {number} row */
  function toggle(row) {
    if (!kinds.delete(row) && !selected.delete(row)) selected.add(row);
    update();
  }

  function save() {
    if (selected.size) {
      find("dialog form input")?.focus();
      throw new Error(`Say what the ${count(selected.size, "selected image")} show, or click to unselect.`);
    }
    const answers = [...new Set(kinds.values())].map((name) => {
      const card = namesake(name);
      return { images: asSeen(items.filter(({ row }) => kinds.get(row) === name)), to: card ? seen(card) : name };
    });
    return edit("answer_kinds", { seen: question.version, answers });
  }

  /** @param {Question["items"][0]} item */
  const tile = ({ row, path, picture: src }) =>
    button(
      [h("img", { src, alt: path, draggable: "false" }), h("span.clip.small", kinds.get(row) ?? "\u00a0")],
      () => toggle(row),
      { key: row, class: `kind${kinds.has(row) ? " given" : ""}`, "aria-pressed": `${selected.has(row)}` },
    );

  return openDialog("Sort these into kinds", () => [
    h("p.muted", "Click the images of one kind, and then say what they are. Leave out any that you are unsure of."),
    h(".kinds", items.map(tile)),
    h(
      ".row.wrap",
      names.map((name) =>
        button([dot(namesake(name)?.colour ?? "#94a3b8"), " ", name], () => give(name), {
          key: name,
          class: "chip",
          disabled: !selected.size,
        }),
      ),
    ),
    h(
      "form.other-kind",
      { onsubmit: giveTyped },
      h("input", {
        ...NAME_FIELD,
        type: "text",
        placeholder: "Another name",
        value: typed,
        oninput: ({ target }) => {
          typed = target.value;
          update();
        },
      }),
      h("button", { "aria-disabled": !(selected.size && typed.trim()) && "true" }, "Give this name"),
    ),
    dialogFoot(
      button(`Save ${count(kinds.size, "answer")}`, () => submit(save), { class: "primary", disabled: !kinds.size }),
    ),
  ]);
}
