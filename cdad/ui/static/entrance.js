// Getting in: by the owner's token, or by the password. Until then, this is all that the page shows.
import { asFailure, call, signIn } from "./core/api.js";
import { problem } from "./core/controls.js";
import { h, patch } from "./core/dom.js";
import { hasLinkTo, token, tokenIn } from "./core/identity.js";
import { state } from "./core/store.js";

const RETRY_MILLISECONDS = 2000;
const STALE = "This address is from an earlier start of cdad, or has been used. Open the one that it printed last.";

export const OWNERS_WAY_IN =
  "Open the address that cdad printed when it started, with the token at its end. This browser then remembers you, also after a restart.";

/** @param {WaysIn} ways @param {string} error @param {(typed: string) => unknown} enter */
function entranceView({ password, owner }, error, enter) {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  function onsubmit(event) {
    event.preventDefault();
    enter(`${new FormData(event.target).get("secret")}`);
    event.target.querySelector("input")?.select(); // If it is wrong, typing again replaces it.
  }
  const field = password ? { type: "password", autocomplete: "current-password" } : { autocomplete: "off" };
  /** @param {HTMLElement} input */
  const mounted = (input) => input.focus({ preventScroll: true });
  return h(
    "form.panel.narrow.entrance",
    { onsubmit },
    h("h1", "cdad"),
    h("p.muted", "Sorts images into your classes, and discovers the categories that nobody labelled."),
    hasLinkTo(state.place.run) && problem("The link to this project no longer works. Ask its owner for a new one."),
    h("h2", password ? "Sign in" : "Only its owner can use this server"),
    !password && h("p", "Is it yours? ", OWNERS_WAY_IN),
    h("label", { for: "secret" }, password ? "Password" : "Or paste that address here"),
    h(
      ".row",
      h("input.grow", { id: "secret", name: "secret", required: true, mounted, ...field }),
      h("button.primary", "Sign in"),
    ),
    error && problem(error),
    password && h("p.muted", "Whoever runs this server can give you the password."),
    password && owner && h("p.muted", "Is that you? ", OWNERS_WAY_IN),
    !password &&
      h(
        "p.muted",
        "Lost the address? Start cdad again. To let others in, each with runs of their own, start it with ",
        h("code", "CDAD_PUBLIC=1"),
        ".",
      ),
  );
}

/** Resolves once the server lets this browser in, which may also be another tab's doing. @param {HTMLElement} root @returns {Promise<{ site: Site, error: string }>} */
export async function enter(root) {
  let [unused, error, wake] = [token, "", () => {}];
  /** @param {string} typed */
  async function submit(typed) {
    error = await signIn(tokenIn(typed) ?? typed).then(
      () => "",
      (failure) => asFailure(failure).message,
    );
    wake();
  }
  for (;;) {
    try {
      if (unused)
        await signIn(unused).catch((failure) => {
          if (failure.kind === "away") throw failure;
          error = STALE;
        });
      unused = null;
      return { site: await call("hello"), error };
    } catch (failure) {
      const { waysIn, message } = asFailure(failure);
      patch(root, [waysIn ? entranceView(waysIn, error, submit) : h("p.empty", message)]);
    }
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, RETRY_MILLISECONDS);
    });
  }
}
