"""Whether categories follow how the pictures were taken, more than what they show."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image

from cdad.model.geometry import evenly_spaced, means, renumber
from cdad.project.items import Items
from cdad.project.sorting import ASIDE, Sorting
from cdad.project.store import Project

_MOST_MEASURED = 400
_SIDE = 32
_FOLLOWED = 0.85  # The share of a trait's variance that the categories explain,
_BEYOND_THE_CLASSES = 0.4  # and by how much more than the labelled classes do.
# Each trait's columns, and a difference in it that a person would not notice.
_TRAITS = {
    "lighting": (slice(0, 1), 0.03),
    "background": (slice(1, 4), 0.03),
    "camera": (slice(4, 6), 0.02),
}


def followed_nuisance(project: Project, sorting: Sorting) -> str | None:
    (rows, traits), labels = _measured(project.target), sorting.labels
    source_rows, of_source = _measured(project.source)
    kept, classes = labels[rows] != ASIDE, sorting.source[source_rows]
    leads = {}
    for name, (columns, unnoticed) in _TRAITS.items():
        share = _explained(traits[kept, columns], labels[rows[kept]], unnoticed)
        usual = _explained(of_source[classes >= 0, columns], classes[classes >= 0], unnoticed=0)
        if share > _FOLLOWED and share - usual > _BEYOND_THE_CLASSES:
            leads[name] = share - usual
    return " and ".join(leads) or None


def _explained(values: np.ndarray, labels: np.ndarray, unnoticed: float) -> float:
    """The adjusted share of the variance that lies between the groups."""
    groups = renumber(labels)
    spare = len(groups) - groups.max(initial=-1) - 1
    if spare < 2:
        return 0
    within = np.square(values - means(values, groups)[groups]).sum() / spare
    return 1 - (within + unnoticed**2 + 1e-9) / (values.var(axis=0, ddof=1).sum() + 1e-9)


@lru_cache(maxsize=8)
def _measured(items: Items) -> tuple[np.ndarray, np.ndarray]:
    rows = evenly_spaced(len(items), _MOST_MEASURED)
    return rows, np.array(list(map(_traits, items.thumbnails(rows)))).reshape(-1, 6)


def _traits(jpeg: bytes) -> list[float]:
    """Brightness; the colour of the border; the frame's shape, and the finest detail."""
    image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    pixels = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BOX)) / 255
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    grey = np.asarray(image.convert("L"), dtype=np.float32) / 255
    detail = np.abs(np.diff(grey, 2)).mean() if image.width > 2 else 0
    shape = np.log(image.width / image.height)
    return [pixels.mean(), *np.median(border, axis=0), shape, 4 * float(detail)]
