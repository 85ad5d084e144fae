"""Add batches to a project, or remove one. Bad input is refused before torch is imported."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cdad.common import atomic
from cdad.common.errors import CdadError, plain_file_errors
from cdad.common.progress import Report, counter, silent
from cdad.encode import cache
from cdad.intake.containers.entries import Listing
from cdad.intake.inputs import Part, open_parts, open_pile, splitting_of
from cdad.intake.layouts.labels import labelled
from cdad.intake.scan import Scanner, Side, distinct
from cdad.intake.thumbnails import Thumbnails
from cdad.model.geometry import class_sample, renumber
from cdad.model.layout import layout
from cdad.model.umap_process import start_umap
from cdad.pipeline.progress import Progress
from cdad.pipeline.storing import Arrival, create_project, details_of, name_of, store_side
from cdad.project.arrays import AFTER, BEFORE, FEATURES, save_arrays
from cdad.project.assignments import UNASSIGNED, Assignments, Placed
from cdad.project.batches import Batch, Location, NewBatch, Role, checked_name, digests_in
from cdad.project.editor import Editor
from cdad.project.edits.arrivals import sort_arrivals, with_labels
from cdad.project.edits.corrections import finish, images
from cdad.project.edits.naming import waiting_classes, with_waiting_classes
from cdad.project.edits.regrouping import with_parents
from cdad.project.fitted import (
    features_of,
    placed_by,
    representatives,
    rescored,
    telling_rows,
)
from cdad.project.folder import MODELS, WORDS, new_key
from cdad.project.inherited import InheritedPart
from cdad.project.log import LogEntry
from cdad.project.opening import new_run, open_project
from cdad.project.store import Project
from cdad.project.table import counted_labels
from cdad.project.upkeep import working
from cdad.settings import UNTRAINED, Config

if TYPE_CHECKING:
    from cdad.pipeline.model import Model

_MOST_PICTURED = 500  # Inherited examples whose thumbnails are kept, to train on again.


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
    """Make `draft` a derived project: `batch` alone, sorted by all that `parent` knows."""
    assignments, model, source = parent.assignments(), draft / MODELS / new_key(), parent.source
    trained.save(model)
    if arrival.words:
        atomic.write_json(draft / WORDS, arrival.words.words)
    examples = source.features[:].reshape(-1, arrival.embedded.features.shape[1])
    source_places, places = layout(examples, arrival.embedded.features, "umap", config.seed)
    arrival.store(draft, model, batch, places)
    copies = [_copy_of(old, parent, draft, home) for old in source.batches]
    arrays = {name: source.of_model(name) for name in (BEFORE, AFTER, FEATURES)}
    for old, copy in zip(source.batches, copies, strict=True):
        save_arrays(model / copy.key, source.rows(old), map=source_places, **arrays)
    inherited = _inherited(parent, assignments, draft, model)

    def change(blank: Assignments, project: Project) -> Assignments:
        start = replace(
            blank,
            categories=tuple(
                replace(category, inherited=True) for category in assignments.categories
            ),
            merged=assignments.merged,
            source=assignments.source,
            source_dismissed=assignments.source_dismissed,
        )
        return _sorted(start, project, trained, discover)

    project = create_project(draft, config, parent.manifest | {"warnings": [], "seconds": {}})
    Editor(project).rearrange("start", change, added=[*copies, inherited, batch], model=model.name)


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
    parent: Project, assignments: Assignments, draft: Path, model: Path
) -> InheritedPart:
    """Every image so far, once, with its label and who placed it. A rejected one is unassigned."""
    own, inherited = parent.target, parent.inherited
    rows = np.intersect1d(representatives(parent, assignments), telling_rows(parent, assignments))
    labels = np.concatenate([counted_labels(assignments), inherited.labels(assignments)])
    placed = placed_by(parent, assignments)
    digests, thumbnails = [*own.digests, *inherited.digests], Thumbnails(draft / new_key())
    has_thumbnail = np.concatenate([np.ones(len(own), bool), inherited.has_thumbnail])
    pictured = rows[has_thumbnail[rows] & (labels[rows] >= 0)]
    pictured = pictured[np.argsort(placed[pictured] != Placed.BY_HAND, kind="stable")]
    for row in pictured[class_sample(renumber(labels[pictured]), _MOST_PICTURED)]:
        jpeg = own.thumbnail(row) if row < len(own) else inherited.thumbnail(row - len(own))
        thumbnails.places[digests[row]] = thumbnails.append(jpeg)
    part = InheritedPart(
        labels[rows].tolist(),
        placed[rows].tolist(),
        [digests[row] for row in rows],
        thumbnails.places,
        list(dict.fromkeys(parent.target_scales())),
    )
    save_arrays(model / part.key, np.arange(len(rows)), features=features_of(parent, rows))
    return part.store(draft, thumbnails)


@dataclass(frozen=True)
class Addition:
    run: Path
    changes: Mapping[str, Any]  # To the project's settings, for this once.
    name: str | None = None  # Must be free. Without one, the batch is called after its place.
    reviewer: str = ""
    job: str = ""  # If a batch of this job is there already, it is not added again.
    report: Report = silent
    metadata: Path | None = None


def add_batch(addition: Addition, target: Path, *, discover: bool = False) -> None:
    """In place, whole or not at all."""
    with working(open_project(addition.run), wait=True) as scratch:
        project = open_project(addition.run)
        config, name = (
            project.settings_for_more(addition.changes),
            _name(addition, project, "target", target),
        )
        if name is None:
            return
        with open_pile(target, config, addition.metadata) as listing:
            side, model, arrival = _embedded(listing, project, config, scratch, addition.report)
        details = details_of(target, project.path, config, prefix=f"{name}/", job=addition.job)
        batch = store_side(side, "target", name, details, project.path)
        arrival.store_in(project, batch)
        join(Editor(project, addition.reviewer), batch, discover=discover, model=model)


def join(editor: Editor, batch: NewBatch, *, discover: bool, model: "Model | None" = None) -> None:
    """Enter a batch whose files have been written, and assign its images."""
    action = f"Added the batch {batch.name}, with {images(batch.files)}"

    def change(now: Assignments, grown: Project) -> Assignments:
        _check_model(editor.project, grown)
        return replace(_sorted(now, grown, model, discover), action=action)

    editor.rearrange("batch", change, added=[batch])


def _sorted(
    now: Assignments, project: Project, model: "Model | None", discover: bool
) -> Assignments:
    """With a `model` that reads words, a class that is only a name may get its first images."""
    result = sort_arrivals(now, project, discover=discover)
    if not (model and model.encoder.primary.backbone.has_text and len(waiting_classes(result))):
        return result
    from cdad.pipeline.words import reader_of

    read = reader_of(project, model.encoder.primary)
    named = with_waiting_classes(result, project, read, now.labels == UNASSIGNED)
    return named if named.places_as(result) else rescored(project, named, result)


def add_labelled(addition: Addition, parts: Sequence[Part], place: Path) -> None:
    """Further examples, also of a single class. `place` is where they can be found again."""
    with working(open_project(addition.run), wait=True) as scratch:
        project = open_project(addition.run)
        config, name = (
            project.settings_for_more(addition.changes),
            _name(addition, project, "source", place),
        )
        if name is None:
            return
        usual = {"frames": splitting_of(parts)["frames"] or config.input.frames}
        parts = [replace(part, answers=part.answers.model_copy(update=usual)) for part in parts]
        with open_parts(parts, config.limits, labelled=True) as joined:
            listing = labelled(joined.listing, joined.labelling)
            for note in (*listing.notes, *listing.warnings):
                logging.getLogger("cdad").info(note)
            side, _, arrival = _embedded(listing, project, config, scratch, addition.report)
        prefix = f"{name}/" if project.source.batches else ""
        details = details_of(place, project.path, config, prefix=prefix, job=addition.job)
        batch, labels = (
            store_side(side, "source", name, details, project.path),
            np.array(side.labels),
        )
        arrival.store_in(project, batch)
        action = f"Added {images(labels).replace('image', 'labelled image')} as {name}"

        def change(now: Assignments, grown: Project) -> Assignments:
            _check_model(project, grown)
            rows = grown.source.rows(grown.batch(name))
            by_name: dict[Any, np.ndarray] = {
                c: rows[labels == c] for c in sorted(set(side.labels))
            }
            result = with_labels(now, grown, by_name, action)
            if len(result.classes) > config.limits.classes:
                raise CdadError(
                    f"That makes over {config.limits.classes:,} classes (limits.classes)."
                )
            return with_parents(result, batch.files, side.labels)

        Editor(project, addition.reviewer).rearrange("batch", change, added=[batch])


def remove_batch(editor: Editor, name: str) -> LogEntry:
    """Take a batch out for good, with its files and its cached tokens."""
    batch = editor.project.batch(name)
    digests = digests_in(editor.project.path)

    def without(now: Assignments, project: Project) -> Assignments:
        if not len(project.target):
            raise CdadError(f"{name} is the only batch to sort. Delete the run instead.")
        return finish(now, f"Removed the batch {name}, with {images(range(batch.count))}")

    entry = editor.rearrange("removal", without, removed=[batch])
    cache.forget(digests - digests_in(editor.project.path))
    return entry


def sort_apart(
    addition: Addition, target: Path, out: Path, *, overwrite: bool = False, discover: bool = False
) -> None:
    """Into a derived project, which inherits this one's model and its images as examples."""
    parent = open_project(addition.run)
    if out.is_relative_to(addition.run):
        raise CdadError("The new batch needs a folder of its own, outside the run that sorts it.")
    config = parent.settings_for_more(addition.changes)
    name = name_of(target) if addition.name is None else checked_name(addition.name)
    with (
        plain_file_errors(),
        open_pile(target, config, addition.metadata) as listing,
        new_run(out, overwrite=overwrite, inputs=[target]) as draft,
        tempfile.TemporaryDirectory(dir=draft, ignore_cleanup_errors=True) as scratch,
    ):
        start_umap()
        side, model, arrival = _embedded(listing, parent, config, Path(scratch), addition.report)
        batch = store_side(side, "target", name, details_of(target, out, config), draft)
        derive(parent, model, draft, out, config, batch, arrival, discover)


def _name(addition: Addition, project: Project, role: Role, place: Path) -> str | None:
    if addition.job and any(batch.details.job == addition.job for batch in project.batches):
        return None
    if addition.name is None:
        return project.free_name(name_of(place), role)
    if addition.job:  # The page took it from a folder's name.
        return project.free_name(addition.name, role)
    if (name := checked_name(addition.name)) != project.free_name(name, role):
        raise CdadError(
            f"This run already has a batch or a folder called {name!r}. Choose another name."
        )
    return name


def _embedded(
    listing: Listing, project: Project, config: Config, scratch: Path, report: Report
) -> tuple[Side, "Model", Arrival]:
    """Read further images, and take them through the project's model."""
    progress = Progress(
        report,
        config.updated({"backbone": project.manifest["backbone"], "exact": True} | UNTRAINED),
    )
    scanner = Scanner(scratch, counter(progress, "read", len(listing.entries)))
    side = scanner.target(listing) if listing.labels is None else scanner.labelled(listing)
    if not side.pictures:
        raise CdadError(
            f"{listing.name} has no readable images with a label. Give a folder for each class, "
            "or a table of file names and labels."
        )
    if (scales := project.scales()) is not None:
        scanner.scale_alike(side, earlier=scales)
    counter(progress, "load", 1)
    from cdad.encode.augment import Augmentation
    from cdad.encode.hardware import choose_hardware
    from cdad.pipeline.model import Model
    from cdad.pipeline.words import later_suggestions

    hardware, (pictures, rows) = (
        choose_hardware(config.device, config.precision),
        distinct(side.pictures),
    )
    model, progress.device = Model.load(project, hardware, config), hardware.in_words()
    primary, auxiliary = model.encoder.primary, bool(model.encoder.auxiliary)
    uncached = primary.count_missing(list(map(Augmentation, pictures))) / len(pictures)
    progress.expect(target=len(pictures), uncached=uncached, auxiliary=auxiliary, is_batch=True)
    advance, words = counter(progress, "embed", len(pictures)), None
    if side.labels:
        embedded = model.embed(pictures, None, "source", advance)
    else:
        model = model.taught(project, project.assignments())
        embedded = model.embed(pictures, side.traits(pictures), "target", advance)
        words = later_suggestions(project, primary, embedded.embeddings.before, embedded.features)
    counter(progress, "cluster", 1)
    return side, model, Arrival(embedded, rows, words)


def _check_model(then: Project, now: Project) -> None:
    if (then.model, then.manifest) != (now.model, now.manifest):
        raise CdadError("The run's model was changed meanwhile. Add the images again.")
