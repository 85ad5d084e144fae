"""Let the labels say which changes to an image keep its class."""

import numpy as np
import torch
from torch.nn import functional as F

from cdad.cluster.embeddings import Embeddings
from cdad.cluster.geometry import class_sample, evenly_spaced, sums, unit
from cdad.cluster.methods import untrained_metric
from cdad.config import Change, Config
from cdad.nets.backbone import unpack
from cdad.train.data import Advance, TrainingData
from cdad.trunk.views import CHANGES, View

_TRIED = 24
_MOST_LOST = 0.15  # Of the images that were recognised before the change.
_WITHOUT_LABELS: tuple[Change, ...] = ("crop", "warp", "light")


def vetting_passes(labelled: int, images: int, config: Config) -> int:
    asked = config.train.changes == "auto" and config.train.view_count(images) > 0
    return asked * min(labelled, _TRIED) * len(CHANGES)


def suitable_changes(data: TrainingData, config: Config, advance: Advance) -> tuple[Change, ...]:
    """A change is refused if it makes labelled images look like another class."""
    if config.train.changes != "auto":
        return config.train.changes
    if not vetting_passes(data.sources, len(data), config):
        return _WITHOUT_LABELS
    labels, source = data.sample.labels, data.untrained.take(slice(data.sources))
    metric = untrained_metric(source, labels, data.untrained.take(slice(data.sources, None)))[0]
    features = metric.labelled(source.columns(None, False))
    rows = class_sample(labels, _TRIED)
    rows = rows[evenly_spaced(len(rows), _TRIED)]
    # An image is not its own example, unless its class has no other.
    own = (np.bincount(labels)[labels[rows]] > 1)[:, None] * features[rows]
    totals = np.tile(sums(features, labels), (len(rows), 1, 1))
    totals[np.arange(len(rows)), labels[rows]] -= own

    def recognised(changed: np.ndarray) -> np.ndarray:
        return np.einsum("rcd,rd->rc", unit(totals), changed).argmax(axis=1) == labels[rows]

    plain, kept = recognised(features[rows]), []
    for change in CHANGES:
        views = [View(data.sample.source[row], (change,)) for row in rows]
        changed = metric.labelled(_embedded(data, views, advance).columns(None, False))
        if plain.sum() - recognised(changed).sum() <= _MOST_LOST * plain.sum():
            kept.append(change)
    return tuple(kept)


@torch.no_grad()
def _embedded(data: TrainingData, views: list[View], advance: Advance) -> Embeddings:
    tokens, middle = unpack(data.runner.packed(views, advance))
    output = data.runner.backbone.tail(data.hardware.upload(tokens).float())
    rows = F.normalize(output, dim=1).numpy(force=True)
    return Embeddings(rows, rows, middle.flatten(1).numpy())
