// What to do when an export cannot find some of the original images.
import { asFailure } from "../core/api.js";
import { button } from "../core/controls.js";
import { dialogFoot, openDialog, submit } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { state, update } from "../core/store.js";

/**
 * @param {import("../core/api.js").Failure} first
 * @param {(how: { skip?: boolean, images?: string }) => Promise<unknown>} again
 */
export function askAboutMissing(first, again) {
  let [found, typed] = [first, ""];
  /** @param {Parameters<typeof again>[0]} how */
  const attempt = (how) =>
    submit(() =>
      again(how).catch((error) => {
        const failure = asFailure(error);
        if (failure.kind === "missing" && failure.paths?.length) found = failure;
        throw failure;
      }),
    );
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    attempt({ images: typed });
  }
  const placeField = () =>
    h("input", {
      type: "text",
      required: true,
      placeholder: "If they have moved, type the folder or archive",
      "aria-label": "Where the images are now",
      value: typed,
      oninput(event) {
        typed = event.target.value;
        update();
      },
    });
  return openDialog("Original images are missing", () => {
    const paths = found.paths ?? [];
    return h(
      "form",
      { onsubmit },
      state.dialog?.problem !== found && h("p.missing-cause", found.message),
      paths.length > 0 && h("pre.missing", { tabindex: 0 }, paths.join("\n")),
      !state.site.public && placeField(),
      dialogFoot(
        paths.length > 0 && button("Go on without them", () => attempt({ skip: true })),
        !state.site.public && h("button.primary", "Look there"),
      ),
    );
  });
}
