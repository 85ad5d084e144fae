// Step 1: the two drop zones, the settings, and starting a run.
import { say } from "../core/actions.js";
import { asFailure, call } from "../core/api.js";
import { button } from "../core/controls.js";
import { ask } from "../core/dialogs.js";
import { find, h } from "../core/dom.js";
import { NO_SETTINGS, state, update } from "../core/store.js";
import { go, openRun } from "../core/sync.js";
import { duration, number } from "../core/words.js";
import { settle } from "./arrivals.js";
import { changeSettings, fillZone, keyOf } from "./draft.js";
import { namesView } from "./names.js";
import { settingsView } from "./settings.js";
import { zoneView } from "./zone.js";

const SIDES = /** @type {Side[]} */ (["source", "target"]);

/** @param {Side} side @param {string} name */
export async function readyParts(side, name) {
  await settle([side]);
  if (!state.draft.parts[side].length) throw new Error(`Add the ${name} first.`);
  return state.draft.parts[side];
}

function newProject() {
  changeSettings(NO_SETTINGS);
  for (const side of SIDES) fillZone(side, []);
}

/** A bad setting is shown at its own field. */
async function start() {
  await settle(SIDES);
  const { parts, settings } = state.draft;
  const [source, target] = SIDES.map((side) => (parts[side].length ? parts[side] : null));
  try {
    const run = await call("start", { source, target, settings });
    newProject(); // Or the next job's folders would join these. The run can put them back.
    await openRun(run);
  } catch (error) {
    const { field, message } = asFailure(error);
    if (!field) throw error;
    await update({ badSetting: { field, message } });
    const control = find(`#setting-${field}`);
    control?.closest("details")?.toggleAttribute("open", true);
    control?.focus();
  }
}

const tryDemo = async () => openRun(await call("demo"));

/** What the person has put on Add images, and these would replace. @param {Part[]} given @param {Settings} settings */
function displacedBy(given, settings) {
  const { parts, typed, awaited, settings: own } = state.draft;
  const staying = new Set(given.map(keyOf));
  const written = (/** @type {keyof Settings} */ name) => own[name].trim() && own[name] !== settings[name];
  const added = SIDES.flatMap((side) => [
    ...parts[side].filter((part) => !staying.has(keyOf(part))).map((part) => part.name),
    ...awaited[side].map(({ name }) => name),
    typed[side].trim(),
  ]);
  return [
    ...added,
    written("classes") && "expected categories",
    written("words") && "candidate names",
    written("extra") && "other settings",
  ].filter(Boolean);
}

/** Puts a run's images and settings back on Add images. @param {string} run */
export async function runAgain(run) {
  const { source, target, settings, lostSource } = await call("inputs_of", { run });
  async function replace() {
    changeSettings(settings);
    fillZone("source", source);
    fillZone("target", target);
    await go({ step: "add" });
    if (lostSource) say("This run does not know where its labelled images are. Add them again.");
  }
  const lost = displacedBy([...source, ...target], settings);
  if (!lost.length) return replace();
  const more = lost.length > 5 ? ` and ${number(lost.length - 5)} more` : "";
  return ask({
    title: "Replace what is on Add images?",
    note: `This run's images and settings would take the place of: ${lost.slice(0, 5).join(", ")}${more}.`,
    confirm: "Replace",
    answer: replace,
  });
}

export function addStep() {
  const hours = state.site.limits.keep_hours;
  const seconds = state.estimate[state.draft.settings.preset];
  const estimate = seconds ? ` (about ${duration(seconds)})` : "";
  const { source, target } = state.draft.parts;
  const unlabelled =
    target.length > 0 && !source.length && !state.draft.settings.classes.trim() ? " without labels" : "";
  const isBegun =
    source.length + target.length > 0 || JSON.stringify(state.draft.settings) !== JSON.stringify(NO_SETTINGS);
  const waits = state.working.has("start") && SIDES.some((side) => state.zones[side].arriving.length);
  const label = waits ? "Waiting for the images…" : `Sort my images${unlabelled}${estimate}`;
  return h(
    ".stack",
    h(
      ".row.wrap.intro",
      h(
        "p.grow",
        "Sort a pile of images into the classes you know, and discover the ones nobody labelled. The styles can differ, as with photos and sketches.",
      ),
      isBegun && button("New project", newProject, { title: "Empty both zones, and go back to the usual settings" }),
      button("Try the demo", tryDemo, { work: "start" }),
    ),
    h(
      ".two",
      zoneView(
        "source",
        "Labelled images",
        "A subfolder for each class, or a table of labels. With none yet, leave this empty.",
      ),
      zoneView("target", "Images to sort", "Loose or in subfolders, whose names are not used for sorting."),
    ),
    namesView(),
    settingsView(),
    button(label, start, { work: "start", id: "start", class: "primary large" }),
    hours &&
      h(
        "p.muted.small",
        `Only this browser can see your runs. Each is deleted, with its images, ${hours} hours after it starts.`,
      ),
  );
}
