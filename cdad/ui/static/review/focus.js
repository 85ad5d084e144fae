// Bringing the gallery into sight, and the keyboard into it.
import { ALL_IMAGES } from "../core/address.js";
import { find } from "../core/dom.js";
import { go } from "../core/sync.js";

export const focusTile = () => (find(".pick[tabindex='0']") ?? find(".gallery h2"))?.focus();

/** Scrolls only if the gallery's head is out of sight, or nearly so. */
export function revealGallery() {
  const gallery = find(".gallery");
  const top = gallery?.getBoundingClientRect().top ?? 0;
  if (top < 0 || top > innerHeight - 250) gallery?.scrollIntoView({ block: "start" });
}

/** @param {Partial<Place>} view */
export const showView = (view) => go({ ...ALL_IMAGES, ...view }).then(revealGallery);
