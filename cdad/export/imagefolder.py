"""Hugging Face's imagefolder."""

import re
from pathlib import Path

import pandas as pd

from cdad.project.table import cells_of, labels_in, metadata_in

FOLDER = "train"
_COLUMNS = [
    *("category", "kind", "confidence", "origin", "path", "file_name", "flag", "checked"),
    *("batch", "checked_by", "group"),
]


def describe(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    """In Parquet, since `datasets` guesses the types of text: 007, NA and 2024-01-15 are names."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # It takes any column that ends in _file_name for further images.
    names = {name: re.sub(r"_file_name(s?)$", r"_filename\1", name) for name in metadata_in(table)}
    metadata = table[[*_COLUMNS, *names]].rename(columns={"category": "label"} | names)
    metadata["label"] = labels_in(table, categories)[0]
    metadata["file_name"] = metadata["file_name"].str.removeprefix(f"{FOLDER}/")
    with (root / FOLDER / "metadata.parquet").open("wb") as file:
        pq.write_table(pa.table(cells_of(metadata)), file)
