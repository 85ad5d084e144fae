// Adding a table of metadata to a finished run.
import { discard } from "../add/draft.js";
import { filePicker } from "../add/file-picker.js";
import { checkLimits, upload } from "../add/upload.js";
import { once, say } from "../core/actions.js";
import { call } from "../core/api.js";
import { button } from "../core/controls.js";
import { dialogFoot, openDialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { state, update } from "../core/store.js";
import { go, refresh } from "../core/sync.js";

/** @param {string} title @param {string} question @param {Record<string, string>} options @param {(value: string) => unknown} choose */
const offer = (title, question, options, choose) =>
  openDialog(title, () => [
    h("p", question),
    h(
      ".row.wrap",
      Object.entries(options).map(([value, words]) => button(words, () => choose(value), { work: "edit" })),
    ),
    dialogFoot(),
  ]);

/** @param {Part} place @param {string | null} batch @returns {Promise<unknown>} */
async function join(place, batch) {
  const before = state.bench?.overview.columns.map(({ name }) => name);
  const reply = await call("add_metadata", { run: state.place.run, place, batch });
  if ("question" in reply) {
    const answered = (/** @type {string} */ value) => ({
      ...place,
      answers: { ...place.answers, [reply.setting]: value },
    });
    return offer(place.name, reply.question, reply.options, (value) => join(answered(value), batch));
  }
  update({ dialog: null });
  discard([place]);
  await refresh();
  const fresh = state.bench?.overview.columns.find(({ name }) => !before?.includes(name));
  if (fresh) await go({ by: fresh.name });
  return say(reply.notes?.join(" ") ?? "", { undoes: reply.version });
}

/** @param {Overview} overview */
export const tablePicker = ({ batches }) =>
  filePicker("Add a table…", "multiple", (files) =>
    once("edit", async () => {
      if (!files.length) return;
      checkLimits(files);
      const place = await upload(files);
      if (batches.length === 1) return join(place, null);
      const options = Object.fromEntries([["", "All of them"], ...batches.map(({ name }) => [`/${name}`, name])]);
      return offer(place.name, "Which batch is it about?", options, (chosen) => join(place, chosen.slice(1) || null));
    }),
  );
