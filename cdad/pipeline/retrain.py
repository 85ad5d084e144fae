"""Train a finished run again, with what a person has checked as labels."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from cdad.common.errors import plain_file_errors
from cdad.common.progress import Report, counter, silent
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import TrunkRunner
from cdad.intake.scan import Picture
from cdad.model.answers import Answers
from cdad.model.categories import Categories
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import unit
from cdad.model.known import Known
from cdad.model.learned import Learned
from cdad.model.maps.mapper import start_mapper
from cdad.model.methods import Sorted, sort_pile
from cdad.model.pile import MOST_POOLED
from cdad.model.placement import Placement
from cdad.pipeline.forecast import Forecaster
from cdad.pipeline.retraining_settings import check_retraining, retraining_settings
from cdad.pipeline.runners import Runners, companion_of
from cdad.pipeline.stored_pictures import from_thumbnail, recall
from cdad.pipeline.train_and_embed import learn
from cdad.pipeline.training_files import save_training
from cdad.pipeline.vocabulary import guiding_words
from cdad.project.edits import teaching
from cdad.project.folder import RunFolder
from cdad.project.history import History
from cdad.project.inherited import load_inherited, pictured_rows, save_inherited
from cdad.project.sorting import ASIDE, Placed, Sorting
from cdad.project.trainings import new_training
from cdad.project.weights import check_weights
from cdad.train.data import Sample

_CARRYING_PENALTY = 0.1


@dataclass(frozen=True)
class _Pile:
    """The run's distinct images and some of earlier batches: checked first, set aside last."""

    pictures: list[Picture]
    labels: np.ndarray
    placed: np.ndarray
    features: np.ndarray  # As the run has them now.
    faulted: np.ndarray  # The categories from which a person has taken an image.
    own: np.ndarray  # Each of the run's rows among them.
    earlier: np.ndarray  # Likewise for the pictured rows of earlier batches.


def run_retraining(
    run: Path, changes: Mapping[str, Any], report: Report = silent, images: Path | None = None
) -> None:
    """`images` is the target's place, if it has moved."""
    folder = RunFolder(run)
    sorting, config = History(folder).current(), retraining_settings(folder, changes)
    check_retraining(folder, sorting, config)
    hardware = choose_hardware(config.device, config.precision)
    forecaster = Forecaster(config, report, hardware.in_words())
    with plain_file_errors(), new_training(run) as draft, ExitStack() as stack:
        advance = counter(forecaster, "read", len(folder.source_labels) + len(folder.paths))
        source = recall(folder, "source", folder.location("source"), config, stack, advance)
        place = images or folder.location("target")
        pile = _pile_of(folder, sorting, recall(folder, "target", place, config, stack, advance))
        counter(forecaster, "load", 1)
        start_mapper()
        check_weights(folder)
        backbone = load_backbone(config.backbone, config.train.tail_blocks)
        runner = TrunkRunner(backbone, hardware, config.limits.cache_gigabytes)
        words, kept = (
            guiding_words(runner, folder.classes, config),
            int(np.sum(pile.labels != ASIDE)),
        )

        def sorter(
            labelled: Embeddings,
            labels: np.ndarray,
            unsorted: Embeddings,
            untrained: Learned | None,
        ) -> Sorted:
            learned = sort_pile(labelled, labels, unsorted, words, config, untrained)[0]
            return learned, _as_taught(
                learned.pile(unsorted), Known.of(learned.labelled(labelled), labels), pile
            )

        taught = pile.placed == Placed.BY_HAND
        everything = Sample(source, folder.source_labels, pile.pictures, taught)
        outcome = learn(
            everything,
            Runners(runner, companion_of(folder, config, hardware)),
            sorter,
            config,
            forecaster,
            most_of_target=kept,
        )
        counter(forecaster, "cluster", 1)
        in_use = outcome.target.take(slice(kept))
        learned = sort_pile(outcome.source, folder.source_labels, in_use, words, config)[0]
        features = learned.pile(outcome.target)
        counter(forecaster, "map", 1)
        facts: dict[str, Any] = {"config": config.model_dump(), "taught": int(taught[:kept].sum())}
        save_training(draft, outcome, learned, features, pile.own, config.seed, **facts)
        _carry_earlier_batches(folder, draft, pile, features)
        counter(forecaster, "save", 1)
        History(folder).add_training(draft, teaching.after_retraining)


def _pile_of(folder: RunFolder, sorting: Sorting, pictures: list[Picture]) -> _Pile:
    earlier = load_inherited(folder)
    earlier = earlier.take(pictured_rows(folder, earlier))
    pictures = pictures + [from_thumbnail(folder, digest.decode()) for digest in earlier.digests]
    labels = np.concatenate([sorting.labels, sorting.follow_merges(earlier.labels)])
    labels[~np.isin(labels, [category.id for category in sorting.categories])] = ASIDE
    placed = np.concatenate([sorting.placed, earlier.placed])
    digests = np.array([picture.digest for picture in pictures])
    order = np.lexsort((digests, -placed, labels == ASIDE))
    # Of several copies, the one that a person has placed speaks for all.
    chosen = order[np.sort(np.unique(digests[order], return_index=True)[1])]
    place_of = {digest: place for place, digest in enumerate(digests[chosen].tolist())}
    own, others = np.split(np.array([place_of[d] for d in digests.tolist()]), [len(sorting.labels)])
    features = np.concatenate([folder.features, earlier.features])[chosen]
    faulted = np.unique(sorting.groups[sorting.checked & (sorting.groups != sorting.labels)])
    distinct = [pictures[row] for row in chosen]
    return _Pile(distinct, labels[chosen], placed[chosen], features, faulted, own, others)


def _as_taught(features: np.ndarray, known: Known, pile: _Pile) -> Placement:
    """The run's own categories in a fresh space, with the person's answers spread over them."""
    labels, placed = pile.labels[: len(features)], pile.placed[: len(features)]
    checked = placed == Placed.BY_HAND
    answers = replace(Answers.none(labels), checked=checked)
    categories = replace(Categories.of(features, labels, known), answers=answers)
    found = categories.settled(np.flatnonzero(placed == Placed.BY_MODEL)).place(
        np.arange(len(labels))
    )
    # Where a person has found errors, the model's own guesses would work against their answers.
    trusted = found.confidence * ~np.isin(found.labels, pile.faulted)
    return replace(found, confidence=np.where(checked, 1, trusted))


def _carry_earlier_batches(
    folder: RunFolder, draft: Path, pile: _Pile, features: np.ndarray
) -> None:
    """Those without a thumbnail get the features that their old ones predict."""
    earlier = load_inherited(folder)
    if not folder.is_batch:
        return
    carried = np.zeros((0, features.shape[1]), np.float32)
    if len(earlier.labels):
        rows = slice(MOST_POOLED)
        model = Ridge(_CARRYING_PENALTY).fit(pile.features[rows], features[rows])
        carried = unit(model.predict(earlier.features.astype(np.float32)))
        carried[pictured_rows(folder, earlier)] = features[pile.earlier]
    save_inherited(draft, replace(earlier, features=carried))
