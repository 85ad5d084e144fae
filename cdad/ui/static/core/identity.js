// What tells the server who this is. It is kept in storage, because a cookie would also go to every other port.
import { REVIEWER_KEY, recall, recallObject, remember } from "./storage.js";

const KEY = "cdad-key";
const LINKS_KEY = "cdad-links";
const MOST_LINKS = 20;

export const randomHex = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const visitor = recall("cdad-visitor") ?? remember("cdad-visitor", randomHex());

/** @param {string} address */
export const tokenIn = (address) => address.match(/[#&]token=([0-9a-f]+)/)?.[1] ?? null;

/** @param {string} address */
const linkIn = (address) =>
  address
    .match(/run=([0-9a-f]+)&share=([0-9a-f]+)/)
    ?.slice(1)
    .join(":") ?? null;
/** @returns {string[]} */
const links = () => recallObject(LINKS_KEY, { links: [] }).links;

// The secrets that the page was opened with leave the address at once, and so are in no bookmark.
export const token = tokenIn(location.hash);
const sharedLink = linkIn(location.hash);
if (sharedLink)
  remember(LINKS_KEY, JSON.stringify({ links: [...new Set([sharedLink, ...links()])].slice(0, MOST_LINKS) }));
if (token || sharedLink) {
  const place = location.hash.slice(1).split("&");
  const rest = place.filter((part) => !/^(token|share)=/.test(part)).join("&");
  history.replaceState(history.state, "", location.pathname + location.search + (rest && `#${rest}`));
}

/** @param {string | null} run */
export const hasLinkTo = (run) => links().some((link) => link.startsWith(`${run}:`));

// Opening such an address over this page only changes the part after the #.
addEventListener("popstate", (event) => {
  if (!tokenIn(location.hash) && !linkIn(location.hash)) return;
  event.stopImmediatePropagation();
  location.reload();
});

/** @param {string} key */
export const keepKey = (key) => remember(KEY, key);

export const identity = () => ({
  "X-Cdad-Visitor": visitor,
  "X-Cdad-Key": recall(KEY) ?? "",
  "X-Cdad-Links": links().join(","),
  "X-Cdad-Reviewer": encodeURIComponent(recall(REVIEWER_KEY) ?? ""),
  // Over plain HTTP, the browser does not tell the server that a call is the page's own.
  ...(isSecureContext ? {} : { "X-Forwarded-Host": location.host }),
});
