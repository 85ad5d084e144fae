"""Score a run against the subfolders that its target came in."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from cdad.common.errors import CdadError
from cdad.intake.layouts.folders import folder_classes
from cdad.project.folder import RunFolder
from cdad.project.sorting import ASIDE, Sorting
from cdad.queries.scoring import matched, scores


def has_true_classes(folder: RunFolder) -> bool:
    return len(set(_true_classes(folder)) - {None}) > 1


def evaluate(folder: RunFolder, sorting: Sorting) -> dict[str, Any]:
    table = pd.DataFrame({"truth": _true_classes(folder), "label": sorting.labels}).dropna()
    if table.empty:
        raise CdadError("The target has no class subfolders, so there is nothing to score against.")
    subfolders, names = set(table["truth"]), sorting.names()
    called = {
        category.id: found
        for category in sorting.categories
        if (found := _namesake(category.name, subfolders, names.values()))
    }
    claims, old = _claims(folder, called, subfolders)
    aside = table["label"] == ASIDE
    table = table[~aside]
    truth, labels = table["truth"].to_numpy(str), table["label"].to_numpy()
    named = _named_right(truth, labels, claims, old, len(folder.classes))
    confusion = pd.crosstab(table["truth"], table["label"].map(names))
    by_name = table["label"].map(called) == table["truth"]
    return scores(truth.tolist(), labels.astype(str).tolist(), old) | {
        "named": 100 * float(named.mean()) if len(named) else None,
        "by_name": 100 * float(by_name.mean()) if len(table) else None,
        "images": len(table),
        "set_aside": int(aside.sum()),
        "categories": int(table["label"].nunique()),
        "classes": int(table["truth"].nunique()),
        "confusion": {
            truth: {name: int(count) for name, count in row.items() if count}
            for truth, row in confusion.iterrows()
        },
    }


def _true_classes(folder: RunFolder) -> list[str | None]:
    digests = dict(zip(folder.paths, folder.images["target_digests"], strict=True))
    return folder_classes(folder.paths, digests.__getitem__)


def _claims(
    folder: RunFolder, called: dict[int, str], subfolders: set[str]
) -> tuple[dict[int, str], set[str]]:
    """The subfolder that each category's name says it is, and the subfolders of known classes.

    A known class whose new name is no subfolder's is still that class, unless another has its name.
    """
    claims, old = dict(called), set()
    for label, name in enumerate(folder.classes):
        found = _namesake(name, subfolders, folder.classes)
        if found and found not in claims.values():
            claims.setdefault(label, found)
        old.add(found or claims.get(label))
    return claims, {name for name in old if name}


def _namesake(name: str, subfolders: set[str], other_names: Collection[str]) -> str | None:
    """Case and the marks between words do not count, unless they tell two classes apart."""
    if name in subfolders:
        return name
    alike = [other for other in subfolders if _plain(other) == _plain(name)]
    return alike[0] if len(alike) == 1 and alike[0] not in other_names else None


def _plain(name: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", name.casefold())


def _named_right(
    truth: np.ndarray, labels: np.ndarray, claims: dict[int, str], old: set[str], known: int
) -> np.ndarray:
    """New categories that claim no subfolder are matched to the new classes that none claims."""
    right = truth == np.array([claims.get(label, "") for label in labels.tolist()], dtype=str)
    free = (labels >= known) & ~np.isin(labels, list(claims))
    free &= ~np.isin(truth, [*old, *claims.values()])
    right[free] = matched(truth[free], labels[free])
    return right
