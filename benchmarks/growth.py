"""Time Python's calls on made-up projects that have many classes, or many batches.

    python -m benchmarks.growth WORK [--only classes batches]

WORK keeps the projects, which are made only once.
"""

import argparse
import logging
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

import cdad
from benchmarks.scale import World, build
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import Runner
from cdad.project.folder import MANIFEST

_REPEATS = 5
_IMAGES, _CLASSES, _STATIONS, _CHECKS = 20_000, 2000, 1000, 10
_BATCH = 10  # Images.


@contextmanager
def copy_of(work: Path, images: int, classes: int, batches: int = 1) -> Iterator[cdad.Run]:
    kept = work / f"{images}-images-{classes}-classes-{batches}-batches"
    if not (kept / MANIFEST).exists():
        world, runner = World(classes), Runner(load_backbone("siglip-base"), choose_hardware(), 0)
        build(kept, world, runner, world.rng.integers(classes, size=images), classes, batches)
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        yield cdad.Run.open(shutil.copytree(kept, Path(scratch, "run")))


def report(name: str, call: Callable[[int], object]) -> None:
    seconds = []
    for number in range(_REPEATS):
        started = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - started)
    print(f"{name:32}{statistics.median(seconds):8.2f} s   the first {seconds[0]:.2f}", flush=True)


def many_classes(work: Path) -> None:
    with copy_of(work, _IMAGES, _CLASSES) as run:
        table, stations = run.assignments(), run.path.with_name("stations.csv")
        names = [f"station-{row % _STATIONS}" for row in range(len(table))]
        table[["path"]].assign(station=names).to_csv(stations, index=False)
        run.add_metadata(stations)
        report("a move", lambda number: run.move(table["path"][number], to="c0100"))
        run.confirm(run.spot_check(_CHECKS))
        report("quality", lambda _: run.quality())
        report(f"counts by {_STATIONS:,} values", lambda _: run.counts(by="station"))


def many_batches(work: Path, batches: int) -> None:
    with copy_of(work, batches * _BATCH, 20, batches) as run:
        noise = np.random.default_rng(0).integers(256, size=(_REPEATS, _BATCH, 8, 8, 3))
        for number, pictures in enumerate(noise.astype(np.uint8)):
            (folder := run.path.with_name(f"more{number}")).mkdir()
            for row, pixels in enumerate(pictures):
                Image.fromarray(pixels).resize((224, 224)).save(folder / f"{row}.jpg")
        report(
            f"a batch after {batches}",
            lambda number: cdad.apply(run, run.path.with_name(f"more{number}")),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parts = ["classes", "batches"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    logging.getLogger("cdad").setLevel(logging.ERROR)
    if "classes" in given.only:
        many_classes(given.work)
    for count in (50, 500) if "batches" in given.only else ():
        many_batches(given.work, count)
