// Teach: cdad asks about the images that would teach it most, and each answer spreads to similar ones.
import { skip } from "./answers.js";
import { button, link } from "./controls.js";
import { h } from "./dom.js";
import { keyed, questionView, undoButton } from "./question.js";
import { count, joined, number, tenths } from "./words.js";

/** @param {Place} place */
const nothingToAsk = ({ skipped }) =>
  h(
    "p.panel.empty",
    skipped
      ? [
          "Only the images that you skipped are left. ",
          link({ skipped: null }, { class: "inline" }, "Ask about them again"),
        ]
      : ["You have checked every image. ", link({ step: "export" }, { class: "inline" }, "Export the result")],
  );

/** @param {Bench} bench @param {Asking} asking */
export function teachStep({ overview, place }, { question }) {
  const { quality, checked, count: images, aside, cards, doubtful } = overview;
  const nameless = cards.filter(({ named, size }) => size && !named).length;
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
              h("h2.expected", `About ${tenths(quality.expected)} likely to be right`),
              h("progress", { value: quality.expected, "aria-label": "Likely to be right" }),
            ],
        h("p.muted", joined(facts)),
      ),
      undoButton(overview),
      link({ step: "check" }, { class: `button${nameless || doubtful ? "" : " primary"}` }, "Measure it"),
    ),
    question
      ? questionView(
          question,
          button(keyed("→", "Skip"), () => skip(question), { work: "edit" }),
        )
      : nothingToAsk(place),
  );
}
