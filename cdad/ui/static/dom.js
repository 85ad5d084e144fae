// Building elements. Strings only ever become text nodes, so no name is read as markup.

/** h("button.primary", { onclick }, "Label") */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === ""));
  return element;
}

export const count = (n, noun, plural = `${noun}s`) => `${n.toLocaleString("en")} ${n === 1 ? noun : plural}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const when = (seconds) =>
  new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const dot = (colour) => h("span.dot", { style: `background:${colour}` });

export function duration(seconds) {
  if (seconds < 90) return `${Math.max(5, 5 * Math.round(seconds / 5))} seconds`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} minutes` : `${(seconds / 3600).toFixed(1)} hours`;
}

export function select(label, options, onchange) {
  const items = Object.entries(options).map(([value, text]) => h("option", { value }, text));
  return h("select", { "aria-label": label, onchange: (event) => onchange(event.target.value) }, items);
}

let toastTimer;
export function toast(message, kind = "info") {
  document.querySelector(".toast")?.remove();
  const box = h(`.toast.${kind}`, { role: kind === "error" ? "alert" : "status" }, message);
  document.querySelector("#cdad-top").append(box);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.remove(), kind === "error" ? 9000 : 3000);
}

/** An event handler that disables its button while it works, and shows what went wrong. */
export const action = (work) => async (event) => {
  const button = event?.currentTarget instanceof HTMLButtonElement ? event.currentTarget : null;
  event?.stopPropagation?.();
  button?.classList.add("busy");
  try {
    await work(event);
  } catch (error) {
    toast(error.message, "error");
  } finally {
    button?.classList.remove("busy");
  }
};

/** Resolves to the field's value (true if there is no field), or to null if dismissed. */
export function ask(title, field, confirm, note) {
  return new Promise((resolve) => {
    const dialog = h(
      "dialog.ask",
      { onclose: () => (resolve(dialog.returnValue ? (field?.value ?? true) : null), dialog.remove()) },
      h(
        "form",
        { method: "dialog" },
        h("h3", title),
        note && h("p.muted", note),
        field,
        h(
          ".row.end",
          h("button", { type: "button", onclick: () => dialog.close("") }, "Cancel"),
          h("button.primary", { value: "yes" }, confirm),
        ),
      ),
    );
    document.querySelector("#cdad-top").append(dialog);
    dialog.showModal();
    field?.select?.();
  });
}

export const textField = (label, value = "") =>
  h("input", { type: "text", "aria-label": label, value, required: true, maxlength: 100 });
