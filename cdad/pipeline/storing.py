"""Write what the pipeline made into a project: its batches, its model and their rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import cdad
from cdad.common import atomic
from cdad.common.progress import counter
from cdad.encode.backbones.weights import weights_hash
from cdad.intake.containers.listing import without_archive_ending
from cdad.intake.scan import Side
from cdad.model.classify import Predictions
from cdad.model.embeddings import Domain
from cdad.model.geometry import evenly_spaced
from cdad.model.graph import MOST_POOLED
from cdad.model.layout import Kind, layout, placed_among
from cdad.pipeline.progress import Progress
from cdad.project.arrays import SEEKS, SORTINGS, mapped_count, save_arrays, save_rows
from cdad.project.assignments import Assignments, first_assignments, with_flawed
from cdad.project.batches import (
    SOURCE_NAMES,
    Details,
    Location,
    NewBatch,
    Role,
    save_subjects,
    usable_name,
)
from cdad.project.editor import Editor
from cdad.project.edits.naming import add_classes
from cdad.project.edits.regrouping import with_parents
from cdad.project.fitted import rescored
from cdad.project.folder import BATCHES, MODELS, WORDS, new_key
from cdad.project.metadata import columns_of
from cdad.project.store import Project
from cdad.settings import AUTO, CANDIDATES, Config

if TYPE_CHECKING:
    from cdad.pipeline.model import Embedded, Model
    from cdad.pipeline.words import Suggestions

RowsByBatch = Mapping[str, np.ndarray]  # For each batch's key, its rows among a domain's.
_PACKAGES = ("torch", "timm", "numpy", "scikit-learn", "umap-learn", "pillow")


@dataclass(frozen=True)
class Arrival:
    """A later batch's distinct pictures, as the model sees them. `rows` picks each row's."""

    embedded: "Embedded"
    rows: np.ndarray
    words: "Suggestions | None"

    def store_in(self, project: Project, batch: NewBatch) -> None:
        """On the map, each goes among its nearest, so that the other images keep their places."""
        target, pool = project.target, evenly_spaced(len(project.target), MOST_POOLED)
        places = placed_among(self.embedded.features, target.features[pool], target.places[pool])
        self.store(project.path, project.model_folder, batch, places)

    def store(self, project: Path, model: Path, batch: NewBatch, places: np.ndarray) -> None:
        store_rows(model / batch.key, self.embedded, self.rows, places)
        save_subjects(project, batch.key, self.embedded.subjects[self.rows])
        if self.words:
            self.words.save(project / BATCHES / batch.key, self.rows)


def store_first_run(
    draft: Path,
    model: "Model",
    predictions: Predictions,
    classes: list[str],
    rows: np.ndarray,
    sides: tuple[Side, Side],
    name: str,
    details: Mapping[str, Details],
    progress: Progress,
    *,
    maps: bool,
) -> None:
    """Make `draft` a project. `rows` are the target's among the pictures that `model` has."""
    from cdad.pipeline.words import first_suggestions, reader_of

    (source, target), config = sides, model.config
    suggested = first_suggestions(model.encoder.primary, model.target.embeddings, config)
    counter(progress, "map", 1)
    batch = store_side(target, "target", name, details.get("target", Details()), draft)
    name, examples = next(other for other in SOURCE_NAMES if other != name.casefold()), []
    if classes:
        examples.append(store_side(source, "source", name, details.get("source", Details()), draft))
    if suggested:
        atomic.write_json(draft / WORDS, suggested.words)
        suggested.save(draft / BATCHES / batch.key, rows)
    save_subjects(draft, batch.key, model.target.subjects[rows])
    folder, of_source = draft / MODELS / new_key(), np.arange(len(source.labels))
    batches = {each.key: of_source for each in examples}, {batch.key: rows}
    model.record["classes"] = list(range(len(classes)))
    store_fitted(folder, model, predictions.labels, *batches, "umap" if maps else "flat")

    counter(progress, "save", 1)
    facts = _facts(model, source.warnings, int(model.target.subjects[rows].any(axis=1).sum()))
    facts |= {"classes": classes, "seconds": {s: round(t, 2) for s, t in progress.seconds.items()}}
    number = {name: index for index, name in enumerate(classes)}
    labels = np.array([number[name] for name in source.labels], int)
    assignments = with_flawed(
        first_assignments(classes, labels, predictions, rows), model.target.junk[rows]
    )
    assignments = with_parents(
        assignments, [picture.path for picture in source.pictures], source.labels
    )
    model.forget_images()  # They are most of a large run's memory.
    editor = Editor(create_project(draft, config, facts))

    def start(_: Assignments, project: Project) -> Assignments:
        if not config.classes:
            return assignments
        read, regroups = reader_of(project, model.encoder.primary), not config.clusters
        named = add_classes(assignments, project, config.classes, read, regroups=regroups)
        return replace(rescored(project, named, assignments), action="", moved=())

    editor.rearrange("start", start, added=[*examples, batch], model=folder.name)


def store_fitted(
    folder: Path,
    model: "Model",
    labels: np.ndarray,
    source: RowsByBatch,
    target: RowsByBatch,
    kind: Kind = "umap",
) -> None:
    """Save a model that has just been fitted, with every batch's features and map.

    If it was trained, its `labels` for the target are kept beside the untrained ones.
    """
    model.save(folder)
    places = layout(model.source.features, model.target.features, kind, model.config.seed)
    sides: list[tuple[Domain, Embedded, RowsByBatch]] = [
        ("source", model.source, source),
        ("target", model.target, target),
    ]
    for (domain, embedded, batches), on_map in zip(sides, places, strict=True):
        total = sum(map(len, batches.values()))
        for key, rows in batches.items():
            store_rows(folder / key, embedded, rows, on_map)
            if before := model.untrained_sorting:
                some = embedded.embeddings.take(rows[: mapped_count(len(rows), total)]).untrained()
                features = before.space.features(some, domain)  # For the map from before training.
                save_arrays(folder / key, np.arange(len(some)), untrained=features)
                if domain == "target":
                    both = np.stack([before.labels[rows], labels[rows]], axis=1)
                    save_rows(folder / key / f"{SORTINGS}.npy", both.astype(np.int32))


def store_rows(folder: Path, embedded: "Embedded", rows: np.ndarray, places: np.ndarray) -> None:
    """A batch's arrays, in its folder of a model."""
    before, after = embedded.embeddings.before, embedded.embeddings.after
    save_arrays(folder, rows, before=before, after=after, features=embedded.features, map=places)


def _facts(model: "Model", warnings: list[str], sought: int) -> dict[str, Any]:
    config, primary, auxiliary = (
        model.config,
        model.encoder.primary.backbone,
        model.encoder.auxiliary,
    )
    features = f"The features are those of {config.backbone}, as the settings ask."
    if config.backbone == AUTO:
        used = list(CANDIDATES.values())[: 2 if auxiliary else 1]
        features = f"The features are those of {' and '.join(used)}."
    if sought:
        features += f" {sought:,} images are sorted by a part of them, which the inspector shows."
    if config.words and not primary.has_text:
        unused = f"{config.backbone} has no text tower or tokenizer, so your names were not used."
        warnings = [*warnings, unused]
    return {
        "backbone": primary.name,
        "weights_sha256": weights_hash(primary.name),
        "companion": auxiliary and auxiliary.backbone.name,
        "companion_sha256": auxiliary and weights_hash(auxiliary.backbone.name),
        "features": features,
        "warnings": warnings,
        "shared_scales": True,
        SEEKS: model.subject_search is not None,
    }


def create_project(draft: Path, config: Config, facts: dict[str, Any]) -> Project:
    manifest = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": config.seed,
        "config": config.model_dump(),
        "packages": {"cdad": cdad.__version__} | {name: version(name) for name in _PACKAGES},
    }
    return Project.create(draft, facts | manifest)


def name_of(place: Path) -> str:
    return usable_name(without_archive_ending(place.name))


def details_of(place: Path, project: Path, config: Config, **more: Any) -> Details:
    location, encoding = Location.of(place, project), config.input.zip_encoding
    return Details(location=location, zip_encoding=encoding, **more)


def store_side(side: Side, role: Role, name: str, details: Details, project: Path) -> NewBatch:
    files, digests = [p.path for p in side.pictures], [p.file_digest for p in side.pictures]
    details = replace(details, scales=side.scales)
    cuts = {picture.path: picture.cut for picture in side.pictures if picture.cut}
    about = details, side.skipped, columns_of(side), cuts
    return NewBatch(role, name, files, digests, side.thumbnails, *about).store(project)
