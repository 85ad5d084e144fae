// Putting categories in a group, with the groups that their likeness suggests.
import { call } from "../core/api.js";
import { categoryOf } from "../core/categories.js";
import { button, dot } from "../core/controls.js";
import { dialogFoot, openDialog, submit } from "../core/dialogs.js";
import { find, h } from "../core/dom.js";
import { cardPictures } from "../core/pictures.js";
import { state, update } from "../core/store.js";
import { naturally } from "../core/words.js";
import { edit, NAME_FIELD, seen } from "./edits.js";

/** @param {string} was The group to change, or none for a further one. */
export async function askGroup(was = "") {
  /** @type {{ name: string, ids: number[] }[]} */
  const suggestions = was ? [] : await call("suggested_groups", { run: state.place.run });
  const cards = () => (state.bench?.overview.cards ?? []).toSorted((a, b) => naturally(a.name, b.name));
  let [name, chosen] = [was, new Set(cards().flatMap(({ id, group }) => (was && group === was ? id : [])))];

  /** @param {Card[]} members */
  const save = (members) => submit(() => edit("group", { categories: members.map(seen), under: name, was }));
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    save(cards().filter(({ id }) => chosen.has(id)));
  }
  /** @param {(typeof suggestions)[0]} suggestion */
  function suggestionView({ name: word, ids }) {
    function take() {
      [name, chosen] = [word, new Set(ids)];
      update().then(() => find("dialog input")?.focus());
    }
    return button(ids.map((id) => categoryOf(id).name).join(" + "), take, { class: "chip" });
  }
  /** @param {Card} card */
  const option = (card) =>
    h(
      "label.row",
      { key: card.id },
      h("input", {
        type: "checkbox",
        checked: chosen.has(card.id),
        onchange: () => update(void (chosen.delete(card.id) || chosen.add(card.id))),
      }),
      dot(card.colour),
      h("span.name.grow", card.name, card.group && card.group !== was && h("span.muted", ` in ${card.group}`)),
      cardPictures(card, 3),
    );
  /** @param {{ target: HTMLInputElement }} event */
  function oninput(event) {
    name = event.target.value;
  }
  return openDialog(was ? `The group “${was}”` : "Group categories", () =>
    h(
      "form",
      { onsubmit },
      h("input", {
        ...NAME_FIELD,
        type: "text",
        required: true,
        placeholder: "Name of the group",
        value: name,
        oninput,
      }),
      suggestions.length > 0 &&
        h(".row.wrap.small.suggestions", h("span.muted", "These look alike:"), suggestions.map(suggestionView)),
      h(".options.members", cards().map(option)),
      dialogFoot(was && button("Ungroup", () => save([])), h("button.primary", "Group")),
    ),
  );
}
