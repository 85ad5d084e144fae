"""A run and the batches that were sorted after it, seen as one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cdad.project.history import History
from cdad.project.sorting import ASIDE, Category, Sorting
from cdad.queries.table import assignments

# The others mean something only within one batch.
_COLUMNS = ["path", "batch", "category", "kind", "confidence", "origin", "flag", "checked"]


def tables(batches: Sequence[History]) -> list[pd.DataFrame]:
    """Each batch's rows, under the categories' present names. Each was sorted by the one before.

    An image that came again is only in the last table that has it, with the `batch` of its first.
    """
    steps = [(batch.first(), batch.current()) for batch in batches]
    first_batch: dict[str, int] = {}
    last_batch: dict[str, int] = {}
    for number, batch in enumerate(batches, 1):
        for digest in batch.folder.images["target_digests"]:
            first_batch.setdefault(digest, number)
            last_batch[digest] = number
    found = []
    for number, (batch, (_, sorting)) in enumerate(zip(batches, steps, strict=True), 1):
        folder, today = batch.folder, _today(sorting, number, steps[number:])
        table = assignments(folder, sorting)
        digest_of = dict(zip(folder.paths, folder.images["target_digests"], strict=True))
        digests = table["path"].map(digest_of)
        names = {id_: name for id_, (name, _) in today.items()} | {ASIDE: sorting.names()[ASIDE]}
        known = [id_ for id_, (_, is_known) in today.items() if is_known]
        table = table.assign(
            batch=digests.map(first_batch),
            category=table["cluster"].map(names),
            kind=np.where(table["cluster"].isin(known), "known", "new"),
        )
        found.append(table.loc[digests.map(last_batch) == number, _COLUMNS])
    return found


def _today(
    sorting: Sorting, number: int, later: Sequence[tuple[Sorting, Sorting]]
) -> dict[int, tuple[str, bool]]:
    """Each category's present name, and whether it is a known class."""
    found = {}
    for category in sorting.categories:
        heir, followed = category, 0
        for first, current in later:
            if (successor := _heir(heir, first, current)) is None:
                break
            heir, followed = successor, followed + 1
        # Another category may have been given the same number since.
        apart = followed < len(later) and not _has_name(heir)
        name = f"{heir.name} (batch {number + followed})" if apart else heir.name
        found[category.id] = name, heir.known
    return found


def _heir(category: Category, first: Sorting, current: Sorting) -> Category | None:
    """What it is in the next batch. One that was made after that batch was sorted is nothing."""
    if not any(c.id == category.id and (c.inherited or c.known) for c in first.categories):
        return None
    id_ = current.merged.get(category.id, category.id)
    heir = next((c for c in current.categories if c.id == id_), None)
    return None if heir and _has_name(category) and not _has_name(heir) else heir


def _has_name(category: Category) -> bool:
    return category.known or category.named_by_user
