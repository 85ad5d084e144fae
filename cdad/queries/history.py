"""Who did what to a project."""

import numpy as np
import pandas as pd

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
