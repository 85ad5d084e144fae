// One picture that is chosen, pasted or dropped, as the arguments of a call.
import { state } from "./store.js";

/** @param {ClipboardEvent | DragEvent} event */
export const fileIn = (event) => ("clipboardData" in event ? event.clipboardData : event.dataTransfer)?.files[0];

/** @param {File} file @returns {Promise<{ run: string | null, name: string, data: string }>} */
export const sendable = (file) =>
  new Promise((resolve, reject) => {
    const most = state.site.limits.file_megabytes;
    if (file.size > most * 1e6) throw new Error(`${file.name} is larger than the limit of ${most} MB.`);
    const { run } = state.place;
    const reader = Object.assign(new FileReader(), {
      onload: () => resolve({ run, name: file.name, data: `${reader.result}`.replace(/^[^,]*,?/, "") }),
      onerror: () => reject(new Error(`${file.name} cannot be read. Give one image.`)),
    });
    reader.readAsDataURL(file);
  });
