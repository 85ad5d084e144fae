"""Let the labels say which changes to an image keep its class."""

import numpy as np

from cdad.encode.augment import CHANGES, View
from cdad.encode.embedding import embed
from cdad.model.geometry import class_sample, evenly_spaced, sums, unit
from cdad.model.methods import learn_from
from cdad.settings.config import VETTED_IMAGES, Change, Config
from cdad.train.data import Advance, TrainingData

_MOST_LOST = 0.15  # Of the images that were recognised before the change.
_WITHOUT_LABELS: tuple[Change, ...] = ("crop", "warp", "light")


def vetted_views(
    data: TrainingData, config: Config, advance: Advance
) -> tuple[tuple[Change, ...], list[tuple[int, View]]]:
    """A change is refused if it makes labelled images look like another class.

    Also returns the views that the others were tried on, with their rows.
    """
    if config.train.changes != "auto":
        return config.train.changes, []
    if not config.train.vetting_count(data.sources, len(data)):
        return _WITHOUT_LABELS, []
    labels, source = data.sample.labels, data.untrained.alone().take(slice(data.sources))
    learned = learn_from(
        source, labels, data.untrained.alone().take(slice(data.sources, None)), None
    )
    features = learned.labelled(source)
    rows = data.shown[class_sample(labels[data.shown], VETTED_IMAGES)]
    rows = rows[evenly_spaced(len(rows), VETTED_IMAGES)]
    # An image is not its own example, unless its class has no other.
    own = (np.bincount(labels)[labels[rows]] > 1)[:, None] * features[rows]
    totals = np.tile(sums(features, labels), (len(rows), 1, 1))
    totals[np.arange(len(rows)), labels[rows]] -= own

    def recognised(changed: np.ndarray) -> np.ndarray:
        return np.einsum("rcd,rd->rc", unit(totals), changed).argmax(axis=1) == labels[rows]

    def shown(*changes: Change) -> tuple[list[View], int]:
        views = [View(data.sample.source[row], changes) for row in rows]
        seen = learned.labelled(embed(views, data.runner, None, advance, data.glances))
        return views, int(recognised(seen).sum())

    plain, kept, tried = shown()[1], [], list[tuple[int, View]]()
    for change in CHANGES:
        views, right = shown(change)
        if plain - right <= _MOST_LOST * plain:
            kept.append(change)
            tried += zip(rows.tolist(), views, strict=True)
    return tuple(kept), tried
