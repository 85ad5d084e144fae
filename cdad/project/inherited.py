"""The images of earlier batches, which a later batch keeps as its examples."""

from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path

import numpy as np

from cdad.model.placement import LOOSE
from cdad.project.folder import INHERITED, THUMBNAILS, RunFolder, save_arrays
from cdad.project.sorting import Sorting


@dataclass(frozen=True)
class Inherited:
    features: np.ndarray
    labels: np.ndarray  # As they stood when this batch was sorted. Also ASIDE and LOOSE.
    placed: np.ndarray
    checked: np.ndarray
    digests: np.ndarray

    def take(self, rows: np.ndarray) -> "Inherited":
        return Inherited(*(getattr(self, field.name)[rows] for field in fields(self)))


@lru_cache(maxsize=4)
def load_inherited(folder: RunFolder) -> Inherited:
    """Empty for a first run. Format 1 kept features and labels alone."""
    if not folder.is_batch:
        return _anonymous(folder.features[:0], np.zeros(0, np.int32))
    if folder.training_format == 1:
        return _anonymous(*(folder.array(INHERITED, name) for name in ("features", "labels")))
    return Inherited(*(folder.array(INHERITED, field.name) for field in fields(Inherited)))


def save_inherited(draft: Path, inherited: Inherited) -> None:
    save_arrays(draft / INHERITED, vars(inherited) | {"features": inherited.features.astype("f2")})


def pictured_rows(folder: RunFolder, inherited: Inherited) -> np.ndarray:
    """Those in a category of which this run has a thumbnail."""
    there = [path.stem for path in (folder.path / THUMBNAILS).iterdir()]
    return np.flatnonzero(
        np.isin(inherited.digests, np.array(there, "S")) & (inherited.labels >= 0)
    )


def bequest(folder: RunFolder, sorting: Sorting) -> Inherited:
    """Every image so far, once, as it is sorted now. One that fitted nothing is loose."""
    digests = np.array(folder.images["target_digests"], "S")
    # Of several copies, the one that a person has placed speaks for all.
    order = np.argsort(-sorting.placed, kind="stable")
    rows = order[np.unique(digests[order], return_index=True)[1]]
    labels = np.where(sorting.unfit, LOOSE, sorting.labels)
    own = Inherited(folder.features, labels, sorting.placed, sorting.checked, digests)
    earlier = load_inherited(folder)
    earlier = earlier.take(~np.isin(earlier.digests, digests))
    parts = (
        vars(own.take(rows)),
        vars(earlier) | {"labels": sorting.follow_merges(earlier.labels)},
    )
    return Inherited(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _anonymous(features: np.ndarray, labels: np.ndarray) -> Inherited:
    blanks = (np.zeros(len(labels), kind) for kind in (np.int8, bool, "S1"))
    return Inherited(features, labels, *blanks)
