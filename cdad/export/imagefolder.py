"""Hugging Face's imagefolder."""

from pathlib import Path

import pandas as pd

FOLDER = "train"
_COLUMNS = [
    *("category", "kind", "confidence", "origin", "path", "file_name", "flag", "checked"),
    *("batch", "checked_by"),
]


def describe(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    """In Parquet, since `datasets` guesses the types of text: 007, NA and 2024-01-15 are names."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    metadata = table[_COLUMNS].rename(columns={"category": "label"})
    metadata["file_name"] = metadata["file_name"].str.removeprefix(f"{FOLDER}/")
    with (root / FOLDER / "metadata.parquet").open("wb") as file:
        pq.write_table(pa.table(metadata.to_dict("list")), file)
