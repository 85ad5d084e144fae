// The page inside another site's frame, as on a Space. Such a frame grows to fit what it holds, so
// nothing in it would stick to the window. The page then takes a fixed height, and scrolls by itself.
import { h } from "./dom.js";
import { token } from "./identity.js";
import { storageWorks } from "./storage.js";

const framed = window.top !== window;
const HOST_CHROME = 260;

/** @type {Element} */
let scroller = document.documentElement;

/** @param {HTMLElement} root */
export function fitFrame(root) {
  if (!framed) return;
  scroller = root;
  root.classList.add("framed");
  root.style.setProperty("--view", `${Math.min(Math.max(screen.availHeight - HOST_CHROME, 480), 820)}px`);
}

export const scrolled = () => scroller.scrollTop;

/** @param {number} top */
export const scrollPage = (top) => scroller.scrollTo(0, top);

/** @param {() => unknown} work */
export const onScrolled = (work) => (framed ? scroller : window).addEventListener("scrollend", work);

export const storageNote = () =>
  !storageWorks &&
  h(
    "p.notice.no-storage",
    "This browser lets the page keep nothing here, so a reload would lose your runs. ",
    framed
      ? h(
          "a.inline",
          { href: location.pathname + (token ? `#token=${token}` : ""), target: "_blank" },
          "Open cdad in its own tab",
        )
      : "Allow site data for this address.",
  );
