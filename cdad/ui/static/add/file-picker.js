// A button that opens the browser's own picker.
import { h } from "../core/dom.js";
import { chosenFiles } from "./upload.js";

/**
 * No ending is filtered out: files are known by their content, and a scanner's have none.
 * @param {string} label @param {"webkitdirectory" | "multiple"} kind @param {(files: import("./upload.js").Found[]) => unknown} take
 */
export function filePicker(label, kind, take) {
  /** @param {{ target: HTMLInputElement & { files: FileList } }} event */
  function onchange({ target }) {
    take(chosenFiles(target.files));
    target.value = "";
  }
  return [
    h("button", { type: "button", onclick: ({ currentTarget }) => currentTarget.nextElementSibling.click() }, label),
    h("input", { key: kind, type: "file", hidden: true, [kind]: true, accept: kind === "multiple" && "*/*", onchange }),
  ];
}
