// The map. Plotly is drawn here directly, because Gradio's plot has no click or lasso events.
import { packRows, unpackRows } from "../core/address.js";
import { call, loadPlotly } from "../core/api.js";
import { categoryOf } from "../core/categories.js";
import { columnNames, optionsOf, valuesOf } from "../core/columns.js";
import { button, dot, select } from "../core/controls.js";
import { find, h } from "../core/dom.js";
import { picture } from "../core/pictures.js";
import { state, update } from "../core/store.js";
import { number } from "../core/words.js";
import { FEW_CARDS } from "./cards.js";
import { showView } from "./focus.js";
import { inspect } from "./inspector.js";
import { placeLabels } from "./map-labels.js";

/** @typedef {"source" | "target"} Domain */
/** @typedef {Reply<"points">} Points */
/** @typedef {{ points?: Points, error?: string }} Layout */

export const DOMAIN_COLOURS = { source: "#f97316", target: "#3b82f6" };
const MOST_SVG_POINTS = 1500;
const MOST_KEYS = 24;
const CONFIG = { displayModeBar: false, showSendToCloud: false, showTips: false, doubleClick: "autosize" };
const ROOM = matchMedia("(min-width: 900px)");

/** @type {{ drag: string, colour: string } & Omit<Arguments<"points">, "run">} */
const view = { drag: "lasso", colour: "category", when: "after", layout: "umap" };
/** @type {Map<string, Layout>} */
const layouts = new Map();
/** What each plot last showed. @type {WeakMap<Element, string>} */
const shown = new WeakMap();
/** @typedef {{ side: Domain, row: number, label: number, path: string, left: number, top: number }} Hovered */
/** @type {Hovered | null} */
let hovered = null;
/** @type {boolean | undefined} */
let webGL;

export const mapIsOpen = () => state.looks.map ?? (ROOM.matches && Number(state.bench?.cards.size) <= FEW_CARDS);

const layoutKey = () => `${state.bench?.identity} ${view.layout} ${view.when}`;

/** The chosen layout, which is fetched when first asked for. */
function currentLayout() {
  const key = layoutKey();
  if (!layouts.has(key)) {
    layouts.set(key, {});
    Promise.all([call("points", { run: state.place.run, layout: view.layout, when: view.when }), loadPlotly()])
      .then(
        ([points]) => ({ points }),
        (error) => ({ error: error.message }),
      )
      .then((layout) => update(void layouts.set(key, layout)));
  }
  return layouts.get(key) ?? {};
}

/** The column that colours the map, once its values have come. */
function colouring() {
  const name = view.colour.slice(1);
  const isThere = view.colour.startsWith("/") && state.bench && columnNames(state.bench.overview).includes(name);
  const values = isThere ? valuesOf(name) : null;
  return values?.names.length ? { name, ...values } : null;
}

/** A series runs from dark blue to yellow, and other values are far apart. @param {ColumnValues} values @param {number} index */
function shade({ names, isSeries }, index) {
  if (names[index] === "(none)") return "#94a3b8";
  const along = index / Math.max(names.length - 1, 1);
  return isSeries
    ? `hsl(${Math.round(265 - 215 * along)},75%,${Math.round(35 + 17 * along)}%)`
    : `hsl(${Math.round(215 + 137.5 * index) % 360},70%,${[48, 38, 60][index % 3]}%)`;
}

/** One trace for each colour: Plotly parses per-point colours far more slowly. @param {Points} points @param {Domain} side @param {Bench} bench */
function traces(points, side, { overview, place }) {
  const [labels, own] = [overview.labels[side], points[side]];
  const many = points.target.x.length > MOST_SVG_POINTS;
  const lassoed = new Set(side === "target" ? unpackRows(place.lasso) : []);
  if (many) webGL ??= Boolean(document.createElement("canvas").getContext("webgl"));
  const column = colouring();
  if (column && side === "source") return [];
  const keys = column?.mapped ?? labels;
  return [...Map.groupBy(own.x.keys(), (index) => keys[own.among[index]])].map(([key, indices]) => {
    const dimmed = !column && place.category !== null && place.category !== key;
    const marker = {
      color: column ? shade(column, key) : view.colour === "domain" ? DOMAIN_COLOURS[side] : categoryOf(key).colour,
      size: many ? 5 : 8,
      symbol: side === "source" ? "diamond-open" : "circle",
      opacity: dimmed ? 0.15 : side === "source" ? 0.55 : 0.85,
    };
    const [x, y, rows] = [own.x, own.y, own.rows].map((axis) => indices.map((index) => axis[index]));
    return {
      type: many && webGL ? "scattergl" : "scatter",
      mode: "markers",
      x,
      y,
      marker,
      selectedpoints: place.lasso ? rows.flatMap((row, index) => (lassoed.has(row) ? index : [])) : null,
      hoverinfo: "none",
      meta: { side, label: column ? null : key, value: column?.names[key] },
      customdata: rows,
    };
  });
}

/** @param {any} plot */
function label(plot) {
  const layer = find(".map-labels");
  const [own, labels] = [currentLayout().points?.target, state.bench?.overview.labels.target];
  if (!layer || !plot.isConnected || !own || !labels) return;
  const open = state.bench?.place.category;
  const groups = [...Map.groupBy(own.x.keys(), (index) => labels[own.among[index]])].filter(([id]) => id >= 0);
  groups.sort(([a, one], [b, other]) => Number(b === open) - Number(a === open) || other.length - one.length);
  const named = groups.map(([id, rows]) => ({
    x: rows.map((n) => own.x[n]),
    y: rows.map((n) => own.y[n]),
    name: categoryOf(id).name,
  }));
  placeLabels(layer, named, plot.layout.xaxis.range, plot.layout.yaxis.range);
}

/** @param {any} plot */
function listen(plot) {
  /** @param {any} point */
  const isTarget = (point) => point.data.meta.side === "target";
  /** @param {string} name @param {(event: any) => unknown} handler */
  const on = (name, handler) => plot.on(`plotly_${name}`, handler);
  on("click", ({ points: [point] }) => isTarget(point) && inspect(point.customdata));
  on("selected", (event) => {
    const rows = event?.lassoPoints
      ? event.points.filter(isTarget).map((/** @type {any} */ point) => point.customdata)
      : [];
    if (rows.length) showView({ lasso: packRows(rows) });
  });
  on("afterplot", () => label(plot));
  on("relayout", () => label(plot));
  on("unhover", () => hover(null));
  on("hover", ({ points: [{ data, customdata: row }], event }) => {
    /** @type {{ side: Domain, value?: string }} */
    const meta = data.meta;
    const side = currentLayout().points?.[meta.side];
    const index = side?.rows.indexOf(row) ?? 0;
    const path = meta.value ?? side?.paths[index] ?? "";
    hover({
      side: meta.side,
      label: state.bench?.overview.labels[meta.side][side?.among[index] ?? 0] ?? -1,
      row,
      path,
      left: Math.min(event.clientX + 16, innerWidth - 160),
      top: Math.max(8, event.clientY - 190),
    });
  });
  const watcher = new ResizeObserver(() => {
    if (plot.isConnected)
      return void window.Plotly.relayout(plot, { width: plot.clientWidth, height: plot.clientHeight });
    watcher.disconnect();
    window.Plotly.purge(plot); // A browser has only a few WebGL contexts to give.
    hovered = null;
  });
  watcher.observe(plot);
  label(plot);
}

/** @param {Hovered | null} point */
function hover(point) {
  hovered = point;
  update();
}

/** Called after each drawing of the page. Plotly is troubled only if the map has changed. */
export function drawMap() {
  const { bench } = state;
  const plot = find(".plot");
  const points = plot && currentLayout().points;
  if (!bench || !plot || !points) return;
  const { lasso, category } = bench.place;
  const key = JSON.stringify([layoutKey(), view, colouring()?.name, bench.overview.version, category, lasso]);
  if (shown.get(plot) === key) return;
  const first = !shown.has(plot);
  shown.set(plot, key);
  // After the gallery has been painted.
  setTimeout(async () => {
    if (!plot.isConnected) return;
    const look = {
      width: plot.clientWidth,
      height: plot.clientHeight,
      margin: { l: 0, r: 0, t: 0, b: 0 },
      xaxis: { visible: false },
      yaxis: { visible: false },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      hovermode: "closest",
      dragmode: view.drag,
      uirevision: layoutKey(),
      // The address says which dots are lassoed. An outline, or Plotly's memory of one, would go stale.
      selections: [],
      selectionrevision: performance.now(),
    };
    await window.Plotly.react(
      plot,
      [...traces(points, "source", bench), ...traces(points, "target", bench)],
      look,
      CONFIG,
    );
    if (first) listen(plot);
  }, 30);
}

/** @param {Layout} layout */
function statusView({ points, error }) {
  if (error)
    return [`${error} `, button("Try again", () => update(void layouts.delete(layoutKey())), { class: "chip" })];
  if (!points) return view.layout === "tsne" ? "Working out t-SNE, which can take a minute…" : "Drawing the map…";
  const drawn = points.target.x.length;
  /** @param {Domain} side @param {string} mark */
  const key = (side, mark) =>
    h("span", { "aria-hidden": "true", style: view.colour === "domain" && `color:${DOMAIN_COLOURS[side]}` }, mark);
  const sample = drawn < Number(state.bench?.overview.count) ? ` (a sample of ${number(drawn)})` : "";
  const labelled = points.source.x.length > 0 && !colouring() && [key("source", "◇"), "\u00a0labelled"];
  return [key("target", "●"), ` images to sort${sample} `, labelled];
}

function tipView() {
  if (!hovered) return null;
  const { side, row, label: id, path, left, top } = hovered;
  const name = `${categoryOf(id).name}${side === "source" ? " (labelled)" : ""}`;
  return h(
    ".tip",
    { style: `left:${left}px;top:${top}px` },
    picture(row, side),
    h("strong.name", name),
    h("span.clip.muted", path),
  );
}

export function mapView() {
  const layout = currentLayout();
  const [overview, column] = [state.bench?.overview, colouring()];
  const colours = {
    category: "By category",
    ...(overview?.labelled ? { domain: "By domain" } : {}),
    ...optionsOf(overview ? columnNames(overview) : [], (name) => `By ${name}`),
  };
  if (!(view.colour in colours)) view.colour = "category";
  /** @param {keyof typeof view} key @param {string} name @param {Record<string, string>} options */
  const choice = (key, name, options) =>
    select(name, options, view[key], (value) => update(void Object.assign(view, { [key]: value })));
  const reset = () => window.Plotly.relayout(find(".plot"), { "xaxis.autorange": true, "yaxis.autorange": true });
  return h(
    "section.panel.map",
    { "aria-label": "Map" },
    h(
      ".row.wrap",
      h("span.muted.small.status", statusView(layout)),
      choice("drag", "Dragging", { lasso: "Drag to lasso", zoom: "Drag to zoom", pan: "Drag to pan" }),
      Object.keys(colours).length > 1 && choice("colour", "Colour", colours),
      state.bench?.overview.trained && choice("when", "Stage", { after: "After training", before: "Before training" }),
      choice("layout", "Layout", { umap: "UMAP", tsne: "t-SNE" }),
      button("Reset zoom", reset, { disabled: !layout.points }),
    ),
    h(
      ".canvas",
      h(".plot", { foreign: true, onmouseleave: () => hover(null) }),
      h(".map-labels", { foreign: true, "aria-hidden": "true" }),
    ),
    column &&
      h(
        ".row.wrap.small.colours",
        column.names.slice(0, MOST_KEYS).map((name, index) => h("span.row.key", dot(shade(column, index)), name)),
        column.names.length > MOST_KEYS && `and ${number(column.names.length - MOST_KEYS)} more`,
      ),
    tipView(),
  );
}
