"""A backbone that learns from SigLIP's sorting of the training sample, and then sorts alone."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from cdad.common.progress import silent
from cdad.encode.hardware import choose_hardware
from cdad.intake.scan import Scanner, distinct
from cdad.model.embeddings import Embeddings
from cdad.model.learned import Learned
from cdad.model.methods import Sorted, sort_pile
from cdad.model.placement import Placement
from cdad.model.scoring import scores
from cdad.pipeline.choices import lead_for
from cdad.pipeline.forecast import Forecaster
from cdad.pipeline.runners import Runners
from cdad.pipeline.train_and_embed import learn, training_sample
from cdad.pipeline.vocabulary import guiding_words
from cdad.research.datasets import open_dataset
from cdad.research.protocol import Protocol, Task
from cdad.research.runner import listings
from cdad.settings.config import Config, load_config, parse_assignments
from cdad.train.data import Sample


def teachers_sorting(sample: Sample, classes: list[str], config: Config) -> Placement:
    config = config.updated({"backbone": "siglip-base"})
    runner = lead_for(config, choose_hardware(config.device, config.precision))
    seen = Runners(runner).embed(sample.pictures, None, lambda _: None)
    source, pile = seen.split(len(sample.source))
    words = guiding_words(runner, classes, config)
    return sort_pile(source, sample.labels, pile, words, config).placement


def students_labels(everything: Sample, taught: Placement, config: Config) -> np.ndarray:
    def sorter(
        source: Embeddings, labels: np.ndarray, pile: Embeddings, learned: Learned | None = None
    ) -> Sorted:
        return sort_pile(source, labels, pile, None, config, learned)._replace(placement=taught)

    runners = Runners(lead_for(config, choose_hardware(config.device, config.precision)))
    outcome = learn(everything, runners, sorter, config, Forecaster(config, silent, ""))
    task = outcome.source, everything.labels, outcome.target
    return sort_pile(*task, None, config, outcome.studied.learned).placement.labels


def scored(task: Task, config: Config) -> dict[str, float | None]:
    images = [(name, entry) for name, found in task.target.items() for entry in found]
    source, target = listings(task, [entry for _, entry in images])
    config = config.updated({"clusters": len(task.target)})
    with tempfile.TemporaryDirectory() as scratch:
        scanner = Scanner(Path(scratch), lambda *_: None)
        labelled, unsorted = scanner.source(source), scanner.target(target)
        classes, labels = np.unique(labelled.labels, return_inverse=True)
        pictures, rows = distinct(unsorted.pictures)
        everything = Sample(labelled.pictures, labels, pictures)
        sample, _ = training_sample(everything, config.train.max_images, None)
        taught = teachers_sorting(sample, classes.tolist(), config)
        found = students_labels(everything, taught, config)[rows]
    names = [classes[label] if label < len(classes) else f"new-{label}" for label in found]
    truth = [images[int(picture.path)][0] for picture in unsorted.pictures]
    return scores(truth, names, classes.tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a <domain>/<class>/<image> tree")
    parser.add_argument("--known", type=int, required=True)
    parser.add_argument("--pairs", metavar="S:T,...")
    parser.add_argument("--config", required=True, help="the student's settings")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    settings = load_config(given.config).updated(parse_assignments(given.set))
    print("| Pair | All | Old | New | Named |\n|---|---|---|---|---|")
    with open_dataset(given.data) as domains:
        for task in Protocol(given.data, given.known, given.pairs).tasks(domains):
            cells = " | ".join(f"{score:.1f}" for score in scored(task, settings).values())
            print(f"| {task.source_name} → {task.target_name} | {cells} |", flush=True)
