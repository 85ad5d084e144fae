// The list of past runs, and the repair of one that is damaged.
import { NOWHERE } from "../core/address.js";
import { call } from "../core/api.js";
import { button, link } from "../core/controls.js";
import { ask, closeDialog, openDialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { state } from "../core/store.js";
import { refresh } from "../core/sync.js";
import { joined, when } from "../core/words.js";
import { OWNERS_WAY_IN } from "../entrance.js";
import { againButton, settingsLine } from "../train/train.js";

/** @type {Record<string, string>} */
const STATES = {
  done: "Finished",
  queued: "Waiting",
  running: "Running",
  failed: "Stopped",
  cancelled: "Cancelled",
  missing: "Not found",
};

/** @param {ListedRun} run */
const askName = ({ id: run, name: value }) =>
  ask({
    title: "Name this run",
    field: { "aria-label": "Name", value, maxlength: 120 },
    confirm: "Save",
    answer: (name) => call("name_run", { run, name }).then(refresh),
  });

/** @param {ListedRun} run */
const askDelete = ({ id: run, name, folder }) =>
  ask({
    title: folder ? `Remove “${name}” from this list?` : `Delete “${name}”?`,
    note: folder
      ? `The run stays in ${folder}, with its corrections.`
      : "Its batches, its corrections and its downloads go with it, and so do the uploaded images that no other run was given. Your own files are not touched.",
    confirm: folder ? "Remove" : "Delete",
    answer: () => call("delete", { run }).then(refresh),
  });

/** @param {ListedRun} run */
function row(run) {
  const { id, name, created, expires, folder, own, result, quality } = run;
  const dates = [
    STATES[run.state],
    `${folder ? "first opened" : "started"} ${when(created)}`,
    expires && `kept until ${when(expires)}`,
    folder,
  ];
  return h(
    "li.row.wrap.run",
    { key: id },
    h(
      ".about",
      h("strong", name),
      result && h("p", result),
      quality && h("p", quality),
      settingsLine(run),
      h("p.muted", joined(dates)),
    ),
    h(
      ".row.wrap",
      link(id === state.place.run ? { step: null } : { ...NOWHERE, run: id }, { class: "button primary" }, "Open"),
      againButton(run),
      own && [button("Rename", () => askName(run)), button(folder ? "Remove" : "Delete", () => askDelete(run))],
    ),
  );
}

export function runsStep() {
  const { runs } = state;
  const empty = h(
    "p.empty",
    runs ? "No runs yet. Add images, or try the demo, and they will be listed here." : "Opening…",
  );
  return h(
    "section.panel.narrow.runs",
    h("h2", "Your runs"),
    runs?.length ? h("ul", runs.map(row)) : empty,
    state.site.public &&
      !state.site.guest &&
      state.site.hasOwner &&
      h("p.muted", "You are a visitor here. Is this your server? ", OWNERS_WAY_IN),
  );
}

/** @param {string[]} lines */
const listed = (lines) =>
  h(
    "ul.damaged",
    lines.map((line) => h("li", line)),
  );

async function repair() {
  /** @type {string[]} */
  const outcomes = await call("repair", { run: state.place.run });
  await refresh();
  openDialog("What was restored", () => [
    listed(outcomes.length ? outcomes : ["Nothing is damaged."]),
    h(".row.end", button("Close", closeDialog, { class: "primary" })),
  ]);
}

export function damageView() {
  const { run, site, problem, damaged } = state;
  if (!run?.damage?.length && !(problem && damaged)) return null;
  const mayRepair = run ? run.own : !site.guest;
  return h(
    "section.notice.damage.stack",
    { role: "alert" },
    h("strong", "This project is damaged."),
    listed(run?.damage ?? []),
    h("p", `${mayRepair ? "You" : "Its owner"} can restore it from its backups, and rebuild what can be derived.`),
    mayRepair && h(".row", button("Repair", repair, { work: "repair", class: "primary" })),
  );
}
