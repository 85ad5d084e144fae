// The steps of the page, and moving between them. The open run is in the address, so a reload keeps it.
import { addStep } from "./add.js";
import { call, connect, remembered } from "./api.js";
import { action, fill, h, toast } from "./dom.js";
import { exportStep } from "./export.js";
import { reviewStep } from "./review.js";
import { runList } from "./runs.js";
import { trainStep } from "./train.js";

const STEPS = { add: "Add images", train: "Train", review: "Review", export: "Export" };

export async function mount(root, server) {
  connect(server);
  // Linked here, because Gradio rewrites the selectors of a stylesheet that it is given.
  const sheets = ["base", "steps", "review"].map((name) => h("link", { rel: "stylesheet", href: new URL(`${name}.css`, import.meta.url) }));
  const styled = sheets.map((sheet) => new Promise((resolve) => (sheet.onload = sheet.onerror = resolve)));
  document.head.append(...sheets);
  const [site] = await Promise.all([call("hello"), ...styled]);
  const [nav, other, review] = [h("nav.row"), h(""), h("")];
  const add = addStep(site, open);
  let current = null;

  function show(step) {
    document.body.dataset.step = step;
    const finished = current?.state === "done";
    const reachable = { add: true, train: current && !finished, review: finished, export: finished };
    const link = (name, ...label) =>
      h("button.step", { "aria-current": name === step && "step", disabled: name in STEPS && !reachable[name], onclick: () => show(name) }, label);
    fill(
      nav,
      h("h1", "cdad"),
      Object.entries(STEPS).map(([name, label], index) => link(name, h("span.number", `${index + 1}`), label)),
      h("span.grow.clip.muted.run-name", current?.name ?? ""),
      link("runs", "Your runs"),
    );
    add.hidden = step !== "add";
    review.hidden = step !== "review";
    const views = {
      train: () => trainStep(current.id, site, action(() => open(current.id))),
      export: () => exportStep(current.id, site, open),
      runs: () => runList(open, runChanged),
    };
    fill(other, views[step]?.());
    window.dispatchEvent(new Event("resize"));
  }

  function setCurrent(status) {
    current = status;
    history.replaceState(null, "", status ? `#${status.id}` : location.pathname + location.search);
    // Coming back without the address leads to a run only while it is unfinished.
    remembered("cdad-unfinished", status && status.state !== "done" ? status.id : "");
    fill(review, status?.state === "done" && reviewStep(status));
  }

  function runChanged(run, listed) {
    if (run !== current?.id) return;
    if (listed) current.name = listed.name;
    else setCurrent(null);
    show("runs");
  }

  async function open(run) {
    setCurrent(await call("status", { run }));
    show(current.state === "done" ? "review" : "train");
    window.scrollTo(0, 0);
  }

  // A file dropped beside a zone would replace the page.
  for (const type of ["dragover", "drop"]) window.addEventListener(type, (event) => event.preventDefault());
  const kept = site.limits.keep_hours && h("p.muted.small", `Only this browser can see your runs. Each is deleted, with its images, ${site.limits.keep_hours} hours after it starts.`);
  add.append(kept || "");
  fill(root, nav, add, other, review);
  show("add");
  try {
    let run = location.hash.slice(1) || remembered("cdad-unfinished");
    if (!run && site.demoReady && !(await call("runs")).length) {
      run = await call("demo");
      toast("This is a finished demo, and yours to edit. Add images to sort your own.");
    }
    if (run) await open(run);
  } catch (error) {
    if (!error.offline) setCurrent(null);
    toast(error.message, "error");
  }
}
