// Dialogs. One stays open, with its typing, until the server has accepted what it asks for.
import { inTurn, once } from "./actions.js";
import { button, problem } from "./controls.js";
import { h } from "./dom.js";
import { state, update } from "./store.js";

/** @param {string} title @param {() => Child} body */
export const openDialog = (title, body) =>
  update({ dialog: { title, body, problem: null, opener: document.activeElement } });

export const closeDialog = () => update({ dialog: null });

/** Waits for an earlier edit, and closes the dialog if `work` succeeds. @param {() => unknown} work */
export function submit(work) {
  const { dialog } = state;
  async function ifStillOpen() {
    if (state.dialog !== dialog) return;
    await work();
    closeDialog();
  }
  return once("submit", () => inTurn("edit", ifStillOpen));
}

/** @param {Child[]} buttons */
export const dialogFoot = (...buttons) => [
  state.dialog?.problem && problem(state.dialog.problem.message),
  h(".row.wrap.end", button("Cancel", closeDialog), buttons),
];

/**
 * @param {object} question
 * @param {string} question.title
 * @param {string} [question.note]
 * @param {Attributes} [question.field] The attributes of its one input, if it has one.
 * @param {string} question.confirm
 * @param {(typed: string) => unknown} question.answer
 * @param {(problem: import("./api.js").Failure) => Child} [question.instead] Offers another way after a refusal.
 */
export function ask({ title, note, field, confirm, answer, instead }) {
  let value = `${field?.value ?? ""}`;
  /** @param {{ target: HTMLInputElement }} event */
  function oninput(event) {
    value = event.target.value;
    if (state.dialog) state.dialog.problem = null;
    update();
  }
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    submit(() => answer(value));
  }
  return openDialog(title, () =>
    h(
      "form",
      { onsubmit },
      note && h("p.muted", note),
      field && h("input", { type: "text", required: true, ...field, value, oninput }),
      dialogFoot(
        state.dialog?.problem && instead?.(state.dialog.problem),
        h("button.primary", { "aria-disabled": state.working.has("edit") && "true" }, confirm),
      ),
    ),
  );
}

export function dialogView() {
  const { dialog } = state;
  /** @param {HTMLDialogElement} shown */
  function mounted(shown) {
    shown.showModal();
    shown.querySelector("input")?.select();
  }
  const onclose = () => void (state.dialog === dialog && closeDialog());
  return (
    dialog &&
    h(
      "dialog",
      { key: dialog.title, "aria-labelledby": "dialog-title", mounted, onclose },
      h("h2", { id: "dialog-title" }, dialog.title),
      dialog.body(),
    )
  );
}
