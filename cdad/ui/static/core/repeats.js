// The second half of a double click, or of a double Enter, does nothing: by then something else may be there.

const DOUBLE_MILLISECONDS = 500;
const CONTROLS = "button, a, summary, [role=option]";

/** @param {Event} event */
function swallow(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

export function ignoreRepeats() {
  /** @type {Element | null} */
  let firstClicked = null;
  let lastEnter = Number.NEGATIVE_INFINITY;

  /** @param {MouseEvent} event */
  function onMouse(event) {
    const control = event.target instanceof Element ? event.target.closest(CONTROLS) : null;
    if (event.detail === 1) [firstClicked, lastEnter] = [control, Number.NEGATIVE_INFINITY];
    if (event.detail < 2 || !(control || firstClicked)) return;
    if (event.type !== "dblclick" || control !== firstClicked) swallow(event);
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (event.target instanceof HTMLTextAreaElement || event.isComposing) return;
    const again = event.repeat || event.timeStamp - lastEnter < DOUBLE_MILLISECONDS;
    if (event.key === "Enter" && again) swallow(event);
    else lastEnter = event.key === "Enter" ? event.timeStamp : Number.NEGATIVE_INFINITY;
  }

  for (const type of /** @type {const} */ (["mousedown", "click", "dblclick"])) addEventListener(type, onMouse, true);
  addEventListener("keydown", onKey, true);
}
