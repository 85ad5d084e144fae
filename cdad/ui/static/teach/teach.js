// Teach: cdad asks about the images that would teach it most, and each answer spreads to similar ones.
import { button, link } from "../core/controls.js";
import { h } from "../core/dom.js";
import { cardPictures } from "../core/pictures.js";
import { state } from "../core/store.js";
import { count, joined, number, percent } from "../core/words.js";
import { earlyLine } from "../train/training.js";
import { sortKinds } from "./kinds.js";
import { pairView } from "./pairs.js";
import { keyed, namingView, questionView, undoButton } from "./question.js";
import { skip } from "./skips.js";
import { shownQuestion } from "./unsaved.js";

/** @param {Bench} bench */
function nothingToAsk({ overview }) {
  if (overview.aside === overview.count) return h("p.panel.empty", "Every image is set aside.");
  const { junk } = overview;
  const skipped = overview.count - overview.aside - overview.checked - junk;
  /** @param {string} text @param {Partial<Place>} to @param {string} label */
  const left = (text, to, label) => h("p", `${text}. `, link(to, { class: "inline" }, label));
  return h(
    ".panel.empty",
    skipped > 0 && left(`Still unchecked: ${count(skipped, "image")} that you skipped`, { skipped: null }, "Ask again"),
    junk > 0 && left(`Still unchecked: ${count(junk, "junk image")}`, { step: "clean", kind: "junk" }, "Clean up"),
    skipped + junk === 0 && [
      "Every image has been checked. ",
      state.run?.exports && link({ step: "export" }, { class: "inline" }, "Export the result"),
    ],
  );
}

/** @param {Card} card */
const leftNameless = (card) => h(".left-nameless", { key: card.id }, cardPictures(card, 4), namingView(card));

/** @param {Bench} bench @param {Asking} asking */
export function teachStep(bench, asking) {
  const { overview } = bench;
  const { quality, checked, count: images, aside, cards, doubtful } = overview;
  const question = shownQuestion(asking);
  const unnamed = cards.filter(({ named, size }) => size && !named);
  const nameless = unnamed.length;
  const facts = [
    `${number(checked)} of ${count(images - aside, "image")} checked`,
    `${number(doubtful)} doubtful`,
    nameless && `${count(nameless, "category", "categories")} without a name`,
  ];
  return h(
    ".stack.teach",
    h(
      ".row.wrap",
      h(
        ".about",
        quality.expected === null
          ? h("h2", "Too few images to say how many are right")
          : [
              h("h2.expected", `About ${percent(quality.expected)} likely to be right`),
              h("progress", { value: quality.expected, "aria-label": "Likely to be right" }),
            ],
        h("p.muted", joined(facts)),
      ),
      undoButton(overview),
      !state.run?.early &&
        link({ step: "check" }, { class: `button${nameless || doubtful ? "" : " primary"}` }, "Measure it"),
    ),
    state.run?.early && earlyLine(state.run),
    question
      ? questionView(question, [
          button("These are several kinds…", () => sortKinds(question), { work: "edit" }),
          button(keyed("→", "Skip"), () => skip(question), { work: "edit" }),
        ])
      : [unnamed.map(leftNameless), nothingToAsk(bench)],
    pairView(bench, asking),
  );
}
