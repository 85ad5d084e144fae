// The inpainting preview: small in the inspector, and large in a dialog where the hole and the companion can be chosen.
import { call } from "../core/api.js";
import { button, problem, select } from "../core/controls.js";
import { closeDialog, openDialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { fetched } from "../core/fetched.js";
import { picture } from "../core/pictures.js";
import { state, update } from "../core/store.js";

const HINT = "A hole, filled from the patches of another image. One of the same kind should fill it better.";
/** @type {Record<string, number[]>} */
const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MOST_OFFERED = 24;

/** @type {{ of: string, hole: [number, number] | null, conditioning: number | null, among: string }} */
let chosen = { of: "", hole: null, conditioning: null, among: "" };

/** @param {Bench} bench @param {number} row */
function inpainted({ identity, place }, row) {
  const of = `${identity} ${row}`;
  if (chosen.of !== of) chosen = { of, hole: null, conditioning: null, among: "" };
  const { hole, conditioning } = chosen;
  return fetched("inpaint", of, [hole, conditioning], () =>
    call("inpaint", { run: place.run, row, hole, conditioning }),
  );
}

/** @param {Reply<"inpaint">["fills"][number]} fill */
function fillView({ condition, conditioning, picture: src }) {
  const isChosen = condition === "similar" && chosen.conditioning !== null;
  const name = condition === "itself" ? "itself" : isChosen ? "your choice" : `a ${condition} one`;
  return h(
    "figure",
    h("img.fill", { src, alt: `Filled from ${name}` }),
    h("figcaption.row.small", picture(conditioning, "target", { alt: "The companion" }), `From ${name}`),
  );
}

/** @param {number} row @param {number[]} centre */
function holeView(row, centre) {
  const inside = (/** @type {number} */ share) => Math.min(Math.max(share, 0.25), 0.75);
  /** @param {number} x @param {number} y */
  const moveTo = (x, y) => update(void Object.assign(chosen, { hole: [inside(x), inside(y)] }));
  /** @param {any} event */
  function onclick({ currentTarget, clientX, clientY }) {
    const { left, top, width, height } = currentTarget.getBoundingClientRect();
    moveTo((clientX - left) / width, (clientY - top) / height);
  }
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (!Object.hasOwn(STEPS, event.key)) return;
    event.preventDefault();
    moveTo(centre[0] + STEPS[event.key][0] / 8, centre[1] + STEPS[event.key][1] / 8);
  }
  const style = `left:${100 * centre[0] - 25}%;top:${100 * centre[1] - 25}%`;
  const label = "Click, or use the arrow keys, to move the hole";
  return h(
    "figure",
    h(
      ".holed",
      { tabindex: 0, role: "group", "aria-label": label, onclick, onkeydown },
      picture(row),
      h(".hole", { style }),
    ),
    h("figcaption.small", label),
  );
}

/** @param {Bench} bench @param {Inspected} item */
function companionsView({ identity, place, overview }, { neighbours }) {
  const category = chosen.among ? Number(chosen.among.slice(1)) : null;
  const members = () => call("review", { run: place.run, query: { category }, known: overview.version });
  const rows =
    category === null
      ? neighbours.map(([row]) => row)
      : (fetched("companions", identity, [category], members).found?.gallery.items.map(({ row }) => row) ?? []);
  const sources = Object.fromEntries([
    ["", "Its neighbours"],
    ...overview.cards.filter(({ size }) => size).map(({ id, name }) => [`/${id}`, name]),
  ]);
  /** @param {number} row @param {number} index */
  const offer = (row, index) =>
    button(picture(row), () => update(void Object.assign(chosen, { conditioning: row })), {
      key: row,
      "aria-label": `Companion ${index + 1}`,
      "aria-pressed": `${row === chosen.conditioning}`,
    });
  return [
    h(
      "label.row",
      "Pick the companion from",
      select("Companions", sources, chosen.among, (among) => update(void Object.assign(chosen, { among }))),
    ),
    h(".companions", rows.slice(0, MOST_OFFERED).map(offer)),
  ];
}

function largeView() {
  const [bench, item] = [state.bench, state.bench?.inspected];
  const close = h(".row.end", button("Close", closeDialog));
  if (!bench || !item) return close;
  const { found, stale, error } = inpainted(bench, item.row);
  const shown = found ?? stale;
  return h(
    ".stack.large-fills",
    h("p.muted", HINT),
    error && problem(error),
    h(
      ".fills",
      { "aria-busy": `${!found}` },
      holeView(item.row, chosen.hole ?? shown?.hole ?? [0.5, 0.5]),
      shown?.fills.map(fillView),
    ),
    companionsView(bench, item),
    close,
  );
}

/** @param {Bench} bench @param {Inspected} item */
export function inpaintingView(bench, { row }) {
  const { found, stale, error } = inpainted(bench, row);
  const shown = found ?? stale;
  return h(
    "section.inpainting",
    h("h3", "Inpainting"),
    h("p.muted.small", HINT),
    error ? problem(error) : shown ? h(".fills", shown.fills.map(fillView)) : h("p.muted.small", "Working it out…"),
    shown && button("Enlarge, move the hole or pick the companion", () => openDialog("Inpainting", largeView)),
  );
}
