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


def suitable_changes(data: TrainingData, config: Config, advance: Advance) -> tuple[Change, ...]:
    """A change is refused if it makes labelled images look like another class."""
    if config.train.changes != "auto":
        return config.train.changes
    if not config.train.vetting_count(data.sources, len(data)):
        return _WITHOUT_LABELS
    labels, source = data.sample.labels, data.untrained.alone().take(slice(data.sources))
    learned = learn_from(
        source, labels, data.untrained.alone().take(slice(data.sources, None)), None
    )
    features = learned.labelled(source)
    rows = class_sample(labels, VETTED_IMAGES)
    rows = rows[evenly_spaced(len(rows), VETTED_IMAGES)]
    # An image is not its own example, unless its class has no other.
    own = (np.bincount(labels)[labels[rows]] > 1)[:, None] * features[rows]
    totals = np.tile(sums(features, labels), (len(rows), 1, 1))
    totals[np.arange(len(rows)), labels[rows]] -= own

    def recognised(changed: np.ndarray) -> np.ndarray:
        return np.einsum("rcd,rd->rc", unit(totals), changed).argmax(axis=1) == labels[rows]

    plain, kept = recognised(features[rows]), []
    for change in CHANGES:
        views = [View(data.sample.source[row], (change,)) for row in rows]
        changed = learned.labelled(embed(views, data.runner, None, advance))
        if plain.sum() - recognised(changed).sum() <= _MOST_LOST * plain.sum():
            kept.append(change)
    return tuple(kept)
