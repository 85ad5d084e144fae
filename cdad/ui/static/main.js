// Starts the page, and draws it from the state.

import { addStep } from "./add/add.js";
import { restoreDraft } from "./add/draft.js";
import { cleanStep, onCleanKey } from "./clean/clean.js";
import { say } from "./core/actions.js";
import { NOWHERE } from "./core/address.js";
import { call } from "./core/api.js";
import { link, problem } from "./core/controls.js";
import { dialogView } from "./core/dialogs.js";
import { find, h, patch } from "./core/dom.js";
import { fitFrame, onScrolled, scrolled, storageNote } from "./core/frame.js";
import { ignoreRepeats } from "./core/repeats.js";
import { REVIEWER_KEY, recall } from "./core/storage.js";
import { drawWith, state, storedDraft, update } from "./core/store.js";
import {
  demoIfNoRuns,
  followAddress,
  go,
  lacksName,
  openDemoIfNoRuns,
  poll,
  refresh,
  UNFINISHED_KEY,
} from "./core/sync.js";
import { countsStep } from "./counts/counts.js";
import { dock } from "./edit/dock.js";
import { enter } from "./entrance.js";
import { exportStep } from "./export/export.js";
import { navView, stepName } from "./nav.js";
import { historyStep } from "./project/history.js";
import { projectStep } from "./project/project.js";
import { damageView, runsStep } from "./project/runs.js";
import { nameStep } from "./project/sharing.js";
import { onShortcut } from "./review/keys.js";
import { drawMap } from "./review/map.js";
import { reviewStep } from "./review/review.js";
import { onPicture } from "./review/search.js";
import { onAnswerKey, onEarlyKey, resumeEarlyName } from "./teach/answers.js";
import { signOffStep } from "./teach/sign-off.js";
import { teachStep } from "./teach/teach.js";
import { trainStep } from "./train/train.js";
import { closeCameraIfHidden } from "./try/camera.js";
import { onTriedPicture, tryStep } from "./try/try.js";

function stepView() {
  const { place, run, bench } = state;
  if (place.step === "add") return [addStep(), dock()];
  if (place.step === "runs") return [runsStep(), dock()];
  if (state.problem) {
    const onward = link({ ...NOWHERE, step: "runs" }, { class: "button" }, "See your runs");
    return [h("section.panel.narrow", problem(state.problem), h(".row.end", onward)), dock()];
  }
  if (run && lacksName(run)) return [nameStep(run), dock()];
  if (run && bench?.batches && place.step === "project") return [projectStep(run, bench, bench.batches), dock()];
  if (bench?.log && place.step === "history") return [historyStep(bench.overview, bench.log), dock()];
  if (bench?.findings && place.step === "clean") return [cleanStep(bench.overview, bench.findings), dock()];
  if (run && bench?.counts && place.step === "counts") return [countsStep(run, bench.overview, bench.counts), dock()];
  if (run && place.step === "train") return [trainStep(run), dock()];
  if (run && bench && place.step === "export") return [exportStep(bench), dock()];
  if (run && bench && place.step === "try") return [tryStep(), dock()];
  if (run && bench && place.step === "review") return reviewStep(run, bench);
  const asking = bench?.place.step === place.step && bench.asking;
  if (asking && place.step === "teach") return [teachStep(bench, asking), dock()];
  if (asking && place.step === "check") return [signOffStep(bench, asking), dock()];
  return [h("p.empty", "Opening…"), dock()];
}

/** @type {Dialog | null} */
let drawnDialog = null;

/** @param {HTMLElement} root */
function draw(root) {
  const { step } = state.place;
  const closed = !state.dialog && drawnDialog;
  const focused = closed ? closed.opener : document.activeElement;
  const hadFocus = closed || root.contains(focused);
  drawnDialog = state.dialog;
  patch(root, [
    navView(),
    storageNote(),
    damageView(),
    h(".stage", { key: step, tabindex: -1 }, stepView()),
    dialogView(),
  ]);
  document.title = [step && stepName(step), state.run?.name, "cdad"].filter(Boolean).join(" · ");
  drawMap();
  closeCameraIfHidden();
  resumeEarlyName();
  if (!hadFocus || root.contains(document.activeElement)) return;
  const heirs = [focused, find("dialog input"), find(".pick[tabindex='0']"), find(".gallery h2"), find(".stage")];
  const heir = heirs.find((candidate) => root.contains(candidate));
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** Linked here, because Gradio rewrites the selectors of a stylesheet that it is given. @param {string} name */
const loadStyles = (name) =>
  new Promise((resolve) => {
    const href = new URL(`${name}.css`, import.meta.url);
    document.head.append(
      Object.assign(document.createElement("link"), { rel: "stylesheet", href, onload: resolve, onerror: resolve }),
    );
  });

/** Where an address without a place leads. */
async function land() {
  const { shown, demoReady } = state.site;
  if (!shown && (await openDemoIfNoRuns())) return;
  const run = shown || (demoReady ? (await call("runs"))[0]?.id : recall(UNFINISHED_KEY)) || null;
  await go({ run }, { replace: true });
  if (state.problem && !shown) await go({ ...NOWHERE, step: "add" }, { replace: true });
}

function listen() {
  ignoreRepeats();
  addEventListener("keydown", onEarlyKey, true);
  addEventListener("keydown", onShortcut);
  addEventListener("keydown", onAnswerKey);
  addEventListener("keydown", onCleanKey);
  for (const listener of [onPicture, onTriedPicture]) {
    addEventListener("paste", listener);
    addEventListener("drop", listener);
  }
  addEventListener("popstate", followAddress);
  addEventListener("online", refresh);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  history.scrollRestoration = "manual";
  onScrolled(() => history.replaceState({ scrolled: scrolled() }, ""));
  addEventListener("storage", () => {
    update({ reviewer: recall(REVIEWER_KEY) ?? "" });
    restoreDraft(storedDraft());
  });
  // A file dropped beside a zone would replace the page.
  for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
}

/** @param {HTMLElement} root */
export async function mount(root) {
  fitFrame(root);
  await Promise.all(["base", "steps", "review", "teach", "answers"].map(loadStyles));
  const { site, error } = await enter(root);
  drawWith(() => draw(root));
  update({ site });
  listen();
  restoreDraft(state.draft);
  if (state.place.step === "runs" || state.place.step === "add") await demoIfNoRuns().catch(() => {});
  if (state.place.step || state.place.run) await followAddress();
  else await land().catch(followAddress);
  if (error && site.public) say(error, { error: true });
  poll();
}
