"""A large run's sample as a project of its own, which can be reviewed while the rest is embedded.

The run itself goes on as if that project were not there. Whatever a person has done to it is
carried over at the end, as one entry of the finished project's history.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cdad.common.errors import CdadError
from cdad.common.progress import silent
from cdad.intake.scan import Picture, Side
from cdad.intake.thumbnails import Thumbnails
from cdad.model.geometry import SMALLEST_CATEGORY
from cdad.model.umap_process import umap_is_compiled
from cdad.pipeline.progress import Progress
from cdad.pipeline.storing import store_first_run
from cdad.project.assignments import BLANKS, UNASSIGNED, Assignments, blank_arrays
from cdad.project.batches import Details, Items
from cdad.project.editor import Editor
from cdad.project.edits.arrivals import sort_arrivals
from cdad.project.edits.corrections import images
from cdad.project.edits.teaching import after_retraining
from cdad.project.fitted import rescored
from cdad.project.folder import MANIFEST, new_key
from cdad.project.opening import new_run, open_project
from cdad.project.store import LAYOUT, Project

if TYPE_CHECKING:
    from cdad.pipeline.model import Model
    from cdad.train.data import Dataset

_OF_A_SPOT_CHECK = {"sampled", "strata"}


def is_stored(folder: Path, classes: list[str]) -> bool:
    """Whether an earlier attempt at the run has left one, which may hold a person's work."""
    if not (folder / MANIFEST).exists():
        return False
    if open_project(folder).manifest["classes"] != classes:
        raise CdadError(
            "The labelled classes have changed since this run began. Put them back, or press "
            "“Change settings and run again”."
        )
    return True


def store_sample(
    folder: Path,
    classes: list[str],
    sides: tuple[Side, Side],
    name: str,
    details: Mapping[str, Details],
    model: "Model",
    sample: "Dataset",
) -> None:
    """`model` has been fitted to the `sample` of those sides alone."""
    with new_run(folder, overwrite=False, inputs=[]) as draft:
        source = _part_of(sides[0], sample.source, draft, [classes[n] for n in sample.labels])
        parts = source, _part_of(sides[1], sample.target, draft, [])
        found, rows = model.predict(model.target), np.arange(len(sample.target))
        unseen, maps = Progress(silent, model.config), umap_is_compiled()
        store_first_run(draft, model, found, classes, rows, parts, name, details, unseen, maps=maps)


def _part_of(side: Side, pictures: list[Picture], scratch: Path, labels: list[str]) -> Side:
    thumbnails = Thumbnails(scratch / new_key())
    for digest in {picture.file_digest for picture in pictures}:
        thumbnails.put(digest, side.thumbnails.get(digest), side.thumbnails.traits.get(digest))
    pictures = [replace(p, cut=p.cut and replace(p.cut, scene=None)) for p in pictures]
    return replace(side, pictures=pictures, thumbnails=thumbnails, labels=labels)


@contextmanager
def carried_over(folder: Path, finished: Path) -> Iterator[None]:
    """Until the block ends, edits of the sample's project wait. After it they are refused."""
    early, project = open_project(folder), Project(finished)
    with early.database.transaction(writing=True):
        if early.log.last_id() > 1:
            for reviewer in early.database.rows("SELECT * FROM reviewers"):
                project.database.write("REPLACE INTO reviewers VALUES (?, ?, ?)", *reviewer)
            Editor(project).rearrange("edit", lambda now, _: _continued(now, project, early))
        yield
        early.database.set_fact(LAYOUT, new_key())


def _continued(fresh: Assignments, project: Project, early: Project) -> Assignments:
    """The sample's categories and answers, with the other images as if they were a later batch."""
    theirs = early.assignments()
    arrays: dict[str, Any] = blank_arrays({role: len(own) for role, own in project.items.items()})
    places = {role: _places(own, early.items[role]) for role, own in project.items.items()}
    arrays["source"][:] = _class_ids(theirs, fresh.source, places["source"])
    for role, found in places.items():
        for name in BLANKS[role].keys() - _OF_A_SPOT_CHECK:
            arrays[name][found >= 0] = getattr(theirs, name)[found[found >= 0]]
    start = replace(theirs, spot_check=None, editor=fresh.editor, **arrays)
    start = _with_rare_categories(start, fresh)
    result = sort_arrivals(start, project, discover=False)
    # Beside the sample alone, some good images would pass for novel.
    rejected = result.rejected & (fresh.rejected | result.flawed | (places["target"] >= 0))
    result = after_retraining(replace(result, rejected=rejected), project)
    action = f"Kept your work on the first {images(theirs.labels)}, and sorted the others by it"
    return rescored(project, replace(result, action=action, moved=()))


def _with_rare_categories(start: Assignments, fresh: Assignments) -> Assignments:
    """Those new categories of the whole target that the sample had too few images of."""
    labels, is_sampled = start.labels.copy(), start.labels != UNASSIGNED
    for category in fresh.categories:
        rows = fresh.members[category.id]
        if not category.known and is_sampled[rows].sum() < SMALLEST_CATEGORY:
            start, added = start.with_category()
            labels[rows[~is_sampled[rows] & ~fresh.rejected[rows]]] = added.id
    return replace(start, labels=labels, groups=np.where(is_sampled, start.groups, labels))


def _places(own: Items, sample: Items) -> np.ndarray:
    """Each row's place in the sample, or -1."""
    place_of = {key: row for row, key in enumerate(zip(sample.paths, sample.digests, strict=True))}
    return np.array([place_of.get(k, -1) for k in zip(own.paths, own.digests, strict=True)], int)


def _class_ids(theirs: Assignments, labels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The labelled images of a deleted class go where those in the sample went."""
    ids = np.arange(labels.max(initial=-1) + 1)
    known = [category.id for category in theirs.categories if category.known]
    gone = (places >= 0) & ~np.isin(labels, known)
    ids[labels[gone]] = theirs.source[places[gone]]
    return ids[labels]
