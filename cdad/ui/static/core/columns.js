// The metadata's columns. Each one's values are fetched when they are first needed.
import { call } from "./api.js";
import { state, update } from "./store.js";

/** @type {Map<string, ColumnValues | null>} */
const fetched = new Map();

/** For a select. The slash keeps a name such as 2024 in its place. @param {string[]} names @param {(name: string) => string} [worded] */
export const optionsOf = (names, worded = (name) => name) =>
  Object.fromEntries(names.map((name) => [`/${name}`, worded(name)]));

/** With the batch, if there are several. @param {Overview} overview */
export const columnNames = ({ columns, batches }) => [
  ...(batches.length > 1 ? ["batch"] : []),
  ...columns.map(({ name }) => name),
];

/** Changes whenever the column does. @param {string} name */
export const columnKey = (name) =>
  `${state.bench?.identity} ${name} ${state.bench?.overview.columns.find((column) => column.name === name)?.key}`;

/** Null until they have come. @param {string} name */
export function valuesOf(name) {
  const key = columnKey(name);
  if (!fetched.has(key)) {
    fetched.set(key, null);
    call("column", { run: state.place.run, name }).then(
      (values) => update(void fetched.set(key, values)),
      () => setTimeout(() => fetched.delete(key), 2000),
    );
  }
  return fetched.get(key) ?? null;
}
