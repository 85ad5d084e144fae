// Step 2: follow a job until it ends.
import { call } from "./api.js";
import { action, count, duration, fill, h } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";

function curve(name, points) {
  const [steps, values] = [0, 1].map((column) => points.map((point) => point[column]));
  const scale = (list, size, low = Math.min(...list)) => {
    const span = Math.max(...list) - low || 1;
    return list.map((value) => (size * (value - low)) / span);
  };
  const heights = scale(values, 56, Math.min(0, ...values));
  const chart = document.createElementNS(SVG, "svg");
  const line = document.createElementNS(SVG, "polyline");
  chart.setAttribute("viewBox", "0 0 200 60");
  line.setAttribute("points", scale(steps, 200).map((x, index) => `${x},${58 - heights[index]}`).join(" "));
  chart.append(line);
  const label = h(".row", h("span.grow", name.replaceAll("_", " ")), h("span.muted", values.at(-1).toFixed(3)));
  return h("figure.curve", label, chart);
}

function running(status, stages) {
  const current = Object.keys(stages).indexOf(status.stage);
  const left = status.seconds_left;
  const detail = status.total > 1 ? `${status.done.toLocaleString("en")} of ${status.total.toLocaleString("en")}` : "";
  return [
    h("progress", left == null ? {} : { value: status.seconds / (status.seconds + left) }),
    h("p.muted", left == null ? "Working out the time left…" : `About ${duration(left)} left.`),
    h(
      "ol.stages",
      Object.values(stages).map((label, index) =>
        h(`li.${index < current ? "done" : index === current ? "now" : "later"}`, label, index === current && h("span.muted", ` ${detail}`)),
      ),
    ),
    Object.keys(status.losses).length > 0 && h("h3", "Losses"),
    h(".curves", Object.entries(status.losses).map(([name, points]) => curve(name, points))),
  ];
}

export function trainStep(run, site, ondone) {
  const [title, body] = [h("h2"), h("", { "aria-live": "polite" })];
  const cancel = h("button", { onclick: action(() => call("cancel", { run })) }, "Cancel");
  const retry = h("button.primary", { hidden: true, onclick: action(() => call("retry", { run })) }, "Run again");
  const note = h("p.muted.grow", "You can reload or close this tab. The run carries on, and is kept under Your runs.");
  const element = h("section.panel.train", title, body, h(".row.end", note, cancel, retry));

  function show(status) {
    const active = ["queued", "running"].includes(status.state);
    title.textContent = status.name;
    cancel.hidden = note.hidden = !active;
    retry.hidden = active;
    const waiting = status.ahead ? `Waiting in the queue, with ${count(status.ahead, "run")} ahead of yours.` : "Starting…";
    const views = {
      queued: () => [h("progress"), h("p", waiting)],
      running: () => running(status, site.stages),
      cancelled: () => h("p.notice", "This run was cancelled."),
      failed: () => h("p.notice.error", { role: "alert" }, status.message),
    };
    fill(body, views[status.state]());
  }

  async function poll() {
    if (!element.isConnected) return;
    try {
      const status = await call("status", { run });
      if (!element.isConnected) return;
      if (status.state === "done") return ondone();
      show(status);
    } catch (error) {
      fill(body, h("p.notice.error", error.message));
    }
    setTimeout(poll, 700);
  }
  setTimeout(poll);
  return element;
}
