"""A provisional sorting of a few images, to show while a long run looks at the rest."""

import numpy as np

from cdad.common.progress import FirstLook, Group
from cdad.intake.thumbnails import Thumbnails
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import class_sample
from cdad.model.methods import sort_pile
from cdad.model.vocabulary import Vocabulary
from cdad.pipeline.forecast import Forecaster
from cdad.settings.config import Config
from cdad.train.data import Sample

FEWEST_PASSES = 400  # A shorter run is over before the wait for a first look would pay.
_SHARE = 0.04
_UNLABELLED = (100, 400)
_LABELLED = 64
_GROUPS = 24
_PREVIEWS = 4


def early_sample(sample: Sample, images: int) -> Sample:
    """The first images of the training sample, so that the cache makes them cost nothing."""
    rows = class_sample(sample.labels, _LABELLED)
    count = int(np.clip(_SHARE * images, *_UNLABELLED))
    return Sample([sample.source[row] for row in rows], sample.labels[rows], sample.target[:count])


def first_look_at(
    classes: list[str],
    words: Vocabulary | None,
    config: Config,
    thumbnails: Thumbnails,
    forecaster: Forecaster,
    sample: Sample,
    embedded: Embeddings,
) -> None:
    source, pile = embedded.split(len(sample.source))
    # So few images may not have all the categories that were asked for.
    plainly = {"clusters": None, "cluster.method": "graph", "cluster.estimate": "auto"}
    found = sort_pile(source, sample.labels, pile, words, config.updated(plainly)).placement
    labels, sizes = np.unique(found.labels, return_counts=True)
    groups = []
    for label in labels[np.argsort(-sizes, kind="stable")][:_GROUPS]:
        rows = np.flatnonzero(found.labels == label)
        surest = rows[np.argsort(-found.confidence[rows])[:_PREVIEWS]]
        pictures = [thumbnails.get(sample.target[row].file_digest) for row in surest]
        name = classes[label] if label < len(classes) else None
        groups.append(Group(name, len(rows) / len(pile), pictures))
    known = int(np.sum(labels < len(classes)))
    forecaster.show(FirstLook(len(pile), known, len(labels) - known, groups))
