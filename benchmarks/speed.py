"""Time cdad beside its rivals, each in a fresh process. Linux or macOS, with nothing else running.

python -m benchmarks.speed SOURCE TARGET [--only runs,trunk,plain,conventional,start,photos]
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cdad.config import load_config
from cdad.intake.decode import decode, square, thumbnail

PARTS = ("runs", "trunk", "plain", "conventional", "start", "photos")


def timed(*arguments: object) -> dict[str, Any]:
    """Wall seconds and peak memory of `python -m ...`, updated by any JSON that it ends with."""
    started = time.perf_counter()
    command = [sys.executable, "-m", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        if status:
            raise SystemExit(f"{command} failed")
        gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
        result = {"seconds": time.perf_counter() - started, "gigabytes": gigabytes}
        output.seek(0)
        last = output.read().splitlines()[-1]
    return result | (json.loads(last) if last.startswith("{") else {})


def run_with_forecasts(source: str, target: str, out: str, seed: str) -> None:
    """One whole run, noting what the page would have promised before it and along the way."""
    from cdad.forecast import forecast_before_run
    from cdad.ui.preview import preview

    config = load_config(seed=int(seed))
    seen = [preview(Path(p), p, p == source, config.limits) for p in (source, target)]
    digests = seen[0]["digests"] + seen[1]["digests"]
    promised = forecast_before_run(config, seen[0]["count"], seen[1]["count"], digests)
    started, updates = time.perf_counter(), []
    from cdad.pipeline import run_discovery

    def note(update: Any) -> None:
        if update.seconds_left is not None:
            updates.append((time.perf_counter() - started, update.seconds_left))

    run_discovery(Path(source), Path(target), Path(out), config, note)
    total = time.perf_counter() - started
    nearest = [min(updates, key=lambda u: abs(u[0] - share * total)) for share in (0.25, 0.5, 0.75)]
    ratios = [promised / total] + [left / (total - at) for at, left in nearest]
    stages = json.loads((Path(out) / "run.json").read_text())["seconds"]
    print(json.dumps({"forecast_over_truth": np.round(ratios, 2).tolist(), "stages": stages}))


def first_answer() -> dict[str, float]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    started = time.perf_counter()
    command = [sys.executable, "-m", "cdad", "serve", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while time.perf_counter() - started < 120:
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/"):
                    return {"seconds": time.perf_counter() - started}
                time.sleep(0.05)
        finally:
            server.kill()
    raise SystemExit("The page never answered.")


def phone_photo(target: Path, scratch: Path) -> dict[str, float]:
    """Intake of a 12-megapixel JPEG: a real picture, enlarged, with grain for a real file size."""
    first = next(path for path in sorted(target.rglob("*.*")))
    pixels = np.asarray(Image.open(first).convert("RGB").resize((4032, 3024)))
    grain = np.random.default_rng(0).integers(-6, 7, (*pixels.shape[:2], 1), dtype=np.int16)
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(
        scratch / "a.jpg", quality=92
    )
    data, started = (scratch / "a.jpg").read_bytes(), time.perf_counter()
    for _ in range(20):
        image = decode(data, 10**8)
        thumbnail(image), square(image, 224)
    return {"seconds": (time.perf_counter() - started) / 20, "megabytes": len(data) / 1e6}


def main(source: Path, target: Path, parts: list[str]) -> None:
    def show(name: str, result: dict[str, Any]) -> None:
        rounded = {k: round(v, 3) if isinstance(v, float) else v for k, v in result.items()}
        print(name, json.dumps(rounded), flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CDAD_HOME"] = f"{scratch}/home"
        if "runs" in parts:
            for seed, name in enumerate(("cold", "warm")):
                show(
                    name,
                    timed("benchmarks.speed", "one-run", source, target, f"{scratch}/{name}", seed),
                )
        for rival in ("trunk", "plain", "conventional"):
            if rival in parts:
                show(rival, timed("benchmarks.rivals", rival, source, target))
        if "start" in parts:
            show("help", timed("cdad", "--help"))
            show("page", first_answer())
            show("demo", timed("cdad", "demo", "--out", f"{scratch}/demo"))
        if "photos" in parts:
            show("photo", phone_photo(target, Path(scratch)))


if __name__ == "__main__":
    if sys.argv[1:2] == ["one-run"]:
        run_with_forecasts(*sys.argv[2:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("source", type=Path)
        parser.add_argument("target", type=Path)
        parser.add_argument("--only", default=",".join(PARTS))
        chosen = parser.parse_args()
        main(chosen.source.resolve(), chosen.target.resolve(), chosen.only.split(","))
