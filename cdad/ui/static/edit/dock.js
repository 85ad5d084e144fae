// The strip at the foot of the window: the connection, and how the last action went.
import { button } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state, update } from "../core/store.js";
import { showMoved, undo } from "./edits.js";

function connectionView() {
  if (state.connection === "up") return null;
  const signedOut = state.connection === "signed-out";
  return h(
    ".row.bar.warning.connection",
    { role: "alert" },
    h(
      "span.grow",
      signedOut
        ? "You have been signed out."
        : "The server is not answering. The page carries on by itself once it is back.",
    ),
    signedOut && button("Sign in", () => location.reload(), { class: "primary" }),
  );
}

function messageView() {
  if (!state.message) return null;
  const { text, error, undoes } = state.message;
  const overview = state.bench?.overview;
  const isLatest = undoes && undoes === overview?.version;
  const showingMoved = state.place.step === "review" && state.place.moved;
  return h(
    ".row.bar.message",
    { class: error && "error" },
    h("span.grow", text),
    isLatest && overview.moved > 0 && !showingMoved && button("Show", showMoved, { title: "The images that moved" }),
    isLatest && button("Undo this", undo, { work: "edit" }),
    error && button("Dismiss", () => update({ message: null })),
  );
}

/** @param {Child} [tools] Goes lowest, where a message that comes or goes does not move it. */
export const dock = (tools) => h(".dock", connectionView(), h("", { role: "status" }, messageView()), tools);
