// The list of categories, and the edits to a whole category.
import { action, ask, count, fill, h, textField } from "./dom.js";

export function categoryField(bench, except) {
  const others = bench.state.cards.filter((card) => card.id !== except);
  others.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  return h("select", { "aria-label": "Category" }, others.map(({ name }) => h("option", { value: name }, name)));
}

export function categoryActions(bench, { id, name, size }) {
  async function rename() {
    const typed = await ask(`Rename “${name}”`, textField("Name", name), "Rename");
    if (typed && typed !== name) await bench.edit("rename", { old: name, new: typed });
  }
  async function merge() {
    const into = await ask(`Merge “${name}” into…`, categoryField(bench, id), "Merge");
    if (!into) return;
    await bench.edit("merge", { name, into });
    await bench.show({ category: bench.state.cards.find((card) => card.name === into).id });
  }
  async function split() {
    const field = h("input", { type: "number", "aria-label": "Parts", value: 2, min: 2, max: Math.min(size, 50), required: true });
    const parts = await ask(`Split “${name}” into how many parts?`, field, "Split", "The largest part keeps the name.");
    if (parts) await bench.edit("split", { name, parts: Number(parts) });
  }
  return [
    h("button", { onclick: action(rename) }, "Rename"),
    h("button", { onclick: action(merge), disabled: !size }, "Merge"),
    h("button", { onclick: action(split), disabled: size < 2 }, "Split"),
  ];
}

export function cardList(bench) {
  const element = h("aside.cards");
  let shown = {};
  const keyOf = (query) => (query.review ? "review" : query.rows || query.like != null ? "none" : `${query.category ?? "all"}`);

  function opener(selector, query, ...children) {
    const onclick = action(() => bench.show(query));
    const onkeydown = (event) => event.key === "Enter" && event.target === event.currentTarget && onclick(event);
    return h(selector, { tabindex: 0, "data-key": keyOf(query), onclick, onkeydown }, children);
  }

  function card({ id, name, known, size, colour, suggestions, previews }) {
    const take = (word) =>
      h("button.chip", { title: `Rename to “${word}”`, onclick: action(() => bench.edit("rename", { old: name, new: word })) }, word);
    const unnamed = /^new-\d+$/.test(name);
    const item = opener(
      ".card",
      { category: id },
      h(".row", h("strong.clip.grow", { title: name }, name), h(`span.tag.${known ? "known" : "new"}`, known ? "known" : "new"), h("span.muted.size", size.toLocaleString("en"))),
      size ? h(".strip", previews.map((row) => bench.picture(row))) : h("p.muted.small", "None found among these images."),
      unnamed && suggestions.length > 0 && h(".row.wrap.small", h("span.muted", "Name it:"), suggestions.map(take)),
    );
    item.style.borderLeftColor = colour;
    return item;
  }

  function highlight(query) {
    shown = query;
    for (const item of element.querySelectorAll("[data-key]")) item.classList.toggle("open", item.dataset.key === keyOf(query));
  }

  function draw() {
    const { cards, count: images, aside } = bench.state;
    const [fresh, known] = [false, true].map((kind) => cards.filter((card) => card.known === kind));
    const regroup = (change, label, disabled) =>
      h("button.chip", { disabled, title: `${label} new categories, without retraining`, onclick: action(() => bench.edit("regroup", { change })) }, label);
    const scrolled = element.scrollTop;
    fill(
      element,
      opener(".view.row", {}, h("span.grow", "All images"), h("span.muted", images.toLocaleString("en"))),
      opener(".view.row", { review: true }, h("span.grow", "Needs review"), h("span.muted", "least certain first")),
      aside > 0 && opener(".view.row", { category: -1 }, h("span.grow", "Set aside"), h("span.muted", `${aside}`)),
      h(".row.group", h("h3.grow", count(fresh.length, "new category", "new categories")), regroup(-1, "Fewer", !fresh.length), regroup(1, "More")),
      fresh.map(card),
      h(".row.group", h("h3", count(known.length, "known class", "known classes"))),
      known.map(card),
    );
    element.scrollTop = scrolled;
    highlight(shown);
  }
  return { element, draw, highlight };
}
