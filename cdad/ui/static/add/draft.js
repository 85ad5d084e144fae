// What the zones hold, and the settings. Each zone's preview is the server's reading of just that.
import { say } from "../core/actions.js";
import { asFailure, call } from "../core/api.js";
import { find } from "../core/dom.js";
import { remember } from "../core/storage.js";
import { DRAFT_KEY, eachZone, state, update, ZONES } from "../core/store.js";
import { count } from "../core/words.js";

const TYPING_MILLISECONDS = 400;

/** Each zone does one thing at a time. @type {Record<Side, Promise<unknown>>} */
const queues = eachZone(() => Promise.resolve());
/** The request that each zone's preview answers. */
const previewed = eachZone(() => "");

/** Whether the zone adds to a project, whose settings are settled. @param {Side} side */
export const isFurther = (side) => side === "batch" || side === "labelled";

export function save() {
  remember(DRAFT_KEY, JSON.stringify(state.draft));
  update();
}

/** What tells a part from the others. @param {Part} part */
export const keyOf = (part) => part.upload ?? part.name;

/** @param {Part[]} parts @param {Part} part */
const without = (parts, part) => parts.filter((other) => keyOf(other) !== keyOf(part));

/** @param {Part[]} parts */
const uploadsOf = (parts) => parts.flatMap((part) => part.upload ?? []);

/** Uploads that no zone shows are of no use to anyone. @param {Part[]} parts */
export function discard(parts) {
  const shown = new Set(uploadsOf(Object.values(state.draft.parts).flat()));
  const uploads = uploadsOf(parts).filter((token) => !shown.has(token));
  if (uploads.length) call("discard", { uploads }).catch(() => {}); // Otherwise they expire.
}

/** @param {BeforeUnloadEvent} event */
const askBeforeLeaving = (event) => void (ZONES.some((side) => state.zones[side].pending) && event.preventDefault());

/** @param {Side} side @param {string} message */
export function complain(side, message) {
  state.zones[side].errors.push(message);
}

/**
 * Puts work in the zone's queue. Errors go when the person acts again, and not when queued work begins,
 * which may be before anyone has seen them. Work that is done `quietly` holds nobody up.
 * @param {Side} side @param {() => unknown} work
 */
export function inZone(side, work, { quietly = false } = {}) {
  const zone = state.zones[side];
  if (!quietly) {
    zone.dismissed = zone.errors.length;
    zone.pending++;
    addEventListener("beforeunload", askBeforeLeaving);
  }
  update();
  queues[side] = queues[side]
    .then(work)
    .catch((error) => (quietly && error.kind === "away") || complain(side, asFailure(error).message))
    .then(() => {
      if (!quietly) zone.pending--;
      zone.progress = null;
      update();
      estimateSoon();
    });
  return queues[side];
}

/** Resolves once the zones have done all that the person asked, even what is asked meanwhile. @param {Side[]} sides */
export async function idle(sides) {
  while (sides.some((side) => state.zones[side].pending)) await Promise.all(sides.map((side) => queues[side]));
}

/** Only the settings about reading are sent, so that typing the others reads nothing again. @param {Side} side @param {Part[]} places @returns {Arguments<"preview">} */
function requestFor(side, places) {
  const lines = isFurther(side) ? [] : state.draft.settings.extra.split("\n");
  const extra = lines.filter((line) => /^\s*(input|limits)\b/.test(line)).join("\n");
  return {
    side: side === "source" || side === "labelled" ? "source" : "target",
    places,
    extra,
    further: isFurther(side),
  };
}

/**
 * Changes a zone's parts and reads them. Only a part that is being `added` can be turned away. The others
 * stay whatever the server says, since a drive may be back or a setting mended a moment later.
 * @param {Side} side @param {(parts: Part[]) => Part[]} [change] @param {Part} [added]
 * @returns {Promise<void>}
 */
export async function read(side, change = (parts) => parts, added) {
  const before = state.draft.parts[side];
  const parts = change(before);
  const request = requestFor(side, parts);
  /** @type {Pick<Zone, "preview" | "refusal">} */
  const found = { preview: null, refusal: null };
  try {
    if (parts.length) found.preview = await call("preview", request);
  } catch (error) {
    const { kind, part, message } = asFailure(error);
    if (kind === "away" || (added && (part === undefined || parts[part] === added))) throw error;
    found.refusal = message;
  }
  // Another tab may have changed the zone meanwhile.
  if (JSON.stringify(state.draft.parts[side]) !== JSON.stringify(before)) return read(side, change, added);
  const names = !isFurther(side) && found.preview?.names;
  if (names) {
    const list = parts[names.part];
    await read(side, (now) => without(change(now), list), added);
    discard([list]);
    return addCandidates(names.lines, list.name);
  }
  Object.assign(state.zones[side], found);
  previewed[side] = JSON.stringify(request);
  if (parts !== before) {
    state.draft.parts[side] = parts;
    save();
    discard(before);
  }
  if (found.preview?.unchecked) inZone(side, () => read(side), { quietly: true });
}

/** @param {Side} side @param {Part} part */
export const removePart = (side, part) => inZone(side, () => read(side, (parts) => without(parts, part)));

/** An answer stays with the part that it is about. @param {Side} side @param {Part} part @param {Part["answers"]} answers */
export const answer = (side, part, answers) =>
  inZone(side, () =>
    read(side, (parts) => parts.map((one) => (keyOf(one) === keyOf(part) ? { ...one, answers } : one))),
  );

/** An answer that holds for all of a zone's parts. Without `value`, the usual one. @param {Side} side @param {string} setting @param {string} [value] */
export function answerForAll(side, setting, value) {
  /** @param {Part} part */
  function answered({ answers: { [setting]: _, ...others } = {}, ...part }) {
    return { ...part, answers: value ? { ...others, [setting]: value } : others };
  }
  return inZone(side, () => read(side, (parts) => parts.map(answered)));
}

/** @param {Side} side @param {Part[]} parts */
export const fillZone = (side, parts) =>
  inZone(side, () => {
    state.draft.typed[side] = "";
    state.draft.awaited[side] = [];
    return read(side, () => parts);
  });

function readStaleZones() {
  for (const side of ZONES) {
    const stale = () => previewed[side] !== JSON.stringify(requestFor(side, state.draft.parts[side]));
    if (stale()) inZone(side, () => stale() && read(side), { quietly: true });
  }
}

/** @param {Draft} draft */
export function restoreDraft(draft) {
  update({ draft });
  readStaleZones();
  estimateSoon();
}

/** Tells the server which uploads are still shown, and learns of any that went with a run. */
export async function holdUploads() {
  const uploads = uploadsOf(Object.values(state.draft.parts).flat());
  const gone = uploads.length ? await call("hold", { uploads }) : [];
  for (const side of ZONES) {
    const lost = () => state.draft.parts[side].filter((part) => gone.includes(keyOf(part)));
    const forget = async () => {
      const names = lost().map((part) => part.name);
      await read(side, (parts) => parts.filter((part) => !gone.includes(keyOf(part))));
      for (const name of names) complain(side, `${name} is no longer on the server. Add it again.`);
    };
    if (lost().length) inZone(side, forget, { quietly: true });
  }
  readStaleZones();
}

/** With the same place in both zones, a run sorts only the images that have no label. */
export function sharedPile() {
  const [source, target] = [state.zones.source.preview, state.zones.target.preview];
  return source && source.place === target?.place ? source.pile : undefined;
}

let readingTimer = 0;

/** @param {Partial<Settings>} changes */
export function changeSettings(changes) {
  Object.assign(state.draft.settings, changes);
  save();
  clearTimeout(readingTimer);
  readingTimer = setTimeout(readStaleZones, TYPING_MILLISECONDS);
  estimateSoon();
}

/** @param {string[]} lines @param {string} file */
export function addCandidates(lines, file) {
  const typed = state.draft.settings.words.split("\n").filter((line) => line.trim());
  changeSettings({ words: [...new Set([...typed, ...lines])].join("\n") });
  find(".settings details")?.toggleAttribute("open", true);
  say(`Added ${count(lines.length, "candidate name")} from ${file}, under More settings.`);
}

let estimateTimer = 0;

function estimateSoon() {
  clearTimeout(estimateTimer);
  const mine = setTimeout(async () => {
    const [source, target] = [state.zones.source.preview, state.zones.target.preview];
    const pile = sharedPile() ?? target ?? (source?.rest ? source.pile : null);
    const asked = {
      settings: state.draft.settings,
      source: source?.count ?? 0,
      target: pile?.different || null,
      probes: [...(source?.probes ?? []), ...(target?.probes ?? [])],
    };
    const found = await call("estimate", asked).then(
      (estimate) => ({ estimate, badSetting: null }),
      ({ field, message }) => ({ estimate: {}, badSetting: field ? { field, message } : null }),
    );
    if (mine === estimateTimer) update(found);
  }, TYPING_MILLISECONDS);
  estimateTimer = mine;
}
