// The paged gallery, its selection, and the edits to a selection.
import { call } from "./api.js";
import { categoryActions, categoryField } from "./cards.js";
import { action, ask, count, dot, fill, h, percent, select, textField } from "./dom.js";

const SORTS = { typical: "Most typical first", uncertain: "Least certain first", name: "By file name" };

export function galleryView(bench) {
  const selected = new Set();
  const order = { sort: "typical", text: "", page: 0 };
  let [scope, result, anchor, turn] = [{}, null, null, 0];

  const reorder = (change) => action(() => (Object.assign(order, { page: 0 }, change), refresh()))();
  const [title, bar, grid, pager] = [h(".row.grow"), h(".row.selection"), h(".tiles"), h(".row.pager")];
  const sorter = select("Order", SORTS, (sort) => reorder({ sort }));
  const oninput = (event) => (selected.clear(), reorder({ text: event.target.value }));
  const filter = h("input", { type: "search", placeholder: "Filter by file name", "aria-label": "Filter by file name", oninput });
  const element = h("section.panel.gallery", h(".row.wrap", title, filter, sorter), bar, grid, pager);
  const fetchPage = (more) => call("gallery", { run: bench.run, query: { ...scope, ...order, ...more } });

  async function editSelection(name, args) {
    await bench.edit(name, { rows: [...selected], ...args });
    selected.clear();
    drawSelection();
  }

  function drawSelection() {
    for (const tile of grid.querySelectorAll(".tile")) tile.setAttribute("aria-selected", selected.has(Number(tile.dataset.row)));
    async function selectAll() {
      (await fetchPage({ every_row: true })).rows.forEach((row) => selected.add(row));
      drawSelection();
    }
    async function move() {
      const to = await ask(`Move ${count(selected.size, "image")} to…`, categoryField(bench), "Move");
      if (to) await editSelection("move", { to });
    }
    async function create() {
      const to = await ask(`New category for ${count(selected.size, "image")}`, textField("Name"), "Create");
      if (to) await editSelection("move", { to, create: true });
    }
    bar.classList.toggle("active", selected.size > 0);
    fill(
      bar,
      selected.size
        ? [
            h("strong.grow", `${selected.size.toLocaleString("en")} selected`),
            h("button.primary", { onclick: action(move) }, "Move to…"),
            h("button", { onclick: action(create) }, "New category…"),
            h("button", { onclick: action(() => editSelection("set_aside")) }, "Set aside"),
            selected.size === 1 && h("button", { onclick: action(() => bench.show({ like: [...selected][0] })) }, "Find similar"),
            h("button", { onclick: () => (selected.clear(), drawSelection()) }, "Clear"),
          ]
        : h("span.muted.grow", "Click to select, shift-click for a range. The magnifier shows why an image is where it is."),
      h("button", { disabled: !result.count, onclick: action(selectAll) }, "Select all"),
    );
  }

  function pick(event, index) {
    const { row } = result.items[index];
    if (event.shiftKey && anchor !== null) {
      result.items.slice(Math.min(anchor, index), Math.max(anchor, index) + 1).forEach((item) => selected.add(item.row));
    } else if (!selected.delete(row)) selected.add(row);
    anchor = index;
    drawSelection();
  }

  function tile({ row, path, label, runnerUp, confidence, byHand, unfit }, index) {
    const [own, second] = [bench.category(label), runnerUp >= 0 && runnerUp !== label && bench.category(runnerUp)];
    const decide = ({ name }, text, title) =>
      h("button.chip.clip", { title, onclick: action(() => bench.edit("move", { rows: [row], to: name })) }, text);
    const inspect = action(() => bench.inspect(row));
    function onkeydown(event) {
      if (event.target !== event.currentTarget) return;
      if (event.key === " ") (event.preventDefault(), pick(event, index));
      if (event.key === "Enter") inspect(event);
    }
    return h(
      ".tile",
      { "data-row": row, title: path, tabindex: 0, onclick: (event) => pick(event, index), ondblclick: inspect, onkeydown },
      bench.picture(row, { alt: path }),
      h("button.look", { "aria-label": `Inspect ${path}`, onclick: inspect }),
      h(".row.small", dot(own?.colour), h("span.clip.grow", own?.name ?? ""), h("span.muted", byHand ? "you" : unfit ? "no fit" : percent(confidence))),
      scope.review && own && h(".row.small.decide", decide(own, "Keep", `It is ${own.name}`), second && decide(second, `→ ${second.name}`, `Move to ${second.name}`)),
    );
  }

  function drawTitle() {
    const card = bench.category(scope.category);
    const special = scope.review ? "Needs review" : scope.rows ? "Lassoed on the map" : scope.like != null ? "Most similar first" : "All images";
    fill(title, card && dot(card.colour), h("h3.clip", card?.name ?? special), h("span.muted.total", count(result.count, "image")), card?.id >= 0 && categoryActions(bench, card));
    sorter.hidden = Boolean(scope.review) || scope.like != null;
  }

  async function refresh() {
    if (scope.category != null && !bench.category(scope.category)) return bench.show({});
    const mine = ++turn;
    const fetched = await fetchPage();
    if (mine !== turn) return;
    [result, anchor, order.page] = [fetched, null, fetched.page];
    const { page, pages, items } = result;
    const go = (label, to) =>
      h("button", { disabled: to < 0 || to >= pages, onclick: () => reorder({ page: to }).then(() => element.scrollIntoView({ block: "start" })) }, label);
    drawTitle();
    fill(grid, items.length ? items.map(tile) : h("p.empty", order.text ? "No file name here contains that." : "There are no images here."));
    fill(pager, pages > 1 && [go("Previous", page - 1), h("span.muted", `Page ${page + 1} of ${pages}`), go("Next", page + 1)]);
    drawSelection();
  }

  function show(query) {
    scope = query;
    selected.clear();
    order.page = 0;
    order.text = filter.value = "";
    return refresh();
  }
  return { element, show, refresh };
}
