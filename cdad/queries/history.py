"""Who did what to a project, and what each batch brought."""

import numpy as np
import pandas as pd

from cdad.project.sorting import ASIDE, Sorting
from cdad.project.store import Project


def history(project: Project) -> pd.DataFrame:
    """Oldest first. An undo is a row of its own, and the row that it takes back stays."""
    entries, names = project.log.entries("kind != 'start'")[::-1], project.reviewers()
    return pd.DataFrame(
        {
            "time": pd.to_datetime([round(1e3 * e.time) for e in entries], unit="ms", utc=True),
            "reviewer": pd.Series([names[entry.reviewer] for entry in entries], dtype=str),
            "action": pd.Series([entry.action for entry in entries], dtype=str),
            "images": np.array([entry.images for entry in entries], int),
        }
    )


def batch_counts(project: Project, sorting: Sorting) -> dict[str, list[int]]:
    """How many images each batch brought to each category. One that came twice counts once."""
    target, names, batches = project.target, sorting.names(), len(project.target.batches)
    rows = project.remembered(
        batch_counts, None, lambda: np.unique(target.content, return_index=True)[1]
    )
    cells = (sorting.labels[rows].astype(int) - ASIDE) * batches + target.batch_numbers(rows)
    counts = np.bincount(cells, minlength=(max(names) + 1 - ASIDE) * batches).reshape(-1, batches)
    return {name: own.tolist() for id_, name in names.items() if (own := counts[id_ - ASIDE]).any()}
