"""Answers to findings, where an ordinary correction would say the wrong thing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from cdad.model.geometry import class_sample, renumber
from cdad.model.outliers import Images, JunkDetector, NoveltyDetector
from cdad.project.arrays import BEFORE
from cdad.project.assignments import Assignments, Held, released, stamp
from cdad.project.batches import Batch, Items
from cdad.project.duplicates import copies as copies_in
from cdad.project.edits import corrections as edits
from cdad.project.fitted import examples
from cdad.project.store import Project

Kind = Literal["junk", "duplicate", "label", "outlier"]
Side = Literal["source", "target"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_MARKS = {"source": "source_dismissed", "target": "dismissed"}
_MOST_EXAMPLES, _PART = 4000, 50_000
_MOST_KNOWN = 2000  # Of the target's rows, to judge novelty by.


def junk_detector(project: Project, assignments: Assignments) -> JunkDetector:
    """What says whether an image is junk, beside the project's target and source."""
    is_whole = not len(project.inherited)  # Their untrained embeddings are not handed on.

    def fitted() -> JunkDetector:
        rows, labels = examples(assignments)
        some = class_sample(labels, _MOST_EXAMPLES)
        source = images_of(project.source, rows[some])
        return JunkDetector(images_of(project.target), source, labels[some], whole=is_whole)

    detector = project.remembered(JunkDetector, stamp(assignments.source), fitted)
    detector.checked = np.flatnonzero(
        assignments.checked | dismissed(assignments, "target", "junk")
    )
    return detector


def novelty_detector(project: Project, assignments: Assignments) -> NoveltyDetector | None:
    """By a sample of every category. A derived project has too few of its images for one."""
    rows = np.flatnonzero((assignments.labels >= 0) & ~assignments.flawed)
    if len(project.inherited) or not len(rows):
        return None
    rows = rows[class_sample(renumber(assignments.labels[rows]), _MOST_KNOWN)]
    theirs, labels = examples(assignments)
    theirs = theirs[class_sample(labels, _MOST_KNOWN // 2)]

    def fitted() -> NoveltyDetector:
        target, source = (items.of_model(BEFORE) for items in (project.target, project.source))
        return NoveltyDetector(target[rows], source[theirs])

    return project.remembered(NoveltyDetector, (stamp(rows), stamp(theirs)), fitted)


def junk_among(project: Project, assignments: Assignments, rows: np.ndarray) -> np.ndarray:
    """For every row of the target, whether it is one of `rows` and is junk."""
    found = np.zeros(len(assignments.labels), bool)
    for part in np.split(rows, range(_PART, len(rows), _PART)):
        found[part] = (
            junk_detector(project, assignments).reasons(images_of(project.target, part)) > 0
        )
    return found


def images_of(items: Items, rows: np.ndarray | None = None) -> Images:
    """These rows, or all of them, as the junk detector takes them."""
    traits, embeddings = items.traits, items.of_model(BEFORE)
    return Images(traits, embeddings) if rows is None else Images(traits[rows], embeddings[rows])


def dismissed(assignments: Assignments, side: Side, kind: Kind) -> np.ndarray:
    return getattr(assignments, _MARKS[side]) & (1 << KINDS.index(kind)) > 0


def dismiss(assignments: Assignments, side: Side, rows: np.ndarray, kind: Kind) -> Assignments:
    """A person says that nothing is wrong. An image that was taken for junk is then as others."""
    marks = getattr(assignments, _MARKS[side]).copy()
    marks[rows] |= 1 << KINDS.index(kind)
    result = replace(assignments, **{_MARKS[side]: marks})
    if side == "target" and kind == "junk":
        freed = np.isin(np.arange(len(marks)), rows) & assignments.flawed
        result = replace(released(result, freed), rejected=assignments.rejected & ~freed)
    what = {"junk": "no junk", "duplicate": "no duplicate", "label": "rightly labelled"}
    return edits.finish(result, f"Kept {edits.images(rows)} as {what.get(kind, 'no outlier')}")


def set_aside(assignments: Assignments, rows: np.ndarray, copies: np.ndarray) -> Assignments:
    """`copies` go as duplicates, so the model does not learn that such images are junk."""
    result = edits.set_aside(assignments, np.union1d(rows, copies).astype(int))
    held = result.held.copy()
    held[copies] = Held.AS_A_COPY
    action = result.action if len(rows) else f"{result.action} as duplicates"
    return replace(result, held=held, action=action)


def stranded_by(project: Project, batches: Sequence[Batch]) -> np.ndarray:
    """The ids of the images to bring back when `batches` go.

    Each is the best remaining copy of a picture whose only copies in use are in those batches.
    """
    if not batches or not (assignments := project.assignments()).spare.any():
        return np.zeros(0, int)
    table = copies_in(project, assignments)
    goes = table["batch"].isin([project.batches.index(batch) for batch in batches])
    lost = np.setdiff1d(*(table["picture"][table["present"] & each] for each in (goes, ~goes)))
    left = table[~goes & (table["side"] == "target") & table["picture"].isin(lost)]
    left = left[assignments.spare[left["row"]]].drop_duplicates("picture")
    return project.target.ids[left["row"]]


def with_copies_back(
    assignments: Assignments, project: Project, stranded: np.ndarray
) -> Assignments:
    """`stranded` is what `stranded_by` said before the batches went."""
    rows = project.target.find(stranded)[0]
    return edits.bring_back(assignments, rows) if len(rows) else assignments
