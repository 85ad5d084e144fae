"""Whether a run looks for the subjects inside its pile's images."""

import numpy as np

from cdad.intake.scan import Side
from cdad.model.pile import FEWEST_TO_GROUP
from cdad.settings.config import Config

_CAMERAS = np.log([1, 5 / 4, 4 / 3, 3 / 2, 16 / 9])
_ROUNDING = 0.02
_MORE_CUT = 0.3


def seeks_subjects(labelled: Side, unsorted: Side, config: Config) -> bool:
    wish = config.cluster.subjects
    if (
        wish == "never"
        or config.cluster.method != "graph"
        or len(unsorted.pictures) < FEWEST_TO_GROUP
    ):
        return False
    return wish == "always" or _cut_share(labelled) - _cut_share(unsorted) > _MORE_CUT


def _cut_share(side: Side) -> float:
    """A crop has its subject's shape, and a whole photo has one of a camera's few."""
    shapes = np.abs(side.traits()["shape"].astype(float))
    is_odd = np.abs(shapes[:, None] - _CAMERAS).min(axis=1) > _ROUNDING
    is_a_box = np.array([picture.is_a_box for picture in side.pictures], bool)
    return float(np.sum(is_odd | is_a_box) / max(len(shapes), 1))
