// Step 1: the two drop zones, the settings, and starting a run.
import { say } from "./actions.js";
import { asFailure, call } from "./api.js";
import { button } from "./controls.js";
import { find, h } from "./dom.js";
import { changeSettings, fillZone, readPath } from "./draft.js";
import { settingsView } from "./settings.js";
import { state, update } from "./store.js";
import { go, openRun } from "./sync.js";
import { duration } from "./words.js";
import { zoneView } from "./zone.js";

/** Waits for the zone's uploads, and reads its path again. @param {Side} side @param {string} name */
export async function readyParts(side, name, optional = false) {
  if (!(await readPath(side))) throw new Error(`${state.zones[side].errors.join(" ")} Nothing was started.`);
  if (!(optional || state.draft.parts[side].length)) throw new Error(`Add the ${name} first.`);
  return state.draft.parts[side];
}

/** A bad setting is shown at its own field. @param {string} name @param {object} [inputs] */
async function launch(name, inputs) {
  try {
    await openRun(await call(name, { ...inputs, settings: state.draft.settings }));
  } catch (error) {
    const { field, message } = asFailure(error);
    if (!field) throw error;
    await update({ badSetting: { field, message } });
    const control = find(`#setting-${field}`);
    control?.closest("details")?.toggleAttribute("open", true);
    control?.focus();
  }
}

async function start() {
  const source = await readyParts("source", "labelled images", true);
  const { lacks, rest } = state.zones.source.preview ?? {};
  if (lacks) throw new Error(lacks);
  const target = await readyParts("target", "images to sort", Boolean(rest));
  await launch("start", { source: source.length ? source : null, target: target.length ? target : null });
}

/** Puts a run's images and settings back on Add images. @param {string} run */
export async function runAgain(run) {
  const { source, target, settings, lostSource } = await call("inputs_of", { run });
  changeSettings(settings);
  await Promise.all([fillZone("source", source), fillZone("target", target), go({ step: "add" })]);
  if (lostSource) say("This run does not know where its labelled images are. Add them again.");
}

export function addStep() {
  const hours = state.site.limits.keep_hours;
  const seconds = state.estimate[state.draft.settings.preset];
  const estimate = seconds ? ` (about ${duration(seconds)})` : "";
  const { source, target } = state.draft.parts;
  const unlabelled = target.length > 0 && !source.length ? " without labels" : "";
  return h(
    ".stack",
    h(
      ".row.wrap.intro",
      h(
        "p.grow",
        "Sort a pile of images into the classes you know, and discover the ones nobody labelled. The styles can differ, as with photos and sketches.",
      ),
      button("Try the demo", () => launch("demo"), { work: "start" }),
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
    settingsView(),
    button(`Sort my images${unlabelled}${estimate}`, start, { work: "start", id: "start", class: "primary large" }),
    hours &&
      h(
        "p.muted.small",
        `Only this browser can see your runs. Each is deleted, with its images, ${hours} hours after it starts.`,
      ),
  );
}
