// Sharing a project by a link, and the name that a reviewer works under.
import { once, say } from "../core/actions.js";
import { call } from "../core/api.js";
import { button } from "../core/controls.js";
import { ask } from "../core/dialogs.js";
import { find, h } from "../core/dom.js";
import { REVIEWER_KEY, remember } from "../core/storage.js";
import { state, update } from "../core/store.js";
import { refresh } from "../core/sync.js";

const NAME = { type: "text", required: true, maxlength: 60, autocomplete: "name", "aria-label": "Your name" };

/** @param {string} typed */
async function takeName(typed) {
  await call("check_name", { name: typed });
  // What can be undone, and which question waits, depend on who asks.
  update({ reviewer: remember(REVIEWER_KEY, typed.trim()), bench: null });
  await refresh();
}

/** @param {Run} run */
export function nameStep({ name }) {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  function onsubmit(event) {
    event.preventDefault();
    once("name", () => takeName(`${new FormData(event.target).get("reviewer")}`));
  }
  /** @param {HTMLElement} input */
  const mounted = (input) => input.focus({ preventScroll: true });
  return h(
    "form.panel.narrow.entrance",
    { onsubmit },
    h("h2", "Who is reviewing?"),
    h("p", `“${name}” is shared. Your name goes with each of your edits, and Undo takes back only your own.`),
    h(".row", h("input.grow", { ...NAME, name: "reviewer", mounted }), h("button.primary", "Go on")),
  );
}

const askName = () =>
  ask({
    title: "Your name",
    note: "Your earlier edits stay under the name that you had then.",
    field: { ...NAME, value: state.reviewer },
    confirm: "Save",
    answer: takeName,
  });

/** @param {boolean} wanted */
const share = (wanted) => call("share", { run: state.place.run, wanted }).then(refresh);

const askRevoke = () =>
  ask({
    title: "Revoke the link?",
    note: "It stops working for everyone who has it. Their edits stay.",
    confirm: "Revoke",
    answer: () => share(false),
  });

/** Without HTTPS there is no clipboard, and the link is left selected. */
async function copy() {
  const field = /** @type {HTMLInputElement} */ (find(".share-link"));
  field.select();
  await navigator.clipboard?.writeText(field.value).then(
    () => say("Copied the link"),
    () => {},
  );
}

/** @param {Run} run */
function linkView({ id, link }) {
  if (!link) {
    return [
      h("p.muted", "A link lets others review, teach and sign off here. They cannot export, add or remove anything."),
      h(
        ".row",
        button("Make a link", () => share(true), { work: "share" }),
      ),
    ];
  }
  const value = `${location.origin}${location.pathname}#run=${id}&share=${link}`;
  const isLocal = /^(localhost|127\.|\[::1\])/.test(location.hostname);
  return [
    h("p.muted", "Anyone with this link can review this project, and do nothing else."),
    h(
      ".row.wrap",
      h("input.grow.share-link", { type: "text", readonly: true, value, "aria-label": "The link" }),
      button("Copy", copy),
      button("Revoke", askRevoke),
    ),
    isLocal &&
      h(
        "p.notice",
        "This address works on this machine alone. For others, start cdad with --host 0.0.0.0 and CDAD_PASSWORD, and copy the link from its address on your network.",
      ),
  ];
}

/** @param {Run} run */
export const sharingView = (run) =>
  h(
    "section.panel.stack.sharing",
    h("h2", "Reviewers"),
    run.own && linkView(run),
    state.reviewer &&
      h(".row.wrap", h("p.about", "You review as ", h("strong", state.reviewer), "."), button("Change", askName)),
  );
