// A place in the page, to and from the part of the address after the #.

export const STEPS = /** @type {const} */ ([
  "add",
  "train",
  "review",
  "clean",
  "teach",
  "check",
  "counts",
  "export",
  "try",
  "project",
  "history",
  "runs",
]);
export const SORTS = {
  typical: "Most typical first",
  odd: "Oddest first",
  uncertain: "Least certain first",
  name: "By file name",
};
const ORDERS = /** @type {Place["sort"][]} */ ([...Object.keys(SORTS), "column"]);
const KINDS = /** @type {const} */ (["junk", "duplicate", "label", "outlier"]);

/** The gallery with all images. Any other view of it starts from here. */
export const ALL_IMAGES = {
  category: null,
  group: null,
  words: null,
  picture: null,
  doubtful: false,
  moved: false,
  disputed: false,
  like: null,
  lasso: null,
  note: null,
  filter: "",
  page: 1,
};

/** What has no bearing on the gallery. */
const BESIDE = {
  step: null,
  image: null,
  skipped: null,
  goal: 95,
  stopped: false,
  labelled: null,
  sheet: 1,
  kind: null,
  by: null,
  other: null,
  truth: null,
  shares: false,
  level: /** @type {Level} */ ("category"),
  focus: null,
};

/** @type {Place} */
export const NOWHERE = { ...BESIDE, run: null, ...ALL_IMAGES, batch: null, column: null, value: null, sort: "typical" };

const PACKED_ROWS = /^[0-9a-z]{1,5}(\.[0-9a-z]{1,5})*$/;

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
    category: number("category", /^(-[12]|\d{1,9})$/),
    doubtful: given.get("doubtful") === "true",
    moved: given.get("moved") === "true",
    disputed: given.get("disputed") === "true",
    batch: given.get("batch") || null,
    group: given.get("group") || null,
    words: given.get("words") || null,
    picture: shaped("picture", /^[0-9a-f]{16}$/),
    column: given.get("column") || null,
    value: given.get("value") || null,
    kind: KINDS.find((kind) => kind === given.get("kind")) ?? null,
    by: given.get("by") || null,
    other: shaped("other", /^[0-9a-f]{32}$/),
    truth: given.get("truth") || null,
    shares: given.get("shares") === "true",
    level: given.get("level") === "group" ? "group" : NOWHERE.level,
    focus: number("focus"),
    labelled: number("labelled", /^(-2|\d{1,9})$/),
    sheet: number("sheet") || 1,
    like: number("like"),
    lasso: shaped("lasso", PACKED_ROWS),
    note: given.get("note") || null,
    filter: given.get("filter") ?? "",
    sort: ORDERS.find((sort) => sort === given.get("sort")) ?? NOWHERE.sort,
    page: number("page") || 1,
    image: number("image"),
    stopped: given.get("stopped") === "true",
    skipped: shaped("skipped", PACKED_ROWS),
    goal: number("goal", /^(100|\d{1,2}(\.\d{1,2})?)$/) || NOWHERE.goal,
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

/** @param {string | null} packed */
export function unpackRows(packed) {
  let row = 0;
  return (packed?.split(".") ?? []).map((gap) => {
    row += Number.parseInt(gap, 36);
    return row;
  });
}

/** What the server needs to fill the gallery. @param {Place} place */
export const queryOf = ({
  category,
  doubtful,
  moved,
  disputed,
  batch,
  like,
  lasso,
  filter,
  sort,
  page,
  group,
  words,
  picture,
  column,
  value,
}) => ({
  group,
  words,
  picture,
  column,
  value,
  category,
  review: doubtful,
  moved,
  disputed,
  batch,
  like,
  rows: lasso === null ? null : unpackRows(lasso),
  text: filter,
  sort,
  page: page - 1,
});

/** Whether two places hold the same images, on whichever page and in whichever order. @param {Place} one @param {Place} other */
export const sameImages = (one, other) => sameView({ ...one, page: other.page, sort: other.sort }, other);

/** Whether two places show the same tiles. @param {Place} one @param {Place} other */
export const sameView = (one, other) => address({ ...one, ...BESIDE }) === address({ ...other, ...BESIDE });
