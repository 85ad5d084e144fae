"""Time cdad beside its release and its rivals, in fresh processes, on an idle machine."""

import argparse
import compileall
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.processes import Result, browsing, serving, timed
from cdad.intake.inputs import Part
from cdad.intake.pixels.decode import decode, square, thumbnail
from cdad.pipeline.progress import seconds_for
from cdad.research.protocol import shuffled
from cdad.run import Run
from cdad.settings import Config, load_config
from cdad.ui.preview import preview

PARTS = (
    *("release", "cold", "warm", "exact", "trunk", "plain", "onnxruntime", "openvino"),
    *("predict", "help", "refusal", "release-demo", "demo", "page", "photo"),
)
RELEASE = "d5738c4"
_WARM = {"seed": 1}
_RUNS: dict[str, Mapping[str, object]] = {"cold": {}, "warm": _WARM, "exact": {"exact": True}}
_RIVALS = ("trunk", "plain", "onnxruntime", "openvino")
_RATIOS = (*(("cold", other) for other in ("release", *_RIVALS)), ("demo", "release-demo"))


def copy_images(source: Path, target: Path, known: int | None, most: int | None, to: Path) -> None:
    """Each image goes under the name of the folder that it is in, which is its class."""
    labelled = [file for folder in sorted(source.iterdir())[:known] for file in folder.glob("*.*")]
    unsorted = sorted(set(target.rglob("*.*")) - set(labelled))
    share = min(1, most / (len(labelled) + len(unsorted))) if most else 1
    for side, files in (("source", sorted(labelled)), ("target", unsorted)):
        for number, file in enumerate(shuffled(files)[: round(share * len(files))]):
            (to / side / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, to / side / file.parent.name / f"{number}{file.suffix}")


def whole_run(scratch: Path, config: Config) -> Result:
    """`forecasts` are over the truth: the page's before the run, and at each quarter of it."""
    folders = [scratch / "source", scratch / "target"]
    source, target = (
        preview([Part(f, f.name)], f.name == "source", config.limits) for f in folders
    )
    digests = source["probes"] + target["probes"]
    promised = seconds_for(config, source["count"], target["count"], digests)
    out = tempfile.mkdtemp(dir=scratch)
    result = timed("benchmarks.one_run", *folders, out, config.model_dump_json())
    result["forecasts"].insert(0, round(promised / result["seconds"], 2))
    return result | _scored(out) | {"images": source["count"] + target["count"]}


def release_code(scratch: Path, commit: str) -> Path:
    """An earlier commit of this repository. It runs with the packages that are installed now."""
    code = scratch / "release"
    if not code.exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(code, filter="data")
        compileall.compile_dir(code / "cdad", quiet=1)
    return code


def release_run(scratch: Path, code: Path, precision: str) -> Result:
    folders, out = (scratch / "source", scratch / "target"), tempfile.mkdtemp(dir=scratch)
    options = ("--out", out, "--set", f"precision={precision}")
    return timed("cdad", "discover", *folders, *options, within=code) | _scored(out)


def _scored(run: str) -> Result:
    score = Run.open(run).evaluate()
    return {"named": score["named"], "categories": score["categories"]}


def refusal(scratch: Path) -> Result:
    """Of a source that has no classes."""
    folders = (min((scratch / "source").iterdir()), scratch / "target")
    return timed("cdad", "discover", *folders, "--out", scratch / "refused", code=2)


def page() -> Result:
    """Until the first answer; then on the demo, from a click on a magnifier to its Grad-CAM."""
    started = time.perf_counter()
    with serving() as url:
        first_answer = time.perf_counter() - started
        with browsing() as tab:
            tab.goto(url)
            tab.get_by_text("Try the demo").click()
            for number in range(2):  # The first also loads the backbone.
                tab.locator(".look").nth(number).wait_for()
                started = time.perf_counter()
                tab.locator(".look").nth(number).click()
                tab.locator(".grad-cam").wait_for()
                inspector = time.perf_counter() - started
                tab.get_by_role("button", name="Close", exact=True).click()
    return {"seconds": first_answer, "inspector": inspector}


def phone_photo(picture: Path) -> Result:
    """Intake of a 12-megapixel JPEG: a real picture, enlarged, with grain for a real file size."""
    pixels = np.asarray(Image.open(picture).convert("RGB").resize((4032, 3024)))
    grain = np.random.default_rng(0).integers(-6, 7, (*pixels.shape[:2], 1), dtype=np.int16)
    file = io.BytesIO()
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
    result = {"megabytes": file.tell() / 1e6}
    ways = {
        "seconds": lambda: decode(file.getvalue(), 10**8),
        "at_full_size": lambda: Image.open(file).convert("RGB"),
    }
    for name, read in ways.items():
        started = time.perf_counter()
        for _ in range(10):
            image = read()
            thumbnail(image), square(image, 224)
        result[name] = (time.perf_counter() - started) / 10
    return result


def measure(part: str, scratch: Path, config: Config, sample: int, release: str) -> Result:
    if part == "release":
        return release_run(scratch, release_code(scratch, release), config.precision)
    if part == "refusal":
        return refusal(scratch)
    if part in _RUNS:
        return whole_run(scratch, config.updated(_RUNS[part]))
    if part in _RIVALS:
        return timed("benchmarks.rivals", part, scratch, config.model_dump_json(), sample)
    if part == "predict":  # With a run that an earlier part has made.
        run, image = min(scratch.glob("*/run.json")).parent, min(scratch.glob("target/*/*"))
        return timed("cdad", "predict", run, image)
    if part == "help":
        return {"seconds": timed("cdad", "--help")["seconds"]}
    if part.endswith("demo"):
        code = None if part == "demo" else release_code(scratch, release)
        return timed("cdad", "demo", "--out", scratch / part, within=code)
    return page() if part == "page" else phone_photo(min((scratch / "source").rglob("*.*")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder of class folders")
    parser.add_argument("target", type=Path, help="a tree that ends in class folders")
    parser.add_argument("--known", type=int, help="use only the source's first classes")
    parser.add_argument("--images", type=int, help="use only this many, drawn at random")
    parser.add_argument(
        "--sample", type=int, default=0, help="scale the rivals from so many images"
    )
    parser.add_argument("--release", default=RELEASE, help="the commit to compare with")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    chosen, seconds = parser.parse_args(), {}
    config = load_config({"precision": chosen.precision})
    with tempfile.TemporaryDirectory() as scratch:
        copy_images(chosen.source, chosen.target, chosen.known, chosen.images, Path(scratch))
        for part in chosen.only:
            # Each side has a cache of its own, or the second would not be cold.
            os.environ["CDAD_HOME"] = f"{scratch}/{'release' * part.startswith('release')}-home"
            result = measure(part, Path(scratch), config, chosen.sample, chosen.release)
            seconds[part] = result["seconds"]
            rounded = {k: round(v, 3) if isinstance(v, float) else v for k, v in result.items()}
            print(part, rounded, flush=True)
    for first, second in _RATIOS:
        if first in seconds and second in seconds:
            print(f"{first} / {second}: {seconds[first] / seconds[second]:.2f}")


if __name__ == "__main__":
    main()
