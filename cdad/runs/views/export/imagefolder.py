"""Hugging Face's imagefolder."""

import io
import zipfile
from pathlib import Path

import pandas as pd

from cdad.runs.views.export.destination import add_to_zip

FOLDER = "train"
_SHARD = "data/train-00000-of-00001.zip"
_COLUMNS = ["category", "kind", "confidence", "origin", "path", "file_name", "flag", "checked"]
_ROWS_AT_ONCE = 10_000  # `datasets` guesses the types anew for each so many.


def describe(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    """`datasets` makes 007 a number and NA a gap in any CSV, and allows no second table beside it.

    It does prefer a shard to a folder. So such names get one, with the table as Parquet.
    """
    metadata = table[_COLUMNS].rename(columns={"category": "label"}).reset_index(drop=True)
    metadata["file_name"] = metadata["file_name"].str.removeprefix(f"{FOLDER}/")
    text = metadata.to_csv(index=False, lineterminator="\r\n").encode()
    if not _survives(metadata, text):
        _write_shard(root, metadata)
    (root / FOLDER / "metadata.csv").write_bytes(text)


def _write_shard(root: Path, metadata: pd.DataFrame) -> None:
    # Numbered, because a name inside an archive is read as part of an address.
    files = [root / FOLDER / name for name in metadata["file_name"]]
    names = [f"{number}{file.suffix}" for number, file in enumerate(files)]
    (root / _SHARD).parent.mkdir()
    with zipfile.ZipFile(root / _SHARD, "w") as archive:
        archive.writestr("metadata.parquet", metadata.assign(file_name=names).to_parquet())
        for file, name in zip(files, names, strict=True):
            add_to_zip(archive, file, name)


def _survives(metadata: pd.DataFrame, text: bytes) -> bool:
    chunks = list(pd.read_csv(io.BytesIO(text), chunksize=_ROWS_AT_ONCE))
    return all(
        chunk.dtypes.equals(chunks[0].dtypes)
        and chunk[name].tolist() == metadata.loc[chunk.index, name].tolist()
        for chunk in chunks
        for name in ("label", "path")
    )
