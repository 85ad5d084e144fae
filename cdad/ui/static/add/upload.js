// From dropped or chosen files to uploads that keep their subfolders, which Gradio's own upload loses.
import { call, sendBlob } from "../core/api.js";
import { state } from "../core/store.js";
import { count, number } from "../core/words.js";

/** @typedef {{ path: string, file: File }} Found */

const BATCH_FILES = 500;
const BATCH_BYTES = 32e6;

/** @param {string} name */
const hidden = (name) => name.startsWith(".") || /^(__MACOSX|[#@]recycle|\$recycle\.bin)$/i.test(name);

/** @param {Found} found */
const isArchive = ({ path }) => /^[^/]*\.(zip|7z|rar|tgz|tar(\.(gz|bz2|xz))?)$/i.test(path);

/** @param {any} entry @param {string} prefix @param {Found[]} found */
async function walk(entry, prefix, found) {
  if (hidden(entry.name) || found.length > state.site.limits.files) return;
  if (entry.isFile) {
    found.push({ path: prefix + entry.name, file: await new Promise((ok, fail) => entry.file(ok, fail)) });
    return;
  }
  const reader = entry.createReader();
  for (;;) {
    // Each call gives at most 100 entries.
    const children = await new Promise((ok, fail) => reader.readEntries(ok, fail));
    if (!children.length) return;
    for (const child of children) await walk(child, `${prefix}${entry.name}/`, found);
  }
}

/** The entries can be taken only during the event. @param {DataTransfer} dropped */
export async function droppedFiles(dropped) {
  const entries = [...dropped.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  if (!entries.length) throw new Error("That is not a file. Drop a folder or a ZIP from your file manager.");
  /** @type {Found[]} */
  const found = [];
  try {
    for (const entry of entries) await walk(entry, "", found);
  } catch {
    throw new Error("The browser could not read all of that. Use Choose a folder, or zip it first.");
  }
  return found;
}

/** @param {FileList} files */
export const chosenFiles = (files) =>
  [...files]
    .map((file) => ({ path: file.webkitRelativePath || file.name, file }))
    .filter(({ path }) => !path.split("/").slice(1).some(hidden));

/** Each archive is an upload of its own, and the rest is one more. @param {Found[]} found */
export function separate(found) {
  if (!found.length) throw new Error("That folder is empty. Add one that holds images.");
  const rest = found.filter((one) => !isArchive(one));
  return [...(rest.length ? [rest] : []), ...found.filter(isArchive).map((zip) => [zip])];
}

/** @param {Found[]} found */
function* batchesOf(found) {
  for (let next = 0; next < found.length; ) {
    const batch = [];
    for (let size = 0; next < found.length && batch.length < BATCH_FILES && size < BATCH_BYTES; next++) {
      size += found[next].file.size;
      batch.push(found[next]);
    }
    yield batch;
  }
}

/** @param {Found[]} found */
const bytesOf = (found) => found.reduce((sum, { file }) => sum + file.size, 0);

/** @param {Found[]} found */
const topsOf = (found) => [...new Set(found.map(({ path }) => path.split("/")[0]))];

/** @param {Found[]} found */
export function nameOf(found) {
  const tops = topsOf(found);
  return tops.length > 3 ? `${tops[0]} and ${number(tops.length - 1)} more` : tops.join(", ");
}

/** @param {Found[]} found */
export function checkLimits(found) {
  const { files, total_megabytes: most } = state.site.limits;
  const limit = found.length > files ? count(files, "file") : bytesOf(found) > most * 1e6 && `${number(most)} MB`;
  if (limit) throw new Error(`That is more than the limit of ${limit}. Add a part of it.`);
}

/** @param {Found[]} found @param {(share: number) => unknown} [progress] @returns {Promise<Part>} */
export async function upload(found, progress) {
  const [name, bytes, zipped] = [nameOf(found), bytesOf(found), isArchive(found[0])];
  const oneFolder = topsOf(found).length === 1 && found[0].path.includes("/");
  const batches = [];
  let sent = 0;
  for (const batch of batchesOf(found)) {
    const blob = new Blob(batch.map(({ file }) => file));
    /** @type {[string, number][]} */
    const listed = batch.map(({ path, file }) => [oneFolder ? path.slice(name.length + 1) : path, file.size]);
    batches.push({ upload: await sendBlob(blob), files: listed });
    sent += blob.size;
    progress?.(sent / (bytes || 1));
  }
  return { name, upload: await call("upload", { name, batches, zipped }), loose: !oneFolder && !zipped };
}
