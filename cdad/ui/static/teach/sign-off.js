// Sign off: a spot check of random images, and what it proves about the others.
import { button, link } from "../core/controls.js";
import { h } from "../core/dom.js";
import { state, update } from "../core/store.js";
import { go } from "../core/sync.js";
import { count, number, tenths } from "../core/words.js";
import { qualityView } from "../counts/quality.js";
import { edit, seenRun } from "../edit/edits.js";
import { questionView, undoButton } from "./question.js";
import { afterSaving, shownQuestion, unanswered } from "./unsaved.js";

const FIRST_SAMPLE = 50;
const RULES = `Press 1 if it is right where it is. Naming its category is no mistake, but Del counts as a mistake.
  None can be skipped, or the sample would not be random, but you can stop at any point.`;

/** @param {number} goal */
function goalField(goal) {
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) =>
    void (target.checkValidity() && go({ goal: target.valueAsNumber }, { replace: true }));
  // Given its value only once, so that a redraw leaves half-typed numbers alone.
  const mounted = (/** @type {HTMLInputElement} */ input) => Object.assign(input, { value: goal });
  const limits = { type: "number", min: 1, max: 100, step: 0.1, required: true };
  return h("label.row.wrap", "My goal: at least", h("input.goal", { ...limits, mounted, oninput }), "% right");
}

/** Images that were drawn before a stop come first. @param {number} size */
async function draw(size) {
  await edit("draw_spot_check", { ...seenRun(), count: size, spread: state.spread });
  await go({ stopped: false });
}

/** @param {number} size @param {string} label @param {boolean} primary */
const drawButton = (size, label, primary = true) =>
  button(label, () => draw(size), { work: "edit", class: primary && "primary" });

/** Where others take part, the answers that came after their unanswered images must be made to count. */
async function stop() {
  await afterSaving(() => state.run?.shared && edit("stop_spot_check", {}));
  await go({ stopped: true });
}

/** Rounded outwards, so that the words claim no more than was proved. @param {Interval} interval */
const between = ({ low, high }) =>
  [Math.floor(1000 * low + 1e-9) / 1000, Math.ceil(1000 * high - 1e-9) / 1000].map(tenths).join(" and ");

const spreadField = () =>
  h(
    "label.row",
    h("input", {
      type: "checkbox",
      checked: state.spread,
      onchange: (event) => update({ spread: event.target.checked }),
    }),
    h("span.grow", "Spread the checks over the categories, so that rare ones are measured too"),
  );

/** @param {Interval} interval @param {number} goal @param {number} unchecked @param {number} waiting */
function resultView(interval, goal, unchecked, waiting) {
  const { checked, wrong, checks_needed: needed } = interval;
  const more = waiting || Math.min(needed || FIRST_SAMPLE, unchecked);
  return [
    h("h2.interval", `Between ${between(interval)} of the images are right`),
    h("p.muted", `With 95% confidence. You corrected ${number(wrong)} of ${count(checked, "random image")}.`),
    goalField(goal),
    h(
      "p.verdict",
      { role: "status" },
      needed
        ? `To show ${goal}% takes about ${count(needed, "more check")}, if mistakes keep turning up at this rate.`
        : `Your goal of ${goal}% is met.`,
    ),
    more > waiting && spreadField(),
    h(
      ".row.wrap",
      link({ step: "counts" }, { class: needed ? "button" : "button primary" }, "See the counts"),
      !needed && state.run?.exports && link({ step: "export" }, { class: "button" }, "Export the result"),
      more > 0 && drawButton(more, waiting ? "Go on checking" : `Check ${number(more)} more`, needed > 0),
      !waiting && more > FIRST_SAMPLE && drawButton(FIRST_SAMPLE, `Check ${FIRST_SAMPLE} more`, false),
      needed > 0 && wrong > 0 && link({ step: "teach" }, { class: "button" }, "Teach it more first"),
    ),
  ];
}

/** @param {number} goal @param {number} unchecked @param {number} waiting */
function invitationView(goal, unchecked, waiting) {
  if (!unchecked) return h("h2", "You have checked every image, so there is nothing left to measure.");
  const size = waiting || Math.min(FIRST_SAMPLE, unchecked);
  return [
    h("h2", "How much of it is right?"),
    h(
      "p",
      "Check some images drawn at random, one key each. That bounds the share that is right among all of them, and corrects the counts.",
    ),
    goalField(goal),
    !waiting && spreadField(),
    h(".row", drawButton(size, `Check ${count(size, "random image")}`)),
  ];
}

/** @param {Bench} bench @param {Asking} asking */
export function signOffStep(bench, asking) {
  const [overview, goal] = [bench.overview, bench.place.goal];
  const { questions, drawn = 0, interval } = asking;
  const unchecked = overview.count - overview.aside - overview.checked;
  const question = shownQuestion(asking);
  const waiting = (asking.waiting ?? 0) - questions.length + unanswered(asking).length;
  if (overview.aside === overview.count)
    return h("section.panel.narrow.sign-off", h("h2", "Every image is set aside, so there is nothing to measure."));
  if (!questions.length)
    return [
      h(
        "section.panel.narrow.sign-off",
        interval ? resultView(interval, goal, unchecked, waiting) : invitationView(goal, unchecked, waiting),
      ),
      qualityView(bench),
    ];
  return h(
    ".stack.teach",
    h(
      ".row.wrap",
      h(
        ".about",
        h("h2", `Spot check: ${number(Math.min(drawn - waiting + 1, drawn))} of ${number(drawn)}`),
        h("progress", { value: 1 - waiting / drawn, "aria-label": "Checked so far" }),
        h("p.muted", RULES),
        interval &&
          h("p.so-far", `By the first ${count(interval.checked, "answer")}, between ${between(interval)} are right.`),
      ),
      undoButton(overview),
      button("Stop here", stop, { work: "edit", title: "See what the answers so far show. You can go on later." }),
    ),
    question ? questionView(question) : h("p.panel.empty", "Saving your answers…"),
  );
}
