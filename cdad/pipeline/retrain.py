"""Fit a project's model again: trained, with what a person has checked as labels, or untrained."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cdad.common.errors import CdadError
from cdad.common.progress import Report, counter, silent
from cdad.intake.scan import Picture
from cdad.model.geometry import carried
from cdad.model.graph import ASIDE
from cdad.model.umap_process import start_umap
from cdad.pipeline.progress import Progress
from cdad.pipeline.storing import store_fitted
from cdad.project.assignments import Assignments, Placed
from cdad.project.editor import Editor
from cdad.project.edits import naming, teaching
from cdad.project.edits.corrections import images
from cdad.project.edits.resorting import UNKNOWN, Sorting, adopted, stored_sortings
from cdad.project.fitted import ModelLabels, features_of, placed_by, representatives, rescored
from cdad.project.folder import MODELS, new_key
from cdad.project.log import STANDING
from cdad.project.opening import open_project
from cdad.project.store import Project
from cdad.project.upkeep import working
from cdad.settings import AUTO_STEPS, Config

_LEAST_RATE = 2e-4  # A person's answers can bear more than the model's own guesses.


@dataclass(frozen=True)
class _Target:
    """The distinct images, with some inherited examples: checked first, set aside last."""

    pictures: list[Picture]
    labels: np.ndarray  # As the model numbers them.
    placed: np.ndarray
    doubted: np.ndarray  # The categories from which a person has taken an image.
    own: np.ndarray  # Each of the target's rows among them.
    inherited: np.ndarray  # Likewise for the inherited examples, and -1 for one that is not.


def run_retraining(
    run: Path, changes: Mapping[str, Any], report: Report = silent, reviewer: str = ""
) -> None:
    """Replace the project's model, as one entry of its history that can be undone."""
    from cdad.encode.hardware import choose_hardware
    from cdad.model.clustering import Assigned
    from cdad.pipeline.model import Model, check_weights
    from cdad.pipeline.recall import recall
    from cdad.pipeline.words import reader_of
    from cdad.train.data import Dataset

    with working(open_project(run), wait=False) as scratch, ExitStack() as stack:
        project = open_project(run)
        assignments, config = project.assignments(), retraining_settings(project, changes)
        check_retraining(assignments, config)
        hardware, progress = (
            choose_hardware(config.device, config.precision),
            Progress(report, config),
        )
        progress.device = hardware.in_words()
        advance = counter(progress, "read", len(project.source) + len(project.target))
        source, pictures = (
            [p for b in items.batches for p in recall(project, b, config, stack, scratch, advance)]
            for items in (project.source, project.target)
        )
        target = _target_of(project, assignments, pictures)
        labels, checked = (
            ModelLabels(assignments).of(assignments.source).clip(min=-1),
            target.placed == Placed.BY_HAND,
        )
        data = Dataset(source, labels, target.pictures, target.labels == ASIDE, checked)
        trains, assigned = config.train.may_train, None
        if not _sorts_afresh(project, assignments, trains):
            movable = target.placed == Placed.BY_MODEL
            assigned = Assigned(target.labels, checked, movable, target.doubted)
        elif len(project.target.batches) == 1:
            config = config.updated({"clusters": project.manifest["config"]["clusters"]})

        counter(progress, "load", 1)
        start_umap()
        check_weights(project)
        classes = [assignments.category(id_).name for id_ in assignments.classes]
        named = config.updated({"classes": [c.name for c in assignments.categories if c.named]})
        model = Model.untrained(named, hardware, classes, project.manifest.get("companion"))
        model.announce(data, progress)
        model.fit(data, progress, assigned)

        counter(progress, "map", 1)
        found, taught = model.predict(model.target), checked & ~data.excluded
        model.record |= {"config": config.model_dump(), "classes": assignments.classes.tolist()}
        model.record |= {"taught": int(taught.sum())} if assigned else {}
        folder = project.path / MODELS / new_key()
        store_fitted(
            folder,
            model,
            np.where(taught, UNKNOWN, found.labels),
            {batch.key: project.source.rows(batch) for batch in project.source.batches},
            {batch.key: target.own[project.target.rows(batch)] for batch in project.target.batches},
        )
        if len(project.inherited):
            features = _carried_examples(project, target, model.target.features)
            project.inherited.save_features(folder, features)
        counter(progress, "save", 1)

        sorting = Sorting.of_model(found.labels[target.own], model.record["classes"])
        # What the user has been shown, which a second clustering might not quite repeat.
        if not trains and (stored := stored_sortings(project)) and stored[0].labels.min() >= 0:
            sorting = stored[0]

        def change(now: Assignments, fitted: Project) -> Assignments:
            if assigned:
                return rescored(fitted, teaching.after_retraining(now, fitted))
            result = adopted(now, sorting, found.rejected[target.own])
            if len(naming.waiting_classes(result)) and model.encoder.primary.backbone.has_text:
                read, every = (
                    reader_of(fitted, model.encoder.primary),
                    np.ones(len(now.labels), bool),
                )
                result = naming.with_waiting_classes(result, fitted, read, every)
            if now.checked.any():
                result = teaching.after_retraining(result, fitted)
            moved = tuple(np.flatnonzero(result.labels != now.labels).tolist())
            done = "Trained" if trains else "Used the untrained result"
            action = f"{done}, which moved {images(moved)}"
            return rescored(fitted, replace(result, action=action, moved=moved))

        Editor(project, reviewer).rearrange("training", change, model=folder.name)


def _sorts_afresh(project: Project, assignments: Assignments, trains: bool) -> bool:
    """Whether the categories are found anew, or are those that the project has."""
    if len(project.inherited) or not len(assignments.classes):
        return False
    is_worked_on = np.any((assignments.placed != Placed.BY_MODEL) & (assignments.labels != ASIDE))
    is_regrouped = project.log.entries(f"kind = 'regroup' AND {STANDING}", most=1)
    return not (trains and (is_worked_on or is_regrouped or project.course.get("kept")))


def retraining_settings(project: Project, changes: Mapping[str, Any]) -> Config:
    """The run's own, with `changes`. The backbone stays, and a run that did not train now does.

    With no steps among the `changes`, it does not.
    """
    config = project.config
    settings = {
        "train.steps": config.train.step_count or AUTO_STEPS,
        "train.learning_rate": max(config.train.learning_rate, _LEAST_RATE),
    }
    fixed = {"backbone": project.manifest["backbone"], "clusters": None}
    config = config.updated(settings).updated(changes)
    return config.updated(fixed | {"train.steps": config.train.step_count})


def check_retraining(assignments: Assignments, config: Config) -> None:
    if (assignments.labels == ASIDE).all():
        raise CdadError("Every image is set aside, so there is nothing to train on.")
    if not len(assignments.classes) and config.train.objective != "cdad":
        raise CdadError(f"train.objective={config.train.objective} needs labelled images.")


def _target_of(project: Project, assignments: Assignments, pictures: list[Picture]) -> _Target:
    from cdad.pipeline.recall import from_thumbnail

    inherited, theirs = project.inherited, project.inherited.labels(assignments)
    is_own = np.isin(inherited.content, project.target.content)
    shown = np.flatnonzero(inherited.has_thumbnail & (theirs >= 0) & ~is_own)
    pictures = pictures + [
        from_thumbnail(inherited, row, inherited.digests[row]) for row in shown.tolist()
    ]
    count, numbers = len(assignments.labels), ModelLabels(assignments)
    rows = representatives(project, assignments)[np.r_[:count, count + shown]]
    labels = numbers.of(
        np.r_[np.where(assignments.flawed, ASIDE, assignments.labels), theirs][rows]
    )
    placed = placed_by(project, assignments)[rows]
    digests = np.array([picture.digest for picture in pictures])
    order = np.lexsort((digests, -placed, labels == ASIDE))
    chosen = order[np.sort(np.unique(digests[order], return_index=True)[1])]
    place_of = {digest: place for place, digest in enumerate(digests[chosen].tolist())}
    places, others = np.array([place_of[d] for d in digests.tolist()]), np.full(len(inherited), -1)
    own, others[shown] = np.split(places, [count])
    doubted = np.unique(
        assignments.groups[assignments.checked & (assignments.groups != assignments.labels)]
    )
    distinct = [pictures[row] for row in chosen]
    return _Target(distinct, labels[chosen], placed[chosen], numbers.of(doubted), own, others)


def _carried_examples(project: Project, target: _Target, features: np.ndarray) -> np.ndarray:
    """The inherited examples' new features, predicted from the old for those not trained on."""
    places = np.concatenate([target.own, target.inherited])
    seen, shown = np.flatnonzero(places >= 0), target.inherited >= 0
    found = carried(
        features_of(project, seen), features[places[seen]], project.inherited.features[:]
    )
    found[shown] = features[target.inherited[shown]]
    return found
