// The map. Plotly is drawn here directly, because Gradio's plot has no click or lasso events.
import { call, loadPlotly } from "./api.js";
import { action, fill, h, select } from "./dom.js";

const DOMAIN_COLOURS = { source: "#f97316", target: "#3b82f6" };
const MOST_SVG_POINTS = 1500;
const MOST_NAMES = 60;
// Plotly reads some HTML in text, links included.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * values.length)];
let webGL;
const hasWebGL = () => (webGL ??= Boolean(document.createElement("canvas").getContext("webgl")));

export function mapView(bench) {
  const view = { layout: "umap", when: "after", colour: "category", drag: "lasso" };
  const fetched = new Map();
  let [points, focus, listening] = [null, {}, false];

  const [plot, tip, status] = [h(".plot"), h(".tip", { hidden: true }), h("span.muted.small.grow")];
  const choice = (key, label, options) => select(label, options, (value) => ((view[key] = value), draw()));
  const element = h(
    "section.panel.map",
    h(
      ".row.wrap",
      status,
      choice("drag", "Dragging", { lasso: "Drag to lasso", zoom: "Drag to zoom", pan: "Drag to pan" }),
      choice("colour", "Colour", { category: "By category", domain: "By domain" }),
      choice("when", "Stage", { after: "After training", before: "Before training" }),
      choice("layout", "Layout", { umap: "UMAP", tsne: "t-SNE" }),
    ),
    plot,
    tip,
  );
  const labelsOf = (side) => (side === "source" ? points.source.labels : bench.state.labels);

  // One trace for each colour: Plotly parses per-point colours far more slowly.
  function traces(side, type) {
    const groups = Map.groupBy(points[side].rows.keys(), (index) => labelsOf(side)[index]);
    const size = points.target.rows.length > 2000 ? 5 : 8;
    return [...groups].map(([label, indices]) => {
      const dimmed = focus.category != null && focus.category !== label;
      const color = view.colour === "domain" ? DOMAIN_COLOURS[side] : bench.category(label).colour;
      const [x, y] = ["x", "y"].map((axis) => indices.map((index) => points[side][axis][index]));
      const marker = { color, size, symbol: side === "source" ? "diamond-open" : "circle", opacity: dimmed ? 0.15 : side === "source" ? 0.55 : 0.85 };
      return { type, mode: "markers", x, y, marker, hoverinfo: "none", meta: { side, label }, customdata: indices };
    });
  }

  function names(data) {
    const style = getComputedStyle(element);
    const ofTarget = data.filter(({ meta }) => meta.side === "target" && meta.label >= 0);
    ofTarget.sort((a, b) => (b.meta.label === focus.category) - (a.meta.label === focus.category) || b.x.length - a.x.length);
    return ofTarget.slice(0, MOST_NAMES).map(({ x, y, meta }) => ({
      x: quantile(x, 0.5),
      y: quantile(y, 0.8),
      text: plain(bench.category(meta.label).name.slice(0, 24)),
      showarrow: false,
      yshift: 13,
      font: { size: ofTarget.length > 20 ? 10 : 13, color: style.color, shadow: `0 0 3px ${style.backgroundColor}, 0 0 3px ${style.backgroundColor}` },
    }));
  }

  function listen() {
    listening = true;
    const rowOf = ({ data, customdata }) => points[data.meta.side].rows[customdata];
    const isTarget = ({ data }) => data.meta.side === "target";
    plot.on("plotly_click", ({ points: [point] }) => isTarget(point) && action(() => bench.inspect(rowOf(point)))());
    plot.on("plotly_selected", (event) => {
      if (event?.lassoPoints) action(() => bench.show({ rows: event.points.filter(isTarget).map(rowOf) }))();
    });
    plot.on("plotly_unhover", () => (tip.hidden = true));
    plot.on("plotly_hover", ({ points: [point], event }) => {
      const { side, label } = point.data.meta;
      const name = `${bench.category(label)?.name}${side === "source" ? " (labelled)" : ""}`;
      fill(tip, bench.picture(rowOf(point), { side }), h("strong.clip", name), h("span.clip.muted", points[side].paths[point.customdata]));
      tip.style.left = `${Math.min(event.clientX + 16, innerWidth - 160)}px`;
      tip.style.top = `${Math.max(8, event.clientY - 170)}px`;
      tip.hidden = false;
    });
  }

  const draw = action(async () => {
    const { layout, when } = view;
    const key = `${layout}/${when}`;
    if (!fetched.has(key)) {
      status.textContent = layout === "tsne" ? "Working out t-SNE, which can take a minute…" : "Drawing the map…";
      fetched.set(key, call("points", { run: bench.run, layout, when }));
    }
    const [Plotly, arrived] = await Promise.all([loadPlotly(), fetched.get(key)]).catch((error) => {
      fetched.delete(key);
      throw error;
    });
    if (layout !== view.layout || when !== view.when) return;
    points = arrived;
    const drawn = points.target.rows.length;
    const sample = drawn < bench.state.count ? ` (a sample of ${drawn.toLocaleString("en")})` : "";
    const tint = (side) => ({ style: view.colour === "domain" && `color:${DOMAIN_COLOURS[side]}` });
    fill(status, h("span", tint("target"), `● images to sort${sample}`), " ", h("span", tint("source"), "◇ labelled"));
    const type = drawn > MOST_SVG_POINTS && hasWebGL() ? "scattergl" : "scatter";
    const data = [...traces("source", type), ...traces("target", type)];
    const look = {
      margin: { l: 0, r: 0, t: 0, b: 0 },
      xaxis: { visible: false },
      yaxis: { visible: false },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      hovermode: "closest",
      dragmode: view.drag,
      annotations: names(data),
      selections: [],
      uirevision: key,
      selectionrevision: performance.now(),
    };
    await Plotly.react(plot, data, look, { responsive: true, displayModeBar: false, showSendToCloud: false, doubleClick: "autosize" });
    if (!listening) listen();
  });

  function highlight(query) {
    const stale = query.category !== focus.category || focus.rows;
    focus = query;
    // Redrawing would wipe the lasso that was just drawn. The gallery is served first.
    if (stale && !query.rows) setTimeout(draw, 150);
  }
  return { element, draw, highlight };
}
