"""A backbone that learns from SigLIP's sorting of the training sample, and then sorts alone."""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cdad.common.progress import silent
from cdad.encode.hardware import choose_hardware
from cdad.intake.scan import Scanner, distinct
from cdad.model.classify import Predictions
from cdad.model.clustering import Clusterer, Clustering
from cdad.model.embeddings import Task
from cdad.model.scoring import scores
from cdad.model.space import Space
from cdad.pipeline.model import Model
from cdad.pipeline.progress import Progress
from cdad.research.protocol import Problem, Protocol, open_dataset
from cdad.research.runner import listings
from cdad.settings import Config, load_config, parse_assignments
from cdad.train.data import Dataset


@dataclass(frozen=True, kw_only=True)
class Taught(Clusterer):
    """Its pseudo-labels are the teacher's. Its classifier stays the student's own."""

    teacher: Predictions

    def cluster(
        self,
        task: Task,
        space: Space | None = None,
        excluded: np.ndarray | None = None,
    ) -> Clustering:
        found = super().cluster(task, space, excluded)
        vars(found)["predictions"] = self.teacher
        return found


def students_labels(data: Dataset, classes: list[str], config: Config) -> np.ndarray:
    hardware, (sample, _) = choose_hardware(config.device), data.sample(config.train.max_images)
    teacher = Model.untrained(config.updated({"backbone": "siglip-base"}), hardware, classes)
    taught = teacher.clusterer.cluster(sample.task(teacher.encoder.embed(sample.pictures)))
    student = Model.untrained(config, hardware, classes)
    student.clusterer = Taught(count=config.clusters, teacher=taught.predictions)
    student.fit(data, Progress(silent, config))
    return student.classifier.predict(student.target.features).labels


def scored(task: Problem, config: Config) -> dict[str, float | None]:
    images = [(name, entry) for name, found in task.target.items() for entry in found]
    source, target = listings(task, [entry for _, entry in images])
    config = config.updated({"clusters": len(task.target)})
    with tempfile.TemporaryDirectory() as scratch:
        scanner = Scanner(Path(scratch), lambda *_: None)
        labelled, unsorted = scanner.source(source), scanner.target(target)
        classes, labels = np.unique(labelled.labels, return_inverse=True)
        pictures, rows = distinct(unsorted.pictures)
        data = Dataset(labelled.pictures, labels, pictures, np.zeros(len(pictures), bool))
        found = students_labels(data, classes.tolist(), config)[rows]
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
