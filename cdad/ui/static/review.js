// Step 3: the bench that ties the cards, the map, the gallery and the inspector together.
import { call, download } from "./api.js";
import { cardList } from "./cards.js";
import { action, count, fill, h, toast, when } from "./dom.js";
import { galleryView } from "./gallery.js";
import { inspectorView } from "./inspector.js";
import { mapView } from "./map.js";
import { pictureSource } from "./pictures.js";

const ASIDE = { id: -1, name: "Set aside", colour: "#94a3b8" };
const WATCH_MILLISECONDS = 4000;

function notesView(run, { warnings, skipped, skippedCount }) {
  if (!warnings.length && !skippedCount) return null;
  const parts = [skippedCount && `${count(skippedCount, "file")} skipped`, warnings.length && count(warnings.length, "warning")];
  return h(
    "details.notice",
    h("summary", parts.filter(Boolean).join(", ")),
    warnings.map((warning) => h("p", warning)),
    h("ul.skipped", skipped.map(([side, path, reason]) => h("li", h("strong", path), ` (${side}): ${reason}`))),
    skippedCount > 0 && h("button", { onclick: action(() => download(run, "skipped")) }, "Download skipped.csv"),
  );
}

export function reviewStep({ id: run, expires }) {
  let byId = new Map();
  const bench = {
    run,
    state: null,
    picture: pictureSource(run),
    category: (id) => byId.get(id) ?? (id === ASIDE.id ? ASIDE : null),
    show(query) {
      cards.highlight(query);
      map.highlight(query);
      return gallery.show(query);
    },
    inspect: (row) => inspector.open(row),
    /** The server answers with the state that it has saved, and only that is drawn. */
    async edit(name, args = {}) {
      const undone = bench.state.undo;
      await update(await call(name, { run, ...args }));
      toast(name === "undo" ? `Undid: ${undone}` : bench.state.undo);
    },
  };
  const [head, notes] = [h(".row.head", h("h2", "Opening the run…")), h("")];
  const [cards, map, gallery, inspector] = [cardList, mapView, galleryView, inspectorView].map((view) => view(bench));
  const element = h(".review", head, notes, h(".bench", cards.element, h(".work", map.element, gallery.element)), inspector.element);

  function drawHead({ summary, count: images, corrected, unfit, undo, version }) {
    const facts = [
      count(images, "image"),
      corrected && `${corrected.toLocaleString("en")} placed by you`,
      unfit && `${unfit.toLocaleString("en")} fit no category`,
      expires && `kept until ${when(expires)}`,
    ];
    const refitHint = corrected ? "Learn from your corrections, and sort the other images again" : "Correct some images first";
    fill(
      head,
      h(".grow", h("h2.summary", summary), h("p.muted", facts.filter(Boolean).join(" · "))),
      h("button", { disabled: !undo, title: undo && `Undo: ${undo}`, onclick: action(() => bench.edit("undo", { seen: version })) }, "Undo"),
      h("button", { disabled: !corrected, title: refitHint, onclick: action(() => bench.edit("refit")) }, "Refit to my corrections"),
      h("button.primary", { onclick: action(() => download(run, "csv")) }, "Download CSV"),
    );
  }

  async function update(state) {
    bench.state = state;
    byId = new Map(state.cards.map((card) => [card.id, card]));
    drawHead(state);
    cards.draw();
    const drawn = Promise.all([gallery.refresh(), inspector.refresh()]);
    await drawn.finally(map.draw);
  }

  // Another tab, or a script, may be editing the same run.
  async function watch() {
    if (!element.isConnected) return;
    try {
      const before = bench.state;
      if (!document.hidden && (await call("version", { run })) !== before.version) {
        const state = await call("state", { run });
        if (bench.state === before) await update(state);
      }
    } catch {
      // The next action says that the server is away.
    }
    setTimeout(watch, WATCH_MILLISECONDS);
  }

  (async () => {
    await update(await call("state", { run }));
    fill(notes, notesView(run, await call("notes", { run })));
    call("warm_up", { run }).catch(() => {}); // The inspector says why, if the backbone is missing.
    watch();
  })().catch((error) => fill(element, h("p.notice.error", { role: "alert" }, error.message)));
  return element;
}
