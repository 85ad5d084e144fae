// Why one image is where it is.
import { call } from "./api.js";
import { categoryField } from "./cards.js";
import { action, ask, dot, fill, h, percent } from "./dom.js";

const figure = (picture, ...caption) => h("figure", picture, h("figcaption.small", caption));
const section = (title, hint, ...body) => h("section", h("h3", title), h("p.muted.small", hint), body);

export function inspectorView(bench) {
  const element = h("aside.inspector", { hidden: true, tabindex: -1, onkeydown: (event) => event.key === "Escape" && close() });
  let [row, turn] = [null, 0];

  function close() {
    [row, element.hidden] = [null, true];
    turn++;
  }

  function profile(shares) {
    return shares.map(([id, share]) => {
      const { name, colour } = bench.category(id);
      const bar = h(".bar.grow", h("", { style: `width:${100 * share}%;background:${colour}` }));
      return h(".row.small.share", h("span.clip", name), bar, h("span.muted", percent(share)));
    });
  }

  async function refresh() {
    if (row === null) return;
    const [mine, run] = [++turn, bench.run];
    const facts = await call("inspect", { run, row });
    if (mine !== turn) return;
    const own = bench.category(facts.label);
    const heat = figure(h(".pending.muted.small", "Working it out…"), "Grad-CAM: what ties it to this category");
    const strip = h(".inpainting", h("p.muted.small", "Working it out…"));
    async function move() {
      const to = await ask("Move this image to…", categoryField(bench), "Move");
      if (to) await bench.edit("move", { rows: [row], to });
    }
    const similar = () => bench.show({ like: row }).then(close);
    fill(
      element,
      h(".row", h("strong.clip.grow", { title: facts.path }, facts.path), h("button", { onclick: close }, "Close")),
      h(
        ".row",
        dot(own?.colour),
        h("span.clip.grow", `${own?.name}, ${facts.byHand ? "placed by you" : `${percent(facts.confidence)} certain`}`),
        h("button", { onclick: action(move) }, "Move to…"),
        h("button", { onclick: action(similar) }, "Find similar"),
      ),
      h(".pair", figure(bench.picture(row), "The image"), heat),
      section(
        "Nearest labelled images",
        "The closest among the examples that you gave.",
        h(".five", facts.neighbours.map(([source, id]) => figure(bench.picture(source, { side: "source" }), bench.category(id).name))),
      ),
      section("Profile over the known classes", "An even spread suggests a new category.", profile(facts.profile)),
      section("Inpainting", "One hidden cell, filled in with a hint from each companion. More decibels (PSNR) is closer.", strip),
    );
    element.hidden = false;
    // Not awaited: the explanations need the backbone, and an edit should not wait for them.
    call("explain", { run, row }).then(
      ({ gradCam, inpainting }) => {
        heat.firstChild.replaceWith(h("img.grad-cam", { src: gradCam, alt: "Grad-CAM overlay" }));
        const frame = ({ caption, picture, psnr }) =>
          figure(h("img", { src: picture, alt: caption }), caption, psnr != null && h(".muted", `${psnr.toFixed(1)} dB`));
        fill(strip, inpainting.length ? h(".five", inpainting.map(frame)) : h("p.muted.small", "This run did not train a decoder."));
      },
      (error) => (fill(heat.firstChild, "Not available"), fill(strip, h("p.notice.error", error.message))),
    );
  }

  async function open(chosen) {
    row = chosen;
    await refresh();
    element.focus({ preventScroll: true });
  }
  return { element, open, refresh };
}
