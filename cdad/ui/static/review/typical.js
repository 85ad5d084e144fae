// The open category's most typical images, with the parts that tie them to it.
import { call } from "../core/api.js";
import { button, problem } from "../core/controls.js";
import { h } from "../core/dom.js";
import { fetched } from "../core/fetched.js";
import { update } from "../core/store.js";
import { inspect } from "./inspector.js";

/** Each image costs a pass of the backbone, so the strip waits until it is asked for. */
let isOpen = false;

/** @param {Bench} bench @param {Card} card */
function stripView({ identity, place }, { id, stamp }) {
  const load = () => call("typical", { run: place.run, category: id });
  const { found, stale, error } = fetched("typical", `${identity} ${id}`, [stamp], load);
  if (error) return problem(error);
  const strip = (found ?? stale)?.map(([row, src]) =>
    button(h("img", { src, alt: "" }), () => inspect(row), { key: row, "aria-label": "Inspect this typical image" }),
  );
  return strip ? h(".strip", { style: "--count:6" }, strip) : h("p.muted.small", "Working it out…");
}

/** @param {Bench} bench @param {Card} card */
export const typicalView = (bench, card) =>
  card.size > 0 &&
  h(
    "details.typical",
    {
      open: isOpen,
      ontoggle: ({ target }) => {
        isOpen = target.open;
        update();
      },
    },
    h("summary.muted.small", "Its typical images, and what cdad goes by in them"),
    isOpen && stripView(bench, card),
  );
