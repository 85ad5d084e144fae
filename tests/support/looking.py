"""What a person would find wrong at a glance: covered controls, cut-off text, poor contrast."""

from browsing import needed
from helpers import ROOT

AXE = ROOT / "node_modules" / "axe-core" / "axe.min.js"

FAULTS = """() => {
  const root = document.querySelector("#cdad dialog") ?? document.querySelector("#cdad");
  const shown = (which) => [...root.querySelectorAll(which)].filter((e) => e.checkVisibility());
  const name = (e) => e && `${e.localName}.${e.className} "${e.textContent.slice(0, 30)}"`;
  const width = document.documentElement.clientWidth;
  const faults = document.documentElement.scrollWidth > width ? ["the page scrolls sideways"] : [];
  const controls = "button, a[href], input, select, textarea, summary, [role=option]";
  for (const control of shown(controls)) {
    control.scrollIntoView({ block: "center" });
    const box = control.getClientRects()[0];
    for (const share of [0.15, 0.5, 0.85]) {
      const hit = document.elementFromPoint(box.x + share * box.width, box.y + box.height / 2);
      if (!control.contains(hit)) faults.push(`${name(control)} is under ${name(hit)}`);
    }
  }
  // These are meant to scroll sideways, to end in an ellipsis, or to be clipped by Plotly.
  const exempt = ".scroll, .scroll *, .clip, .canvas, .canvas *, input, select, textarea, svg *";
  for (const part of shown(`:not(${exempt})`)) {
    const { left, right } = part.getBoundingClientRect();
    const spills = part.clientWidth && part.scrollWidth > part.clientWidth + 1;
    if (spills || left < -1 || right > width + 1) faults.push(`${name(part)} is cut off`);
  }
  scrollTo(0, 0);
  return [...new Set(faults)];
}"""

_OVERLAPS = """() => {
  const labels = [...document.querySelectorAll(".map-labels span")]
    .filter((label) => label.style.visibility === "visible")
    .map((label) => [label.textContent, label.getBoundingClientRect()]);
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return labels.flatMap(([one, a], index) =>
    labels.slice(index + 1).filter(([, b]) => meet(a, b)).map(([other]) => [one, other]));
}"""


def layout_faults(page, widths=(360, 640, 768, 900, 1024, 1200, 1280, 1920)):
    """Scrolls to every control at each width, and asks what a click there would hit."""
    before, faults = page.viewport_size, []
    for width in widths:
        page.set_viewport_size({"width": width, "height": 640 if width < 700 else 800})
        faults += [f"{width}: {fault}" for fault in page.evaluate(FAULTS)]
    page.set_viewport_size(before)
    return faults


def overlapping_labels(page):
    return page.evaluate(_OVERLAPS)


def serious_for_axe(page):
    """In the light theme and in the dark one."""
    needed(AXE.exists(), "`make node_modules`")
    if not page.evaluate("'axe' in window"):
        page.add_script_tag(path=AXE)
    found = []
    for dark in (True, False):
        page.evaluate("(dark) => document.body.classList.toggle('dark', dark)", dark)
        report = page.evaluate("axe.run({ resultTypes: ['violations'] })")
        found += [
            f"{'dark' if dark else 'light'}: {violation['id']} at {node['html'][:120]}"
            for violation in report["violations"]
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"]
        ]
    return found
