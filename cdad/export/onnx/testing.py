"""How right and how quick an exported model is, on checked images that it was not fitted on."""

import io
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from PIL import Image
from scipy.stats import binomtest

from cdad.export.onnx.graph import INPUT
from cdad.model.answers import Answers
from cdad.model.geometry import evenly_spaced
from cdad.model.graph import ASIDE, Graph
from cdad.project.assignments import Assignments
from cdad.project.edits.resorting import stored_sortings
from cdad.project.edits.spot_check import finished_sample
from cdad.project.fitted import ProjectClassifier
from cdad.project.store import Project
from cdad.project.table import counted_rows

FOLDS = 5
_MOST_TESTED, _TIMED = 500, 7


@dataclass(frozen=True)
class Trial:
    """Some checked images, with the ids of their true categories and of the model's answers."""

    truth: np.ndarray
    answers: np.ndarray  # ASIDE for no-fit.

    def accuracy(self, among: np.ndarray | slice = slice(None)) -> str:
        """With Wilson's 95% interval."""
        if not len(right := (self.truth == self.answers)[among]):
            return "–"
        low, high = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
        return f"{right.mean():.0%} ({low:.0%} to {high:.0%})"

    def confusion(self) -> pd.DataFrame:
        return pd.crosstab(self.truth, self.answers)


def rows_to_test(project: Project, assignments: Assignments) -> tuple[np.ndarray, bool]:
    """A spot check's rows if there are any, and else the checked ones. Also which of the two."""
    usable = assignments.checked & ~assignments.disputed & counted_rows(project, assignments)
    if project.training_facts.get("taught"):  # Its blocks have learned those answers.
        stored = stored_sortings(project)
        usable &= (stored[0].labels < 0) | (stored[1].labels >= 0) if stored else False
    drawn = finished_sample(assignments)
    rows = drawn[usable[drawn]] if usable[drawn].any() else np.flatnonzero(usable)
    return rows[evenly_spaced(len(rows), _MOST_TESTED)], bool(usable[drawn].any())


def cross_validated(project: Project, assignments: Assignments, rows: np.ndarray) -> Trial:
    """Each fold is answered by the classifier without its images and their near-duplicates."""
    fitted, answers = ProjectClassifier(project, assignments, rows), np.full(len(rows), ASIDE)
    whole, graph = fitted.classifier, fitted.classifier.graph
    for fold in range(min(FOLDS, len(rows))):
        hidden = graph.representatives[np.isin(fitted.rows, rows[fold::FOLDS])]
        kept = np.flatnonzero(~np.isin(graph.representatives, hidden))
        if not np.any((labels := whole.labels[kept]) >= 0):
            continue
        rest = Graph.of(graph.features[kept], graph.classes, np.arange(len(kept)))
        told = Answers.settled(labels, whole.answers.checked[kept])
        found = replace(whole, graph=rest, labels=labels, answers=told).predict(
            project.target.features[rows[fold::FOLDS]]
        )
        answers[fold::FOLDS] = np.where(found.rejected, ASIDE, fitted.labels.ids(found.labels))
    return Trial(assignments.labels[rows], answers)


def pixels_of(jpeg: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB"))


def milliseconds(file: Path, jpeg: bytes) -> float:
    """The median for one image, on this machine's processor."""
    session, seconds = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"]), []
    for _ in range(_TIMED):
        started = time.perf_counter()
        session.run(None, {INPUT: pixels_of(jpeg)})
        seconds.append(time.perf_counter() - started)
    return 1000 * float(np.median(seconds))
