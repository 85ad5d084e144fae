// Moving to a place, and keeping what is shown there in step with the server.

import { holdUploads } from "../add/draft.js";
import { say } from "./actions.js";
import { address, NOWHERE, parse, queryOf, sameImages, sameView, unpackRows } from "./address.js";
import { asFailure, call } from "./api.js";
import { scrollPage } from "./frame.js";
import { followGallery } from "./selection.js";
import { remember } from "./storage.js";
import { state, update } from "./store.js";

export const UNFINISHED_KEY = "cdad-unfinished";
const LOST = "That run is no longer here: a Space forgets its runs when it restarts. ";
const POLL_MILLISECONDS = { working: 700, otherwise: 2500 };

/** @param {{ state: string } | null} run */
export const isActive = (run) => run?.state === "queued" || run?.state === "running";

/** Before it has finished, a long run may have a sample to work on. @param {Run | null} run @param {Step | null} step */
export const hasImages = (run, step) =>
  run?.state === "done" || Boolean(run?.early && ["review", "clean", "teach"].includes(step ?? ""));

/** @param {Run} run */
export const lacksName = (run) => run.shared && !state.reviewer;

/** @param {Partial<Place>} changes */
export function go(changes, { replace = false } = {}) {
  const place = { ...state.place, ...changes };
  if (place.step !== state.place.step) place.sheet = 1;
  const moved = place.step !== state.place.step || place.run !== state.place.run;
  if (replace) history.replaceState(history.state, "", address(place));
  else if (address(place) !== address(state.place)) history.pushState(null, "", address(place));
  if (moved) scrollPage(0);
  return arrive(place);
}

/** @param {string} run */
export const openRun = (run) => go({ ...NOWHERE, run });

/** A Space has a finished demo for each visitor, and forgets all runs when it restarts. @returns {Promise<string | false>} */
export const demoIfNoRuns = async () => state.site.demoReady && !(await call("runs")).length && call("demo");

/** @param {string} [why] */
export async function openDemoIfNoRuns(why = "") {
  const run = await demoIfNoRuns();
  if (!run) return false;
  await go({ ...NOWHERE, run }, { replace: true });
  say(`${why}This is a finished demo, and yours to edit. Add images to sort your own.`);
  return true;
}

/** @param {Place} place */
function arrive(place) {
  const before = state.place;
  if (place.run !== before.run) update({ run: null, bench: null, problem: null, cardSearch: "" });
  if (!sameImages(place, before)) update({ selection: new Map(), cursor: null });
  if (place.step !== before.step) update({ message: null, dialog: null });
  update({ place });
  return refresh();
}

/** After Back, Forward, a reload or a pasted address. */
export async function followAddress() {
  const scrolled = history.state?.scrolled ?? 0;
  update({ dialog: null });
  await arrive(parse(location.hash));
  scrollPage(scrolled);
}

/** @type {Promise<void> | null} */
let loading = null;

/** Resolves once the newest answer is drawn. */
export function refresh() {
  let gone = false;
  /** @type {Promise<void>} */
  const mine = load(state.place)
    .catch((error) => {
      const { kind, message } = asFailure(error);
      gone = kind === "gone";
      return kind === "away"
        ? {}
        : { problem: message, damaged: kind === "damaged", run: null, bench: null, dialog: null };
    })
    .then(async (found) => {
      if (loading !== mine) return void (await loading);
      loading = null;
      await take(found);
      if (gone) await openDemoIfNoRuns(LOST).catch(() => {});
    });
  loading = mine;
  return mine;
}

export async function poll() {
  if (!document.hidden && !loading && !state.working.has("edit")) await refresh();
  const watching = state.place.step === "train" && isActive(state.run?.work.find(isActive) ?? state.run);
  const waiting = state.bench?.gallery.unread || state.bench?.findings?.searching;
  setTimeout(poll, POLL_MILLISECONDS[watching || waiting ? "working" : "otherwise"]);
}

/** @param {Place} place @returns {Promise<Partial<State>>} */
async function load(place) {
  const runs = place.step === "runs" ? await call("runs") : state.runs;
  const elsewhere = place.step === "add" || place.step === "runs";
  if (!state.site.guest && (place.step === "add" || place.step === "project")) await holdUploads();
  const run = place.run
    ? await call("status", { run: place.run }).catch((error) => {
        if (!elsewhere || error.kind === "away") throw error;
        return null;
      })
    : null;
  const wanted =
    run?.id === place.run && hasImages(run, place.step) && !elsewhere && place.step !== "train" && !lacksName(run);
  return { runs, run, problem: null, damaged: false, bench: wanted ? await loadBench(place, run) : state.bench };
}

/** Fetches only what has changed. @param {Place} place @param {Run} status @returns {Promise<Bench>} */
async function loadBench(place, { id: run, made, version }) {
  const identity = `${run} ${made}`;
  const old = state.bench?.identity === identity ? state.bench : null;
  const edited = old?.overview.version !== version;
  const stayed = old && !edited && !old.findings?.searching && address(old.place) === address(place) ? old : null;
  const selected = { ...queryOf(place), rows: [...state.selection.keys()] };
  const [review, notes, inspected, asking, whole, still] = await Promise.all([
    old && !edited && !old.gallery.unread && sameView(place, old.place)
      ? old
      : call("review", { run, query: queryOf(place), known: old?.overview.version }),
    old?.notes ?? call("notes", { run }),
    old && !edited && old.place.image === place.image ? old.inspected : inspect(run, place.image),
    stayed ? stayed.asking : loadAsking(place),
    stayed ?? loadWhole(place),
    edited && selected.rows.length > 0 ? call("every_image", { run, query: selected }) : null,
  ]);
  const overview = /** @type {Overview} */ (review.overview ?? old?.overview);
  if (!old) call("warm_up", { run }).catch(() => {}); // The inspector says why, if the backbone is missing.
  return {
    identity,
    place,
    overview,
    cards: new Map(overview.cards.map((card) => [card.id, card])),
    gallery: review.gallery,
    stillSelected: still?.images ?? null,
    notes,
    inspected,
    asking,
    batches: whole.batches,
    labelled: whole.labelled,
    log: whole.log,
    findings: whole.findings,
    counts: whole.counts,
    measured: whole.measured,
  };
}

/** @param {Place} place @returns {Promise<Pick<Bench, "batches" | "labelled" | "log" | "findings" | "counts" | "measured">>} */
async function loadWhole({ step, run, labelled: category, sheet, kind, by, level, category: open }) {
  const page = sheet - 1;
  const [batches, labelled, log, findings, counts, measured] = await Promise.all([
    step === "project" ? call("batches", { run }) : null,
    step === "project" && category !== null ? call("labelled", { run, category, page }) : null,
    step === "history" ? call("history", { run, page }) : null,
    step === "clean" ? call("findings", { run, kind, page }) : null,
    step === "counts" ? call("counts", { run, by, level }) : null,
    step === "check" || (step === "review" && open !== null)
      ? call("category_quality", { run, level: step === "check" ? level : "category" })
      : null,
  ]);
  return { batches, labelled, log, findings, counts, measured };
}

/** @param {Place} place @returns {Promise<Asking> | null} */
function loadAsking({ step, run, skipped, goal, stopped }) {
  if (step === "teach") return call("question", { run, skipped: unpackRows(skipped) });
  return step === "check" ? call("sign_off", { run, goal: goal / 100, stopped }) : null;
}

/** An address may name an image that the run does not have. @param {string} run @param {number | null} row */
async function inspect(run, row) {
  if (row === null) return null;
  return call("inspect", { run, row }).catch((error) => (error.kind ? Promise.reject(error) : null));
}

/** The version that a retraining or a batch made, until the person has been told of it. @type {string | null} */
let workedAt = null;
/** What the run was when each piece of work was first seen. It changes a moment before the work ends. @type {Map<string, string>} */
const madeBefore = new Map();

/** @param {Partial<State>} found */
async function take(found) {
  const { place, run: before, bench } = state;
  const { run } = found;
  const group = groupNow(place, bench, found.bench);
  if (group !== place.group) return go({ group }, { replace: true });
  if (found.bench && found.bench !== bench) followGallery(found.bench, bench);
  const asked = found.bench?.asking?.questions[0];
  if (asked && asked.items[0].row !== bench?.asking?.questions[0]?.items[0].row) state.dropped = new Set();
  const drawn = update(found);
  if (run === undefined) return drawn;
  settleUnanswered();
  if (run && place.run && run.id !== place.run)
    return go({ ...NOWHERE, step: place.step, run: run.id }, { replace: true });
  const ended =
    run?.id === before?.id && before?.work.find((job) => isActive(job) && !run?.work.some(({ id }) => id === job.id));
  if (run) for (const { id } of run.work) if (!madeBefore.has(id)) madeBefore.set(id, run.made);
  if (ended && run && run.made !== madeBefore.get(ended.id)) {
    workedAt = run.version;
    if (place.step === "train" && ended.kind !== "training" && !run.work.some(isActive))
      return go(
        { ...NOWHERE, run: run.id, step: "review", batch: ended.kind === "batch" ? run.newestBatch : null },
        { replace: true },
      );
  }
  if (before?.early && run?.id === before.id && !run.early && found.bench && found.bench !== bench) {
    const { undo, version } = found.bench.overview;
    say(undo || "All images are sorted now.", { undoes: undo ? version : undefined });
    // The sample's rows and categories are not the whole run's.
    update({ selection: new Map() });
    return go({ ...NOWHERE, run: run.id, step: place.step }, { replace: true });
  }
  const batches = found.bench?.overview.batches;
  if (place.batch !== null && batches?.every(({ name }) => name !== place.batch))
    return go({ batch: null }, { replace: true });
  const columns = found.bench?.overview.columns;
  if (place.column !== null && columns?.every(({ name }) => name !== place.column))
    return go({ column: null, value: null, sort: NOWHERE.sort }, { replace: true });
  if (workedAt && found.bench?.overview.version === workedAt) {
    say(found.bench.overview.undo, { undoes: workedAt });
    workedAt = null;
  }
  // Coming back without an address leads to a run only until its end has been seen.
  if (run || place.run) remember(UNFINISHED_KEY, run && isActive(run) ? run.id : "");
  const step = stepFor(place, run, before);
  if (step !== place.step) return go({ step }, { replace: true });
  if (!run && place.run && !found.problem) return go({ ...NOWHERE, step }, { replace: true });
  const page = (found.bench?.gallery.page ?? 0) + 1;
  if (step === "review" && found.bench && page !== place.page) return go({ page }, { replace: true });
  return drawn;
}

/** The open group, under whatever name it has since been given. Null once it is gone. @param {Place} place @param {Bench | null} old @param {Bench | null} [next] */
function groupNow({ group }, old, next) {
  if (group === null || !next || next === old || next.overview.cards.some((card) => card.group === group)) return group;
  const members = old?.overview.cards.filter((card) => card.group === group) ?? [];
  return members.map(({ id }) => next.cards.get(id)?.group).find(Boolean) ?? null;
}

/** An edit that got no answer may still have reached the server. */
function settleUnanswered() {
  const { unanswered, bench } = state;
  if (!unanswered) return;
  const saved = bench && bench.overview.version !== unanswered;
  update({ unanswered: null, dialog: saved ? null : state.dialog });
  if (saved) say(`Saved after all. The last change is now: ${bench.overview.undo || "none"}`);
}

/** The nearest step that has something to show. @param {Place} place @param {Run | null} run @param {Run | null} before */
function stepFor(place, run, before) {
  const start = state.site.guest ? "runs" : "add";
  if (place.step === "add" || place.step === "runs") return place.step === "add" ? start : place.step;
  if (!run) return place.run ? (place.step ?? "review") : start;
  if (!hasImages(run, place.step)) return "train";
  if (place.step === "export" && !run.exports) return "review";
  return !place.step || (place.step === "train" && isActive(before)) ? "review" : place.step;
}
