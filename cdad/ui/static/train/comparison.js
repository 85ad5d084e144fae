// A run beside its untrained sorting, or beside another run: which is better, both maps, and what moved.
import { NOWHERE, packRows } from "../core/address.js";
import { call } from "../core/api.js";
import { button, link, problem, select } from "../core/controls.js";
import { h } from "../core/dom.js";
import { fetched } from "../core/fetched.js";
import { state } from "../core/store.js";
import { go } from "../core/sync.js";
import { count, joined, number, when } from "../core/words.js";
import { DOMAIN_COLOURS } from "../review/map.js";
import { isRetraining, startRetraining } from "./training.js";

/** @typedef {Reply<"compared_maps">[0]} SmallMap */
const [WIDTH, HEIGHT, MARGIN] = [300, 200, 6];

/** @param {string} title @param {SmallMap} map */
function mapView(title, { source, target, likeness }) {
  const [across, up] = [WIDTH, HEIGHT].map((size, axis) => {
    const values = [...source, ...target].map((dot) => dot[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return (/** @type {number} */ value) => MARGIN + ((size - 2 * MARGIN) * (value - low)) / (high - low || 1);
  });
  /** @param {SmallMap["source"]} dots @param {string} stroke */
  const layer = (dots, stroke) =>
    h("path", {
      stroke,
      d: dots.map(([x, y]) => `M${across(x).toFixed(1)} ${(HEIGHT - up(y)).toFixed(1)}h0`).join(""),
    });
  return h(
    "figure.small-map",
    h("figcaption", h("strong", title)),
    h(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `Map: ${title}` },
      layer(target, DOMAIN_COLOURS.target),
      layer(source, DOMAIN_COLOURS.source),
    ),
    likeness !== null && h("p.muted.small", `A class is ${likeness.toFixed(2)} alike in the two styles, of at most 1.`),
  );
}

/** @param {Run} run @param {string | null} other @param {string[]} titles */
function mapsView({ id, made }, other, titles) {
  const { found, error } = fetched("maps", `${id} ${made} ${other}`, [], () =>
    call("compared_maps", { run: id, other }),
  );
  if (!found) return error ? problem(error) : h("p.empty", "Drawing the maps…");
  /** @param {keyof DOMAIN_COLOURS} side @param {string} name */
  const key = (side, name) => [h("span", { style: `color:${DOMAIN_COLOURS[side]}` }, " ● "), name];
  return [
    h(
      ".both-maps",
      titles.map((title, index) => mapView(title, found[index])),
    ),
    h(
      "p.muted.small",
      key("target", "images to sort"),
      found[1].source.length > 0 && [
        key("source", "labelled. "),
        "Orange without blue beside it is a class that the pile does not resemble.",
      ],
    ),
  ];
}

/** @param {Run} run @param {Reply<"compare">} compared @param {string[]} titles */
function movesView({ id }, { shared, moved, moves }, titles) {
  if (!moved) return h("p", `All ${count(shared, "image")} are sorted alike.`);
  const listed = moves.reduce((total, move) => total + move.count, 0);
  /** @param {(typeof moves)[number]} move */
  const row = ({ other, category, count: size, rows, pictures }) =>
    h(
      "tr",
      h("td.name", other),
      h("td.name", category),
      h(
        "td",
        link(
          { ...NOWHERE, run: id, step: "review", lasso: packRows(rows), note: `From ${other} to ${category}` },
          { class: "row", "aria-label": `Show the ${count(size, "image")} from ${other} to ${category}` },
          h("span.inline", number(size)),
          pictures.map((src) => h("img", { src, alt: "" })),
        ),
      ),
    );
  const head = [...titles, "Images"].map((title) => h("th", { scope: "col" }, title));
  return [
    h("p", `${number(moved)} of ${count(shared, "image")} ${moved === 1 ? "is" : "are"} sorted differently.`),
    h(".moves", { tabindex: 0, role: "group", "aria-label": "What moved" }, h("table", h("tr", head), moves.map(row))),
    listed < moved && h("p.muted.small", `${number(moved - listed)} more moved in smaller groups.`),
  ];
}

/** @param {Run} run @param {string | null} other */
function resultView(run, other) {
  const { id, made, version } = run;
  const asked = fetched("compare", `${id} ${made} ${other}`, [version], () => call("compare", { run: id, other }));
  const compared = asked.found ?? asked.stale;
  if (asked.error || !compared) return asked.error ? problem(asked.error) : h("p.empty", "Comparing…");
  const titles = other ? ["The other run", "This run"] : ["Without training", "With training"];
  return [
    h(
      "p.verdict",
      { class: compared.better === "other" && "notice" },
      compared.verdict,
      !compared.better && [" ", link({ step: "check" }, { class: "inline" }, "Do a spot check")],
    ),
    mapsView(run, other, titles),
    movesView(run, compared, titles),
  ];
}

/** @param {Run} run */
export function comparisonView(run) {
  const { id, comparable, trained, own } = run;
  const { other } = state.place;
  const listed = fetched("runs", id, [], () => call("runs")).found ?? [];
  const others = listed.filter((each) => each.id !== id && each.state === "done");
  if (!trained && !others.length && !other) return null;
  const options = {
    "": comparable ? "Its untrained sorting" : "Another run…",
    ...Object.fromEntries(others.map((each) => [each.id, joined([each.name, ...each.settings, when(each.created)])])),
  };
  return h(
    "section.panel.narrow.comparison",
    h(
      ".row.wrap",
      h("h2.grow", other || !comparable ? "Compare with" : "What training changed"),
      others.length > 0 && select("Compare with", options, other ?? "", (chosen) => go({ other: chosen || null })),
    ),
    (other || comparable) && resultView(run, other),
    own &&
      trained &&
      !other &&
      h(
        ".row.wrap.end",
        h("span.muted.small", "Your names and checks stay, and Undo takes it back."),
        button("Use the untrained result", () => startRetraining(id, "untrained"), {
          work: "retrain",
          disabled: isRetraining(run),
        }),
      ),
  );
}
