// Files and paths on their way into a zone. Each is written down first, so that one that never arrives is missed.
import { asFailure } from "../core/api.js";
import { state, update } from "../core/store.js";
import { complain, discard, idle, inZone, keyOf, read, save } from "./draft.js";
import { checkLimits, nameOf, separate, upload } from "./upload.js";

/** @typedef {import("./upload.js").Found} Found */

/** Without `why`, it is no longer awaited. @param {Side} side @param {string} name @param {string} [why] */
export function setAwaited(side, name, why) {
  const others = state.draft.awaited[side].filter((one) => one.name !== name);
  state.draft.awaited[side] = why ? [...others, { name, why }] : others;
  save();
}

/** @param {Side} side @param {string} name */
function announce(side, name) {
  state.zones[side].arriving.push(name);
  setAwaited(side, name, `${name} has not arrived. Unless another tab is still adding it, add it again.`);
}

/** What was added, but is neither in the zone nor on its way from this tab. @param {Side} side */
export const missing = (side) =>
  state.draft.awaited[side].filter(({ name }) => !state.zones[side].arriving.includes(name));

/**
 * @param {Side} side @param {string} name @param {() => Part | Promise<Part>} fetchPart
 * @returns {Promise<boolean>} Whether the server read it and turned it away.
 */
async function arrive(side, name, fetchPart) {
  const { arriving } = state.zones[side];
  /** @type {Part | undefined} */
  let arrived;
  try {
    const part = await fetchPart();
    arrived = part;
    await read(side, (parts) => (parts.map(keyOf).includes(keyOf(part)) ? parts : [...parts, part]), part);
    setAwaited(side, name);
    return false;
  } catch (error) {
    const { kind, message } = asFailure(error);
    const refused = Boolean(arrived) && kind !== "away";
    setAwaited(side, name, refused ? undefined : `${name} was not added. ${message}`);
    if (refused) complain(side, message);
    if (arrived) discard([arrived]);
    return refused;
  } finally {
    arriving.splice(arriving.indexOf(name), 1);
  }
}

/** @param {Side} side @param {Promise<Found[]> | Found[]} files */
export function addFiles(side, files) {
  const listed = Promise.resolve(files).then((found) => {
    const groups = separate(found);
    groups.forEach(checkLimits);
    for (const group of groups) announce(side, nameOf(group));
    return groups;
  });
  listed.catch(() => {}); // The zone says why, when its turn comes.
  /** @param {number} progress */
  const show = (progress) => update(void Object.assign(state.zones[side], { progress }));
  return inZone(side, async () => {
    for (const group of await listed) await arrive(side, nameOf(group), () => upload(group, show));
  });
}

/** @param {Side} side @param {string} text */
export function typePath(side, text) {
  state.draft.typed[side] = text;
  save();
}

/** The field is free for the next path at once. One that is refused comes back, to be mended. @param {Side} side */
export function addPath(side) {
  const path = state.draft.typed[side].trim();
  if (!path) return;
  const name = path.replace(/^["']|["']$/g, "");
  typePath(side, "");
  announce(side, name);
  inZone(side, async () => {
    const refused = await arrive(side, name, () => ({ name, path }));
    if (refused && !state.draft.typed[side]) typePath(side, path);
  });
}

/** @param {Preview | null} preview */
const counts = (preview) =>
  JSON.stringify([preview?.count, preview?.rest, preview?.classes?.map(({ name, count }) => [name, count])]);

/** Waits for all that was added and reads it again. Throws unless a run would get just what is shown. @param {Side[]} sides */
export async function settle(sides) {
  const checks = sides.map((side) => {
    const zone = state.zones[side];
    const [shown, parts, known] = [zone.preview, JSON.stringify(state.draft.parts[side]), zone.errors.length];
    addPath(side);
    inZone(side, () => read(side));
    return () => {
      const comparable = shown && !shown.unchecked && parts === JSON.stringify(state.draft.parts[side]);
      const changed = comparable && counts(shown) !== counts(zone.preview);
      return [
        ...zone.errors.slice(known),
        ...missing(side).map(({ why }) => why),
        zone.refusal ||
          zone.preview?.lacks ||
          (changed && "The images have changed since they were shown. Look at them, and press again."),
      ];
    };
  });
  await idle(sides);
  const problems = new Set(checks.flatMap((check) => check()).filter(Boolean));
  if (problems.size) throw new Error(`Nothing was started. ${[...problems].join(" ")}`);
}
