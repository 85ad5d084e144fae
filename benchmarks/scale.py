"""Time the stages after the trunk, and the page's calls, on synthetic embeddings.

    python -m benchmarks.scale [--images 100000] [--classes 345] [--known 250]

Training is left out: it sees a sample of fixed size, however many images there are.
"""

import argparse
import json
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.processes import RSS_PER_GIGABYTE, browsing, serving
from cdad.cluster.discovery import Embedded, Words
from cdad.cluster.geometry import unit
from cdad.cluster.methods import sort_target
from cdad.config import load_config
from cdad.explain.names import likeliest_words
from cdad.intake.decode import thumbnail
from cdad.jobs.job import Job
from cdad.locations import VOCABULARY
from cdad.nets.text import everyday_nouns, read_vectors
from cdad.runs import folder, save
from cdad.runs.sorting import first_sorting
from cdad.ui.dispatch import dispatch
from cdad.ui.site import Site

_LABELLED_PER_CLASS = 40


@contextmanager
def timing(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{name:24}{time.perf_counter() - started:8.2f} s", flush=True)


def synthetic(content: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Each class is a noun's direction, plus the domain's style, plus noise as large as both."""
    rng = np.random.default_rng(seed)
    noise = unit(rng.standard_normal((len(labels), content.shape[1]), dtype=np.float32))
    return unit(content[labels] + unit(rng.standard_normal(content.shape[1:])) + 1.2 * noise)


def build_run(path: Path, images: int, classes: int, known: int) -> None:
    config, rng = load_config(), np.random.default_rng(0)
    nouns = read_vectors(next(VOCABULARY.glob("*.npz")))
    content = unit(nouns - nouns.mean(axis=0))[rng.choice(len(nouns), classes, replace=False)]
    labels, truth = (
        np.arange(known * _LABELLED_PER_CLASS) % known,
        rng.integers(classes, size=images),
    )
    source, target = synthetic(content, labels, 1), synthetic(content, truth, 2)
    (path / folder.THUMBNAILS).mkdir(parents=True)
    (path / folder.THUMBNAILS / "0.jpg").write_bytes(thumbnail(Image.effect_noise((224, 224), 20)))
    with timing("clustering"):
        space, found = sort_target(
            Embedded(source, labels, target), Words(nouns, source, target), config
        )
        sides = [
            save.Embeddings(side, side, project(side)).take(np.arange(len(side)))
            for side, project in ((source, space.source), (target, space.target))
        ]
    with timing("maps"):
        save.save_maps(path, sides[0], sides[1], 0)
    with timing("names and saving"):
        numbers, shares = likeliest_words(target, target.mean(axis=0), nouns)
        words = {"words": np.array(everyday_nouns()), "numbers": numbers, "shares": shares}
        folder.save_arrays(path / folder.WORDS, words)
        save.save_embeddings(path, sides[0], sides[1], space)
        names = [f"c{number:04}" for number in range(known)]
        listed: dict[str, list[Any]] = {"source_labels": labels.tolist()}
        for side, of in (("source", labels), ("target", truth)):
            listed[f"{side}_paths"] = [f"c{label:04}/{row}.jpg" for row, label in enumerate(of)]
            listed[f"{side}_digests"] = ["0"] * len(of)
        sorting = first_sorting(names, found.labels, found.confidence, found.runner_up)
        place = folder.describe_location(path.parent / "target", path)
        save.finish(path, config, sorting, listed, {}, classes=names, warnings=[], target=place)


def main(images: int, classes: int, known: int, scratch: Path) -> None:
    os.environ["CDAD_HOME"] = str(scratch)
    site = Site(load_config(), False, scratch)
    job = Job.create(site.queue.root, {"owner": "local", "name": "synthetic"}, {})
    build_run(job.run_path, images, classes, known)

    def call(label: str, name: str, **arguments: Any) -> Any:
        with timing(label):
            reply = dispatch(
                site, {"visitor": "", "name": name, "arguments": {"run": job.id} | arguments}
            )
            json.dumps(reply)
        return reply["value"]

    call("page: open the run", "state")
    call("page: map", "points", layout="umap", when="after")
    call("page: open a category", "gallery", query={"category": 0})
    call("page: turn a page", "gallery", query={"page": 1})
    call("page: inspector's facts", "inspect", row=0)
    score = call("page: score", "score")
    call("page: move", "move", rows=[0, 1, 2], to="c0001")
    call("page: export the CSV", "download", format="csv")
    call("page: refit", "refit")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_PER_GIGABYTE
    print(f"peak {peak:.1f} GB; Named {score['named']:.1f} with {score['categories']} categories")
    with serving() as url, browsing() as tab:
        with timing("Chromium: open the run"):
            tab.goto(f"{url}#{job.id}")
            for shown in (".card", ".tile", ".plot .annotation"):
                tab.locator(shown).first.wait_for(state="attached")
        name = tab.locator(".card strong").nth(1)
        with timing("Chromium: a category"):
            name.click()
            tab.locator(".gallery h3", has_text=name.inner_text()).wait_for()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--images", 100_000), ("--classes", 345), ("--known", 250)):
        parser.add_argument(flag, type=int, default=default)
    with tempfile.TemporaryDirectory() as home:
        main(**vars(parser.parse_args()), scratch=Path(home))
