"""Time the stages after the trunk, and the page's calls, on synthetic embeddings.

    python -m benchmarks.scale [--images 100000] [--classes 345] [--known 250]

Training is left out: it sees a sample of fixed size, however many images there are. SigLIP-B is
loaded and used once, so that the peak memory is that of a whole run.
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
import torch
from PIL import Image

from benchmarks.processes import RSS_PER_GIGABYTE, browsing, serving
from cdad.common.locations import VOCABULARY
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.backbones.text import everyday_nouns, read_vectors
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import TrunkRunner
from cdad.intake.pixels.decode import thumbnail
from cdad.jobs.job import OWNER, Job
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import unit
from cdad.model.methods import sort_pile
from cdad.model.vocabulary import Vocabulary
from cdad.model.word_shares import likeliest_words
from cdad.pipeline.train_and_embed import Outcome
from cdad.pipeline.training_files import save_training
from cdad.project import folder, save
from cdad.project.sorting import first_sorting
from cdad.settings.config import load_config
from cdad.train.trainer import Course, Trained
from cdad.ui.access import Caller
from cdad.ui.dispatch import dispatch
from cdad.ui.site import Site

_LABELLED_PER_CLASS = 40


@contextmanager
def timing(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{name:24}{time.perf_counter() - started:8.2f} s", flush=True)


def synthetic(content: np.ndarray, labels: np.ndarray, seed: int) -> Embeddings:
    """Each class is a noun's direction, plus the domain's style, plus noise as large as both.

    Each kind of feature has noise of its own.
    """
    rng = np.random.default_rng(seed)
    styled = content + unit(rng.standard_normal(content.shape[1:]))

    def kind(of: np.ndarray) -> np.ndarray:
        noise = unit(rng.standard_normal((len(of), content.shape[1]), dtype=np.float32))
        return unit(styled[of] + 1.2 * noise)

    def part(of: np.ndarray) -> Embeddings:
        before, middle = kind(of), np.hstack([kind(of), kind(of)], dtype=np.float16)
        return Embeddings(before, unit(before + 0.01 * kind(of)), middle)

    whole = part(labels[:1]).blank(len(labels))
    for rows in np.array_split(np.arange(len(labels)), 100):
        whole.put(rows, part(labels[rows]))
    return whole


def build_run(path: Path, images: int, classes: int, known: int) -> None:
    config, rng = load_config(), np.random.default_rng(0)
    nouns = read_vectors(next(VOCABULARY.glob("*.npz")))
    content = unit(nouns - nouns.mean(axis=0))[rng.choice(len(nouns), classes, replace=False)]
    labels, truth = (
        np.arange(known * _LABELLED_PER_CLASS) % known,
        rng.integers(classes, size=images),
    )
    runner = TrunkRunner(load_backbone("siglip-base"), choose_hardware(), 0)
    runner.compute(torch.zeros(8, 3, 224, 224, dtype=torch.uint8))
    source, target = synthetic(content, labels, 1), synthetic(content, truth, 2)
    (path / folder.THUMBNAILS).mkdir(parents=True)
    (path / folder.THUMBNAILS / "0.jpg").write_bytes(thumbnail(Image.effect_noise((224, 224), 20)))
    with timing("clustering"):
        vocabulary = Vocabulary(nouns.astype(np.float32), np.zeros(len(nouns)))
        learned, found = sort_pile(source, labels, target, vocabulary, config)
        features = learned.pile(target, np.float16)
    with timing("names"):
        numbers, shares = likeliest_words(target.before, target.before.mean(axis=0), nouns)
        words = {"words": np.array(everyday_nouns()), "numbers": numbers, "shares": shares}
        folder.save_arrays(path / folder.WORDS, words)
    with timing("the map, and saving"):
        trained = Trained(runner.backbone.tail, untrained=learned, course=Course(1, 1, 1))
        outcome = Outcome(trained, source, target, glanced=0)
        save_training(path, outcome, learned, features, np.arange(images), 0)
        del outcome, source, target, features
        names = [f"c{number:04}" for number in range(known)]
        listed: dict[str, list[Any]] = {"source_labels": labels.tolist()}
        for side, of in (("source", labels), ("target", truth)):
            listed[f"{side}_paths"] = [f"c{label:04}/{row}.jpg" for row, label in enumerate(of)]
            listed[f"{side}_digests"] = ["0"] * len(of)
        sorting = first_sorting(names, found, np.arange(images))
        place = folder.describe_location(path.parent / "target", path)
        facts = {"classes": names, "warnings": [], "backbone": runner.backbone.name}
        save.finish(path, config, sorting, listed, {}, target=place, **facts)
    print(f"peak {_peak():.1f} GB so far")


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_PER_GIGABYTE


def main(images: int, classes: int, known: int, scratch: Path) -> None:
    os.environ["CDAD_HOME"] = str(scratch)
    site = Site(load_config(), False, scratch)
    job = Job.create(site.queue.root, {"owner": OWNER, "name": "synthetic"}, {})
    build_run(job.run_path, images, classes, known)

    def call(label: str, name: str, **arguments: Any) -> Any:
        with timing(label):
            message = {"name": name, "arguments": {"run": job.id} | arguments}
            reply = dispatch(Caller(OWNER, site), json.dumps({"data": message}))
            json.dumps(reply)
        return reply["value"]

    version = call("page: open the run", "review", query={})["overview"]["version"]
    call("page: map", "points", layout="umap", when="after")
    shown = call("page: open a category", "review", query={"category": 0}, known=version)
    call("page: turn a page", "review", query={"page": 1}, known=version)
    call("page: inspector's facts", "inspect", row=0)
    score = call("page: score", "score")
    for label, tile in zip(("first move", "next move"), shown["gallery"]["items"], strict=False):
        to = {"id": 1, "name": "c0001", "stamp": 0}
        version = call(f"page: {label}", "move", images=[(tile["row"], 0)], to=to)["version"]
    call("page: export the CSV", "download", format="csv")
    call("page: refit", "refit", seen=version)
    print(
        f"peak {_peak():.1f} GB; Named {score['named']:.1f} with {score['categories']} categories"
    )
    with serving() as url, browsing() as tab:
        with timing("Chromium: open the run"):
            tab.goto(f"{url}&run={job.id}")
            for shown in (".card", ".tile"):
                tab.locator(shown).first.wait_for(state="attached")
        name = tab.locator(".card strong").nth(1)
        with timing("Chromium: a category"):
            name.click()
            tab.locator(".gallery h2", has_text=name.inner_text()).wait_for()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--images", 100_000), ("--classes", 345), ("--known", 250)):
        parser.add_argument(flag, type=int, default=default)
    with tempfile.TemporaryDirectory() as home:
        main(**vars(parser.parse_args()), scratch=Path(home))
