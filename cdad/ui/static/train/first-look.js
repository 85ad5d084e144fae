// A provisional sorting of a sample, while the run looks at the other images.
import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { update } from "../core/store.js";
import { percent } from "../core/words.js";

/** @type {{ run: string, look: FirstLook | null } | null} */
let fetched = null;

/** @param {string} run */
async function fetchLook(run) {
  /** @type {NonNullable<typeof fetched>} */
  const mine = { run, look: null };
  fetched = mine;
  try {
    mine.look = await call("first_look", { run });
    update();
  } catch {
    // The next status asks again.
    if (fetched === mine) fetched = null;
  }
}

/** @param {FirstLook["groups"][number]} group */
const groupView = ({ name, share, pictures }) =>
  h(
    "figure",
    h(
      "figcaption.row",
      h(name === null ? "em.grow" : "strong.grow", name ?? "A new category"),
      h("span.muted", percent(share)),
    ),
    h(
      "span.strip",
      { style: "--count:4" },
      pictures.map((src) => h("img", { src, alt: "" })),
    ),
  );

/** @param {Progress} progress */
export function firstLookView({ id, first_look: ready }) {
  if (!ready) return null;
  if (fetched?.run !== id) fetchLook(id);
  const look = fetched?.look;
  return (
    look &&
    h(
      "section.first-look.stack",
      h("h3", "A first look"),
      h("p.muted", `${look.summary} The result will differ, and rare categories are still missing.`),
      h(".groups", look.groups.map(groupView)),
    )
  );
}
