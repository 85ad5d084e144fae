// The search box. Typing narrows by file name at once, and Enter looks at what the images show.
import { filePicker } from "../add/file-picker.js";
import { once } from "../core/actions.js";
import { call } from "../core/api.js";
import { button, problem, searchBox } from "../core/controls.js";
import { h } from "../core/dom.js";
import { fileIn, sendable } from "../core/one-picture.js";
import { state } from "../core/store.js";
import { go } from "../core/sync.js";
import { count } from "../core/words.js";
import { showView } from "./focus.js";

/** @param {string} text */
const searchWords = (text) => text.trim() && go({ words: text.trim(), picture: null, filter: "", like: null, page: 1 });

/** @param {File | undefined} file */
const searchPicture = (file) =>
  file && once("search", async () => showView({ picture: await call("search_picture", await sendable(file)) }));

/** A picture that is pasted or dropped anywhere in Review. @param {ClipboardEvent | DragEvent} event */
export function onPicture(event) {
  if (state.place.step === "review" && state.bench && !state.dialog) searchPicture(fileIn(event));
}

export function searchView() {
  const { filter, words } = state.place;
  /** @param {string} text */
  const type = (text) => go({ filter: text, words: null, page: 1 }, { replace: Boolean(filter && text) });
  /** @param {KeyboardEvent & { target: HTMLInputElement }} event */
  const onkeydown = (event) => void (event.key === "Enter" && !event.isComposing && searchWords(event.target.value));
  return [
    searchBox("Search", words ?? filter, type, {
      class: "filter",
      placeholder: "Words or a file name",
      onkeydown,
    }),
    filePicker("By picture…", "multiple", (files) => searchPicture(files[0]?.file)),
  ];
}

/** What a search is doing, or could do. @param {Bench} bench */
export function searchNote({ place, gallery }) {
  const { filter, words, run } = state.place;
  if (state.working.has("search") || (words && words !== place.words))
    return h("p.notice", { role: "status" }, "Searching…");
  if (gallery.problem) return problem(gallery.problem);
  if (gallery.unread) {
    const left = `${count(gallery.unread, "image")} left`;
    return h("p.notice", { role: "status" }, `Reading the images for words, which is done once: ${left}.`);
  }
  const mounted = () => call("warm_words", { run }).catch(() => {});
  return (
    filter.trim() &&
    h(
      "p.row.wrap.search-offer",
      button(`Find pictures of “${filter.trim()}”`, () => searchWords(filter), { class: "chip primary" }),
      h("span.muted.small", "or press Enter"),
      !gallery.count && h("span", { key: "warm", mounted }),
    )
  );
}
