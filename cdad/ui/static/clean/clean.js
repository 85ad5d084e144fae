// Clean: the suspect images, worst first. One key mends each, and another keeps it as it is.
import { inTurn } from "../core/actions.js";
import { ALL_IMAGES } from "../core/address.js";
import { categoryOf } from "../core/categories.js";
import { button, link, pager } from "../core/controls.js";
import { find, findAll, h } from "../core/dom.js";
import { picture } from "../core/pictures.js";
import { state, update } from "../core/store.js";
import { go } from "../core/sync.js";
import { number } from "../core/words.js";
import { edit, undo } from "../edit/edits.js";
import { keyed } from "../teach/question.js";
import { fixOf, keep, moveOf, swapOf } from "./fixes.js";

/** @type {Record<string, [string, string]>} */
const KINDS = {
  "": ["All", ""],
  junk: ["Junk", "Blank, empty, black, blurred, noise, or nothing like any other image."],
  duplicate: [
    "Duplicates",
    "The same picture again, even if resized, recompressed or cropped. The one with more metadata, or else the larger, stays.",
  ],
  label: ["Labels", "Labelled images, and answers that people gave, which look like another category."],
  outlier: ["Outliers", "The oddest of each category. A rare kind may hide among them."],
};

/** @param {Finding} finding */
const keyOf = ({ side, row, kind }) => `${side} ${row} ${kind}`;

/** The findings whose keys are not yet saved. A key that is pressed meanwhile is for the next. @type {Set<string>} */
const saving = new Set();
let cursor = 0;

const listed = () => (state.bench?.findings?.items ?? []).filter((finding) => !saving.has(keyOf(finding)));
const current = () => listed()[Math.min(cursor, listed().length - 1)];
const reveal = () => update().then(() => find(".finding.current")?.scrollIntoView({ block: "nearest" }));

function toFirst() {
  cursor = 0;
  update();
}

/** @param {Finding} finding @param {() => unknown} change */
async function settle(finding, change) {
  if (saving.has(keyOf(finding))) return;
  cursor = Math.max(0, listed().indexOf(finding));
  saving.add(keyOf(finding));
  reveal();
  await inTurn("edit", change);
  saving.delete(keyOf(finding));
  update();
}

/** @param {KeyboardEvent} event */
export function onCleanKey(event) {
  if (state.place.step !== "clean" || state.dialog || event.altKey || event.defaultPrevented) return;
  if (event.target instanceof Element && event.target.matches("select, textarea, input")) return;
  const [finding, cards] = [current(), findAll(".finding")];
  const across = cards.filter((card) => card.offsetTop === cards[0].offsetTop).length;
  /** @param {number} step */
  const walk = (step) => () => {
    cursor = Math.min(Math.max(listed().indexOf(finding) + step, 0), listed().length - 1);
    reveal();
  };
  const fix = finding && fixOf(finding);
  const takeBack = () => inTurn("edit", () => state.bench?.overview.undo && undo());
  const handler = {
    f: () => fix && settle(finding, fix.take),
    k: () => finding && settle(finding, () => keep(finding)),
    m: () => finding && moveOf(finding)?.(),
    u: takeBack,
    "ctrl+z": takeBack,
    arrowleft: walk(-1),
    arrowright: walk(1),
    arrowup: walk(-across),
    arrowdown: walk(across),
  }[`${event.ctrlKey || event.metaKey ? "ctrl+" : ""}${event.key.toLowerCase()}`];
  if (!handler) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) handler();
}

/** @param {Finding} finding */
function verdict({ why, label, likelier, twin }) {
  if (why)
    return h(
      "strong",
      why.replace(/^./, (first) => first.toUpperCase()),
    );
  if (twin) return [h("strong", "Duplicate"), ` of ${twin.side === "source" ? "the labelled " : ""}${twin.path}`];
  if (likelier === null) return [h("strong", "Odd"), ` for ${categoryOf(label).name}`];
  return [`Given as ${categoryOf(label).name}, looks like `, h("strong", categoryOf(likelier).name)];
}

/** What it is compared with: its twin, or an example of the likelier category. @param {Finding} finding */
function besideView({ twin, likelier, row }) {
  if (twin) return picture(twin.row, twin.side, { alt: "The copy that stays", title: twin.path });
  const card = state.bench?.cards.get(likelier ?? Number.NaN);
  if (!card) return null;
  const [about, shown] = [
    { alt: `An example of ${card.name}`, title: card.name },
    card.previews.find((n) => n !== row),
  ];
  if (card.example !== null) return picture(card.example, "source", { class: "example", ...about });
  return shown !== undefined && picture(shown, "target", about);
}

/** @param {Finding} finding */
function findingView(finding) {
  const { side, row, path, kind } = finding;
  const [fix, move, beside] = [fixOf(finding), moveOf(finding), besideView(finding)];
  const swap = swapOf(finding);
  const chip = { class: "chip" };
  return h(
    "li.finding",
    { key: keyOf(finding), class: finding === current() && "current", "data-kind": kind, title: path },
    h(".strip", { style: "--count:2", class: !beside && "alone" }, picture(row, side, { alt: path }), beside),
    h("p.small.name", verdict(finding)),
    h("p.small.muted.clip", side === "source" && "Labelled: ", path),
    h(
      ".row.wrap.fixes",
      fix && button(fix.label, () => settle(finding, fix.take), { class: "chip primary" }),
      button("Keep", () => settle(finding, () => keep(finding)), chip),
      swap && button("Swap", () => settle(finding, swap), { ...chip, title: "Keep this one, and set the other aside" }),
      move && button("Move…", move, chip),
      kind === "outlier" && link({ ...ALL_IMAGES, step: "review", like: row }, { class: "button chip" }, "Similar"),
    ),
  );
}

/** @param {Findings} findings @param {"junk" | "duplicate"} kind @param {string} what */
function allButton({ inPile }, kind, what) {
  const count = inPile[kind] ?? 0;
  const isShown = (state.place.kind ?? kind) === kind;
  const setAside = () => edit("set_findings_aside", { kind, count });
  return isShown && count > 1 && button(`Set all ${number(count)} ${what} aside`, setAside, { work: "edit" });
}

/** @param {Overview} overview @param {Findings} findings */
export function cleanStep({ undo: last }, findings) {
  const { counts, searching } = findings;
  const [open, items] = [state.place.kind ?? "", listed()];
  const total = counts.junk + counts.duplicate + counts.label;
  const junk = findings.inPile.junk ?? 0;
  /** The pile's junk has the same number here as everywhere else. @param {string} kind */
  function figure(kind) {
    if (kind === "junk" && counts.junk > junk) return `${number(junk)} + ${number(counts.junk - junk)} labelled`;
    return kind === "duplicate" && searching ? "…" : number(kind ? counts[kind] : total);
  }
  /** @param {[string, string[]]} kind */
  const tab = ([kind, [name]]) =>
    link(
      { kind: /** @type {Place["kind"]} */ (kind || null), sheet: 1 },
      { key: kind, class: "view", "aria-current": kind === open && "true", followed: toFirst },
      `${name} `,
      h("span.muted", figure(kind)),
    );
  const onward = link({ step: "teach" }, { class: `button${total ? "" : " primary"}` }, "Answer questions");
  return h(
    "section.stack.clean",
    h(
      ".row.wrap",
      h(
        ".about",
        h("h2", total ? `${number(total)} to look at` : searching ? "Looking for duplicates…" : "Nothing looks wrong"),
        h(
          "p.muted.keys-line",
          keyed("F", " takes the fix · "),
          keyed("K", " keeps the image · "),
          keyed("M", " moves it · "),
          keyed("U", " undoes"),
        ),
      ),
      allButton(findings, "junk", "junk images"),
      allButton(findings, "duplicate", "duplicates"),
      button("Undo", undo, { work: "edit", disabled: !last, title: last && `Undo: ${last}` }),
      onward,
    ),
    h(".row.wrap.views", Object.entries(KINDS).map(tab), h("span.muted.small.grow.meaning", KINDS[open][1])),
    items.length
      ? h("ul.findings", items.map(findingView))
      : h(
          "p.empty",
          searching && (!open || open === "duplicate") ? "Still comparing the images…" : "None is left here.",
        ),
    pager(findings, (sheet) => go({ sheet })),
  );
}
