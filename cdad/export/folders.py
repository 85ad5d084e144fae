"""One folder for each category."""

from pathlib import Path

import pandas as pd

from cdad.export.names import Names
from cdad.project.folder import ASSIGNMENTS
from cdad.project.table import labels_in, to_csv


def folders(table: pd.DataFrame, categories: list[str]) -> list[str]:
    labels, names = labels_in(table, categories)
    top = Names(ASSIGNMENTS)
    homes = {name: top.folder(name) for name in names}
    return [homes[label] for label in labels]


def describe(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    (root / ASSIGNMENTS).write_bytes(to_csv(table))
