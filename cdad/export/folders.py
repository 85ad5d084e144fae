"""One folder for each category."""

from pathlib import Path

import pandas as pd

from cdad.export.names import Names
from cdad.project.folder import ASSIGNMENTS
from cdad.project.table import NO_FIT, to_csv


def folders(table: pd.DataFrame, categories: list[str]) -> list[str]:
    """A loader reads no flags, so an image that fits no category is in none of their folders."""
    top = Names(ASSIGNMENTS)
    homes = {name: top.folder(name) for name in categories}
    apart = top.folder(NO_FIT)
    rows = zip(table["category"], table["flag"], strict=True)
    return [apart if flag == NO_FIT else homes[name] for name, flag in rows]


def describe(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    (root / ASSIGNMENTS).write_bytes(to_csv(table))
