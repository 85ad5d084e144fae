"""Train a finished run again, with what a person has checked as labels."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cdad.common.progress import Report, counter, silent
from cdad.encode.hardware import choose_hardware
from cdad.intake.scan import Picture
from cdad.model.answers import Answers
from cdad.model.carrying import carried
from cdad.model.categories import Categories
from cdad.model.embeddings import Embeddings
from cdad.model.known import Known
from cdad.model.learned import Learned
from cdad.model.maps.mapper import start_mapper
from cdad.model.methods import Sorted, sort_pile
from cdad.model.placement import Placement
from cdad.pipeline.choices import lead_for
from cdad.pipeline.forecast import Forecaster
from cdad.pipeline.retraining_settings import check_retraining, retraining_settings
from cdad.pipeline.runners import Runners, companion_of
from cdad.pipeline.stored_pictures import from_thumbnail, recall
from cdad.pipeline.train_and_embed import learn
from cdad.pipeline.training_files import save_training
from cdad.pipeline.vocabulary import guiding_words
from cdad.project.editor import Editor
from cdad.project.edits import teaching
from cdad.project.fitted import ModelLabels, examples, features_of, rescored
from cdad.project.folder import MODELS, new_key
from cdad.project.model_files import save_views
from cdad.project.opening import open_project
from cdad.project.sorting import ASIDE, Placed, Sorting
from cdad.project.store import Project
from cdad.project.upkeep import working
from cdad.project.weights import check_weights
from cdad.train.data import Sample


@dataclass(frozen=True)
class _Pile:
    """The distinct images, with some earlier ones: checked first, set aside last."""

    pictures: list[Picture]
    labels: np.ndarray  # As the model numbers them.
    placed: np.ndarray
    faulted: np.ndarray  # The categories from which a person has taken an image.
    own: np.ndarray  # Each of the target's rows among them.
    earlier: np.ndarray  # Likewise for the earlier images, and -1 for one without a thumbnail.


def run_retraining(
    run: Path, changes: Mapping[str, Any], report: Report = silent, reviewer: str = ""
) -> None:
    with working(open_project(run), wait=False) as scratch, ExitStack() as stack:
        project = open_project(run)
        sorting, config = project.sorting(), retraining_settings(project, changes)
        check_retraining(sorting, config)
        hardware = choose_hardware(config.device, config.precision)
        forecaster = Forecaster(config, report, hardware.in_words())
        advance = counter(forecaster, "read", len(project.source) + len(project.target))
        source, target = (
            [
                p
                for batch in items.batches
                for p in recall(project, batch, config, stack, scratch, advance)
            ]
            for items in (project.source, project.target)
        )
        pile, (rows, labels) = _pile_of(project, sorting, target), examples(sorting)
        counter(forecaster, "load", 1)
        start_mapper()
        check_weights(project)
        runner = lead_for(config, hardware)
        runners = Runners(runner, companion_of(project, config, hardware, config.exact))
        words = guiding_words(runner, [sorting.category(c).name for c in sorting.classes], config)

        def sorter(
            labelled: Embeddings,
            labels: np.ndarray,
            unsorted: Embeddings,
            learned: Learned | None = None,
        ) -> Sorted:
            found = sort_pile(labelled, labels, unsorted, words, config, learned)
            known = Known.of(found.learned.labelled(labelled), labels)
            return found._replace(placement=_as_taught(found.features, known, pile))

        kept, taught = int(np.sum(pile.labels != ASIDE)), pile.placed == Placed.BY_HAND
        everything = Sample([source[row] for row in rows], labels, pile.pictures, taught)
        outcome = learn(everything, runners, sorter, config, forecaster, most_of_target=kept)
        counter(forecaster, "cluster", 1)
        in_use = outcome.target.take(slice(kept))
        learned = outcome.studied.learned
        learned = learned or sort_pile(outcome.source, labels, in_use, words, config).learned
        features = learned.pile(outcome.target, np.float16)
        if len(unlabelled := np.flatnonzero(sorting.source < 0)):  # They may get a label again.
            whole, pictures = outcome.target.blank(len(source)), [source[n] for n in unlabelled]
            whole.put(rows, outcome.source)
            runners = outcome.studied.runners
            whole.put(unlabelled, runners.embed(pictures, outcome.trained.tail, lambda _: None))
            outcome = replace(outcome, source=whole)

        counter(forecaster, "map", 1)
        model = project.path / MODELS / new_key()
        batches = (
            {batch.key: project.source.rows(batch) for batch in project.source.batches},
            {batch.key: pile.own[project.target.rows(batch)] for batch in project.target.batches},
        )
        facts: dict[str, Any] = {"config": config.model_dump(), "taught": int(taught[:kept].sum())}
        save_training(model, outcome, learned, features, batches, config.seed, **facts)
        _carry_earlier_images(project, model, pile, features)
        counter(forecaster, "save", 1)

        def change(now: Sorting, trained: Project) -> Sorting:
            return rescored(trained, teaching.after_retraining(now, trained))

        Editor(project, reviewer).rearrange("training", change, model=model.name)


def _pile_of(project: Project, sorting: Sorting, pictures: list[Picture]) -> _Pile:
    earlier, theirs = project.earlier, sorting.existing(sorting.earlier)
    shown = np.flatnonzero(
        earlier.pictured() & (theirs >= 0) & ~np.isin(earlier.content, project.target.content)
    )
    pictures = pictures + [
        from_thumbnail(earlier, row, earlier.digests[row]) for row in shown.tolist()
    ]
    numbers = ModelLabels(sorting)
    labels = numbers.of(np.r_[np.where(sorting.flawed, ASIDE, sorting.labels), theirs[shown]])
    placed = np.concatenate([sorting.placed, sorting.earlier_placed[shown]])
    digests = np.array([picture.digest for picture in pictures])
    order = np.lexsort((digests, -placed, labels == ASIDE))
    # Of several copies, the one that a person has placed speaks for all.
    chosen = order[np.sort(np.unique(digests[order], return_index=True)[1])]
    place_of = {digest: place for place, digest in enumerate(digests[chosen].tolist())}
    places, others = np.array([place_of[d] for d in digests.tolist()]), np.full(len(earlier), -1)
    own, others[shown] = np.split(places, [len(sorting.labels)])
    faulted = np.unique(sorting.groups[sorting.checked & (sorting.groups != sorting.labels)])
    distinct = [pictures[row] for row in chosen]
    return _Pile(distinct, labels[chosen], placed[chosen], numbers.of(faulted), own, others)


def _as_taught(features: np.ndarray, known: Known, pile: _Pile) -> Placement:
    """The run's own categories in a fresh space, with the person's answers spread over them."""
    labels, placed = pile.labels[: len(features)], pile.placed[: len(features)]
    checked = placed == Placed.BY_HAND
    answers = Answers.settled(labels, checked)
    categories = replace(Categories.of(features, labels, known), answers=answers)
    found = categories.settled(np.flatnonzero(placed == Placed.BY_MODEL)).place(
        np.arange(len(labels))
    )
    # Where a person has found errors, the model's own guesses would work against their answers.
    trusted = found.confidence * ~np.isin(found.labels, pile.faulted)
    return replace(found, confidence=np.where(checked, 1, trusted))


def _carry_earlier_images(project: Project, model: Path, pile: _Pile, features: np.ndarray) -> None:
    """Those without a thumbnail get the features that their old ones predict."""
    if not len(project.earlier):
        return
    places = np.concatenate([pile.own, pile.earlier])
    seen = np.flatnonzero(places >= 0)
    found = carried(features_of(project, seen), features[places[seen]], project.earlier.features[:])
    found[pile.earlier >= 0] = features[pile.earlier[pile.earlier >= 0]]
    for batch in project.earlier.batches:
        save_views(model / batch.key, project.earlier.rows(batch), features=found)
