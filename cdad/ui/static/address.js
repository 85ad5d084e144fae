// A place in the page, to and from the part of the address after the #.

export const STEPS = /** @type {const} */ (["add", "train", "review", "export", "runs"]);
export const SORTS = { typical: "Most typical first", uncertain: "Least certain first", name: "By file name" };

/** The gallery with all images. Any other view of it starts from here. */
export const ALL_IMAGES = { category: null, doubtful: false, like: null, lasso: null, filter: "", page: 1 };

/** @type {Place} */
export const NOWHERE = { step: null, run: null, ...ALL_IMAGES, sort: "typical", image: null };

/** Anything that makes no sense is left out. @param {string} hash @returns {Place} */
export function parse(hash) {
  const text = hash.replace(/^#/, "");
  const given = new URLSearchParams(/^[0-9a-f]{32}$/.test(text) ? `run=${text}` : text);
  /** @param {string} name @param {RegExp} shape */
  const shaped = (name, shape) => given.get(name)?.match(shape)?.[0] ?? null;
  /** @param {string} name @param {RegExp} shape */
  const number = (name, shape = /^\d{1,9}$/) => (shaped(name, shape) === null ? null : Number(given.get(name)));
  return {
    step: STEPS.find((step) => step === given.get("step")) ?? null,
    run: given.get("run") || null,
    category: number("category", /^(-1|\d{1,9})$/),
    doubtful: given.get("doubtful") === "true",
    like: number("like"),
    lasso: shaped("lasso", /^[0-9a-z]{1,5}(\.[0-9a-z]{1,5})*$/),
    filter: given.get("filter") ?? "",
    sort: Object.keys(SORTS).find((sort) => sort === given.get("sort")) ?? NOWHERE.sort,
    page: number("page") || 1,
    image: number("image"),
  };
}

/** @param {Place} place */
export function address(place) {
  const names = /** @type {(keyof Place)[]} */ (Object.keys(NOWHERE));
  const given = names.filter((name) => place[name] !== NOWHERE[name]);
  return `#${new URLSearchParams(given.map((name) => [name, `${place[name]}`]))}`;
}

/** Rows as the gaps between them, which keeps the address short. @param {number[]} rows */
export const packRows = (rows) =>
  rows
    .toSorted((a, b) => a - b)
    .map((row, index, sorted) => (row - (sorted[index - 1] ?? 0)).toString(36))
    .join(".");

/** @param {string} packed */
function unpackRows(packed) {
  let row = 0;
  return packed.split(".").map((gap) => {
    row += Number.parseInt(gap, 36);
    return row;
  });
}

/** What the server needs to fill the gallery. @param {Place} place */
export const queryOf = ({ category, doubtful, like, lasso, filter, sort, page }) => ({
  category,
  review: doubtful,
  like,
  rows: lasso === null ? null : unpackRows(lasso),
  text: filter,
  sort,
  page: page - 1,
});

/** Whether two places show the same tiles. @param {Place} one @param {Place} other */
export const sameView = (one, other) =>
  address({ ...one, step: null, image: null }) === address({ ...other, step: null, image: null });
