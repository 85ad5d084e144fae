// What tells the server who this is. It is kept in storage, because a cookie would also go to every other port.
import { recall, remember } from "./storage.js";

const KEY = "cdad-key";

export const randomHex = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const visitor = recall("cdad-visitor") ?? remember("cdad-visitor", randomHex());

/** @param {string} address */
export const tokenIn = (address) => address.match(/[#&]token=([0-9a-f]+)/)?.[1] ?? null;

/** The owner's, if the page was opened with it. It leaves the address at once, and so is in no bookmark. */
export const token = tokenIn(location.hash);
if (token) {
  const place = location.hash.slice(1).split("&");
  const rest = place.filter((part) => !part.startsWith("token=")).join("&");
  history.replaceState(history.state, "", location.pathname + location.search + (rest && `#${rest}`));
}

// Opening such an address over this page only changes the part after the #.
addEventListener("popstate", (event) => {
  if (!tokenIn(location.hash)) return;
  event.stopImmediatePropagation();
  location.reload();
});

/** @param {string} key */
export const keepKey = (key) => remember(KEY, key);

export const identity = () => ({
  "X-Cdad-Visitor": visitor,
  "X-Cdad-Key": recall(KEY) ?? "",
  // Over plain HTTP, the browser does not tell the server that a call is the page's own.
  ...(isSecureContext ? {} : { "X-Forwarded-Host": location.host }),
});
