"""A derived project: one batch, with another project's model, labels and inherited examples."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cdad.common import atomic
from cdad.intake.thumbnails import Thumbnails
from cdad.model.geometry import class_sample, renumber
from cdad.model.layout import layout
from cdad.pipeline.storing import Arrival, create_project
from cdad.project.batches import Batch, Details, Location, NewBatch
from cdad.project.editor import Editor
from cdad.project.edits.arrivals import sort_arrivals
from cdad.project.fitted import features_of, telling_rows
from cdad.project.folder import MODELS, WORDS, new_key
from cdad.project.model_files import AFTER, BEFORE, FEATURES, save_views
from cdad.project.sorting import UNASSIGNED, Placed, Sorting
from cdad.project.store import Project
from cdad.settings.config import Config

if TYPE_CHECKING:
    from cdad.pipeline.model import Model

_MOST_PICTURED = 500  # Earlier images whose thumbnails are kept, to train on again.


def derive(
    parent: Project,
    trained: "Model",
    draft: Path,
    home: Path,
    config: Config,
    batch: NewBatch,
    arrival: Arrival,
    discover: bool,
) -> None:
    sorting, model, source = parent.sorting(), draft / MODELS / new_key(), parent.source
    trained.save(model)
    if arrival.words:
        atomic.write_json(draft / WORDS, arrival.words.words)
    examples = source.features[:].reshape(-1, arrival.embedded.features.shape[1])
    source_places, places = layout(examples, arrival.embedded.features, "umap", config.seed)
    arrival.store(draft, model, batch, places)
    copies = [_copy_of(old, parent, draft, home) for old in source.batches]
    views = {name: source.of_model(name) for name in (BEFORE, AFTER, FEATURES)}
    for old, copy in zip(source.batches, copies, strict=True):
        save_views(model / copy.key, source.rows(old), map=source_places, **views)
    earlier, labels, placed = _inherited(parent, sorting, draft, model)

    def change(blank: Sorting, project: Project) -> Sorting:
        start = replace(
            blank,
            categories=tuple(replace(category, inherited=True) for category in sorting.categories),
            merged=sorting.merged,
            source=sorting.source,
            source_dismissed=sorting.source_dismissed,
            earlier=labels,
            earlier_placed=placed,
        )
        return sort_arrivals(start, project, discover=discover)

    project = create_project(draft, config, parent.manifest | {"warnings": [], "seconds": {}})
    Editor(project).rearrange("start", change, added=[*copies, earlier, batch], model=model.name)


def _copy_of(batch: Batch, parent: Project, draft: Path, home: Path) -> NewBatch:
    source, thumbnails = parent.source, Thumbnails(draft / new_key())
    files, digests = source.column(batch, "file"), source.column(batch, "digest")
    for digest, row in dict(zip(digests, source.rows(batch), strict=True)).items():
        thumbnails.put(digest, source.thumbnail(row))
    place = parent.originals(batch)
    details = replace(batch.details, location=Location.of(place, home) if place else None, job="")
    cuts = zip(files, source.cuts(batch), strict=True)
    kept = {file: replace(cut, scene=None) for file, cut in cuts if cut}
    return NewBatch("source", batch.name, files, digests, thumbnails, details, cuts=kept).store(
        draft
    )


def _inherited(
    parent: Project, sorting: Sorting, draft: Path, model: Path
) -> tuple[NewBatch, np.ndarray, np.ndarray]:
    """Every image so far, once, with its label and who placed it. One that fitted none is loose."""
    own, earlier = parent.target, parent.earlier
    labels = np.r_[
        np.where(sorting.unfit, UNASSIGNED, sorting.labels), sorting.existing(sorting.earlier)
    ]
    placed, content = (
        np.r_[sorting.placed, sorting.earlier_placed],
        np.r_[own.content, earlier.content],
    )
    # Of several copies, the one that a person has placed speaks for all. Some have no hash.
    order = np.lexsort((-placed, np.arange(len(placed)) >= len(own)))
    order = order[np.isin(order, telling_rows(sorting))]
    rows = np.union1d(
        order[np.unique(content[order], return_index=True)[1]], np.flatnonzero(content == 0)
    )
    every, thumbnails = [*own.digests, *earlier.digests], Thumbnails(draft / new_key())
    pictured = rows[np.r_[np.ones(len(own), bool), earlier.pictured()][rows] & (labels[rows] >= 0)]
    pictured = pictured[np.argsort(placed[pictured] != Placed.BY_HAND, kind="stable")]
    for row in pictured[class_sample(renumber(labels[pictured]), _MOST_PICTURED)]:
        jpeg = own.thumbnail(row) if row < len(own) else earlier.thumbnail(row - len(own))
        thumbnails.put(every[row], jpeg)
    scales = [scale for b in (*earlier.batches, *own.batches) for scale in b.details.scales]
    details, digests = Details(scales=list(dict.fromkeys(scales))), [every[row] for row in rows]
    batch = NewBatch("earlier", "", [""] * len(rows), digests, thumbnails, details).store(draft)
    save_views(model / batch.key, np.arange(len(rows)), features=features_of(parent, rows))
    return batch, labels[rows], placed[rows]
