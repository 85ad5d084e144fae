// The list of past runs.
import { call } from "./api.js";
import { action, ask, fill, h, textField, when } from "./dom.js";

const STATES = { done: "Finished", queued: "Waiting", running: "Running", failed: "Stopped", cancelled: "Cancelled" };

export function runList(open, onchange) {
  const element = h("section.panel.runs");

  function row({ id: run, name, state, created, expires }) {
    async function rename() {
      const typed = await ask("Name this run", textField("Name", name), "Save");
      if (typed) await call("name_run", { run, name: typed }).then(() => refresh(run));
    }
    async function remove() {
      const note = "Its corrections and uploaded copies go with it. Your own files are not touched.";
      if (await ask(`Delete “${name}”?`, null, "Delete", note)) await call("delete", { run }).then(() => refresh(run));
    }
    const dates = `${STATES[state]} · started ${when(created)}${expires ? ` · kept until ${when(expires)}` : ""}`;
    return h(
      ".row.run",
      h(".grow", h("strong", name), h("p.muted", dates)),
      h("button.primary", { onclick: action(() => open(run)) }, "Open"),
      h("button", { onclick: action(rename) }, "Rename"),
      h("button", { onclick: action(remove) }, "Delete"),
    );
  }

  async function refresh(changed) {
    const runs = await call("runs");
    if (changed) onchange(changed, runs.find((run) => run.id === changed));
    const empty = h("p.empty", "No runs yet. Add images, or try the demo, and they will be listed here.");
    fill(element, h("h2", "Your runs"), runs.length ? runs.map(row) : empty);
  }
  action(() => refresh())();
  return element;
}
