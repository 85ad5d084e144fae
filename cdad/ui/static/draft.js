// What has been added to the zones, and the settings. A part joins a zone only once the server has read it.
import { asFailure, call } from "./api.js";
import { remember } from "./storage.js";
import { DRAFT_KEY, state, update } from "./store.js";
import { separate, upload } from "./upload.js";

const SIDES = /** @type {Side[]} */ (["source", "target", "batch"]);
const ESTIMATE_MILLISECONDS = 400;

/** Each zone does one thing at a time. @type {Record<Side, Promise<unknown>>} */
const queues = { source: Promise.resolve(), target: Promise.resolve(), batch: Promise.resolve() };
/** The parts that each zone's preview is of. */
const previewed = { source: "[]", target: "[]", batch: "[]" };

function save() {
  remember(DRAFT_KEY, JSON.stringify(state.draft));
  update();
}

/** @param {Part[]} parts */
const uploadsOf = (parts) => parts.flatMap((part) => part.upload ?? []);

/** Uploads that no zone shows are of no use to anyone. @param {Part[]} parts */
function discard(parts) {
  const shown = new Set(uploadsOf(Object.values(state.draft.parts).flat()));
  const uploads = uploadsOf(parts).filter((token) => !shown.has(token));
  if (uploads.length) call("discard", { uploads }).catch(() => {}); // Otherwise they expire.
}

/**
 * @param {Side} side @param {() => Promise<unknown>} work
 * @returns {Promise<boolean>} Whether it went through. If not, the zone says why.
 */
function inZone(side, work, { quietly = false } = {}) {
  const zone = state.zones[side];
  const done = queues[side].then(async () => {
    if (!quietly) Object.assign(zone, { errors: [], progress: 0 });
    update();
    await work().catch((error) =>
      quietly && error.kind === "away" ? null : zone.errors.push(asFailure(error).message),
    );
    zone.progress = null;
    update();
    estimateSoon();
    return !zone.errors.length;
  });
  queues[side] = done;
  return done;
}

/** Makes `parts` the zone's, unless the server refuses them. @param {Side} side @param {Part[]} parts */
async function accept(side, parts) {
  /** @type {Preview | null} */
  const preview = parts.length
    ? await call("preview", { side: side === "source" ? side : "target", places: parts })
    : null;
  const before = state.draft.parts[side];
  state.zones[side].preview = preview;
  state.draft.parts[side] = parts;
  previewed[side] = JSON.stringify(parts);
  save();
  discard(before);
  if (preview?.unchecked) inZone(side, () => acceptWhatIsLeft(side, state.draft.parts[side]), { quietly: true });
}

/** For parts that were good once, but may since have been moved or deleted. @param {Side} side @param {Part[]} parts */
async function acceptWhatIsLeft(side, parts) {
  try {
    await accept(side, parts);
  } catch (error) {
    const { part, message } = asFailure(error);
    if (part === undefined) throw error;
    state.zones[side].errors.push(message);
    await acceptWhatIsLeft(side, parts.toSpliced(part, 1));
  }
}

/** @param {Side} side @param {Promise<import("./upload.js").Found[]> | import("./upload.js").Found[]} files */
export const addFiles = (side, files) =>
  inZone(side, async () => {
    const zone = state.zones[side];
    for (const group of separate(await files)) {
      const part = await upload(group, (progress) => update(void Object.assign(zone, { progress })));
      await accept(side, [...state.draft.parts[side], part]).catch((error) => {
        zone.errors.push(error.message);
        discard([part]);
      });
    }
  });

/** @param {Side} side @param {string} text */
export function typePath(side, text) {
  state.draft.typed[side] = text;
  save();
}

/** The field holds one path, which takes the place of the one before. @param {Side} side */
export const readPath = (side) =>
  inZone(side, () => {
    const path = state.draft.typed[side].trim();
    const others = state.draft.parts[side].filter((part) => !part.path);
    const name = path.replace(/^["']|["']$/g, "");
    const part = state.draft.parts[side].find((old) => old.path === path) ?? { name, path };
    return path ? accept(side, [...others, part]) : acceptWhatIsLeft(side, others);
  });

/** @param {Side} side @param {Part} part */
export const removePart = (side, part) =>
  inZone(side, () => {
    if (part.path) typePath(side, "");
    const others = state.draft.parts[side].filter((other) => JSON.stringify(other) !== JSON.stringify(part));
    return acceptWhatIsLeft(side, others);
  });

/** An answer stays with the part that it is about. @param {Side} side @param {number} index @param {Part["answers"]} answers */
export const answer = (side, index, answers) =>
  inZone(side, () => {
    const parts = state.draft.parts[side];
    return accept(side, parts.with(index, { ...parts[index], answers }));
  });

/** @param {Side} side @param {Part[]} parts */
export function fillZone(side, parts) {
  typePath(side, parts.find((part) => part.path)?.path ?? "");
  return inZone(side, () => acceptWhatIsLeft(side, parts));
}

/** Reads each zone again whose preview is not of its parts. @param {Draft} draft */
export function restoreDraft(draft) {
  update({ draft });
  for (const side of SIDES) {
    const stale = () => previewed[side] !== JSON.stringify(state.draft.parts[side]);
    if (stale())
      inZone(side, async () => stale() && acceptWhatIsLeft(side, state.draft.parts[side]), { quietly: true });
  }
  estimateSoon();
}

/** Tells the server which uploads are still shown, and learns of any that went with a run. */
export async function holdUploads() {
  const uploads = uploadsOf(Object.values(state.draft.parts).flat());
  const gone = uploads.length ? await call("hold", { uploads }) : [];
  const unread = SIDES.filter((side) => previewed[side] !== JSON.stringify(state.draft.parts[side]));
  const bereft = SIDES.filter((side) => uploadsOf(state.draft.parts[side]).some((token) => gone.includes(token)));
  for (const side of bereft) previewed[side] = "";
  if (unread.length || bereft.length) restoreDraft(state.draft);
}

/** @param {Partial<Settings>} changes */
export function changeSettings(changes) {
  Object.assign(state.draft.settings, changes);
  save();
  estimateSoon();
}

let estimateTimer = 0;

function estimateSoon() {
  clearTimeout(estimateTimer);
  const mine = setTimeout(async () => {
    const [source, target] = [state.zones.source.preview, state.zones.target.preview];
    const probes = [...(source?.probes ?? []), ...(target?.probes ?? [])];
    const asked = {
      settings: state.draft.settings,
      source: source?.count ?? 0,
      target: target?.different ?? (source?.rest || null),
      probes,
    };
    const found = await call("estimate", asked).then(
      (estimate) => ({ estimate, badSetting: null }),
      ({ field, message }) => ({ estimate: {}, badSetting: field ? { field, message } : null }),
    );
    if (mine === estimateTimer) update(found);
  }, ESTIMATE_MILLISECONDS);
  estimateTimer = mine;
}
