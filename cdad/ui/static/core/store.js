// The page's one state. Everything is drawn from it, again after each change.
import { parse } from "./address.js";
import { REVIEWER_KEY, recall, recallObject, remember } from "./storage.js";

export const DRAFT_KEY = "cdad-draft";
const LOOKS_KEY = "cdad-looks";

export const ZONES = /** @type {Side[]} */ (["source", "target", "batch", "labelled"]);

/** @template T @param {(side: Side) => T} make */
export const eachZone = (make) =>
  /** @type {Record<Side, T>} */ (Object.fromEntries(ZONES.map((side) => [side, make(side)])));

/** @type {Settings} */
export const NO_SETTINGS = {
  preset: "default",
  train: "auto",
  backbone: "",
  clusters: "",
  seed: "",
  classes: "",
  prompt: "",
  words: "",
  extra: "",
};

/** @returns {Draft} */
export function storedDraft() {
  /** @type {Partial<Draft>} */
  const { parts, typed, awaited, settings } = recallObject(DRAFT_KEY, {});
  return {
    parts: eachZone((side) => parts?.[side] ?? []),
    typed: eachZone((side) => typed?.[side] ?? ""),
    awaited: eachZone((side) => awaited?.[side] ?? []),
    settings: { ...NO_SETTINGS, ...settings },
  };
}

/** @returns {Zone} */
const emptyZone = () => ({
  preview: null,
  refusal: null,
  errors: [],
  dismissed: 0,
  arriving: [],
  pending: 0,
  progress: null,
  over: false,
});

/** @type {State} */
export const state = {
  site: {
    public: true,
    guest: false,
    hasOwner: false,
    limits: { files: 0, file_megabytes: 0, total_megabytes: 0, keep_hours: null },
    stages: {},
    demoReady: false,
    shown: null,
  },
  place: parse(location.hash),
  connection: "up",
  unanswered: null,
  problem: null,
  runs: null,
  run: null,
  bench: null,
  selection: new Map(),
  cursor: null,
  dropped: new Set(),
  unsaved: new Set(),
  draft: storedDraft(),
  zones: eachZone(emptyZone),
  estimate: {},
  exporting: { rows: "all", convert: false, batch: "", level: "category", split: "", withSource: false },
  spread: false,
  folded: new Set(),
  adding: { name: "", discover: true },
  reviewer: recall(REVIEWER_KEY) ?? "",
  badSetting: null,
  dialog: null,
  message: null,
  working: new Set(),
  looks: recallObject(LOOKS_KEY, { tile: 120, cardSort: "size", map: null }),
  cardSearch: "",
  cardsOpen: false,
};

let draw = () => {};
/** @type {Promise<void> | null} */
let drawing = null;

/** @param {() => void} work */
export function drawWith(work) {
  draw = work;
}

/** Resolves once the change is in the document. @param {Partial<State>} [changes] */
export function update(changes) {
  Object.assign(state, changes);
  drawing ??= Promise.resolve().then(() => {
    drawing = null;
    draw();
  });
  return drawing;
}

/** @param {Partial<State["looks"]>} changes */
export function setLooks(changes) {
  update({ looks: { ...state.looks, ...changes } });
  remember(LOOKS_KEY, JSON.stringify(state.looks));
}
