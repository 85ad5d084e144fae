"""Score a run against the subfolders that its target came in."""

from typing import Any

import pandas as pd

from cdad.errors import CdadError
from cdad.intake.layout import folder_classes
from cdad.runs.folder import RunFolder
from cdad.runs.sorting import Sorting
from cdad.scoring import scores


def has_true_classes(folder: RunFolder) -> bool:
    return len(set(folder_classes(folder.paths)) - {None}) > 1


def evaluate(folder: RunFolder, sorting: Sorting) -> dict[str, Any]:
    table = pd.DataFrame({"truth": folder_classes(folder.paths), "label": sorting.labels}).dropna()
    if table.empty:
        raise CdadError("The target has no class subfolders, so there is nothing to score against.")
    # A renamed known class is still that class, and a new category never is, whatever its name.
    table["identity"] = [
        folder.classes[label] if 0 <= label < len(folder.classes) else f"/{label}"
        for label in table["label"]
    ]
    confusion = pd.crosstab(table["truth"], table["label"].map(sorting.names()))
    return scores(table["truth"], table["identity"], folder.classes) | {
        "images": len(table),
        "categories": int(table["label"].nunique()),
        "classes": int(table["truth"].nunique()),
        "confusion": {
            truth: {name: int(count) for name, count in row.items() if count}
            for truth, row in confusion.iterrows()
        },
    }
