"""A project of format 3 had no identity, no checksums and no record of its files.

Its inherited examples were batches of the role `earlier`, and its log called rejected rows `unfit`.
"""

import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from cdad.common import atomic
from cdad.project import folder
from cdad.project.arrays import reading
from cdad.project.assignments import UNASSIGNED, Placed
from cdad.project.batches import DETAILS
from cdad.project.database import Database
from cdad.project.folder import BATCHES, DATABASE, FORMAT, MANIFEST, MODELS, WORDS
from cdad.project.inherited import InheritedPart
from cdad.project.log import packed, unpacked

_ONLY_OF_ITEMS = ("content.npy", "traits.npy")
_OF_A_BATCH = ("thumbnails", *_ONLY_OF_ITEMS, "subjects.npy")
_OF_WORDS, _WORDS = ("words.npy", "word shares.npy"), "words.json"
_OF_A_MODEL = ("model.safetensors", "learned.npz", "losses.json", "training.json")
_ARRAYS = ("before.npy", "after.npy", "features.npy", "untrained.npy", "map.npy")
_ALIGNED = "aligned.npy"
_LAST_ID = "SELECT seq FROM sqlite_sequence"
_EARLIER = "SELECT key FROM batches WHERE role = 'earlier'"
_EARLIER_BATCHES = "SELECT key, entry, details FROM batches WHERE role = 'earlier'"
_KEPT = {  # Of each table, which rows.
    **dict.fromkeys(("facts", "skipped", "columns", "log", "snapshot"), "1"),
    "batches": f"key NOT IN ({_EARLIER})",
    "items": f"batch NOT IN ({_EARLIER})",
}


def files_of(path: Path) -> list[str]:
    """All that the release wrote for what its database lists."""
    batches, models = _folders(path)
    derived = [
        *(f for batch in batches for f in (*batch.glob("twins-[0-9]*.npy"), batch / _ALIGNED)),
        *(
            file
            for model in models
            for kind in ("umap-before", "umap-after", "tsne-before", "tsne-after")
            for file in model.glob(f"derived/{kind}-[0-9]*.npy")
        ),
    ]
    words = [path / _WORDS] if _has_words(batches) else []
    files = path / DATABASE, *words, *_stored_files(path), *derived
    return [file.relative_to(path).as_posix() for file in files if file.is_file()]


def convert(path: Path, draft: Path, *, whole: bool) -> None:
    """The batches' and the models' files stay where they are, unless the draft is to be `whole`."""
    old, database = Database(path / DATABASE), Database(draft / DATABASE)
    project_id, batches = folder.identity(path) or "", _folders(path)[0]
    manifest = atomic.read_json(path / MANIFEST) | {"format": FORMAT, "id": project_id}
    atomic.write_json(draft / MANIFEST, manifest)
    if _has_words(batches) and (path / _WORDS).is_file():
        atomic.write_bytes(draft / WORDS, (path / _WORDS).read_bytes())
    database.create()
    needless = {(key, name) for key in old.column(_EARLIER) for name in _ONLY_OF_ITEMS}
    files = [file for file in _stored_files(path) if (file.parent.name, file.name) not in needless]
    for file in files if whole else ():
        (copy := draft / file.relative_to(path)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    rows = [folder.row_of(path, file) for file in files]
    with (
        old.transaction() as connection,
        database.transaction(writing=True) as new,
        reading(old.path),
    ):
        for table, where in _KEPT.items():
            found = connection.execute(f"SELECT * FROM {table} WHERE {where} ORDER BY rowid")
            marks = ", ".join("?" * len(found.description))
            copied = map(_renamed, found) if table in ("log", "snapshot") else found
            new.executemany(f"INSERT INTO {table} VALUES ({marks})", copied)
        for key, entry, details in connection.execute(_EARLIER_BATCHES):
            _inherited(connection, key, entry, details).insert(new, entry)
        # Who held which key was not kept, so every earlier edit is the owner's to undo.
        reviewers = connection.execute("SELECT id, name FROM reviewers")
        new.executemany("REPLACE INTO reviewers VALUES (?, ?, '')", reviewers)
        # The ids of removed items are never used again.
        new.executemany("UPDATE sqlite_sequence SET seq = ?", connection.execute(_LAST_ID))
        new.executemany("INSERT INTO files VALUES (?, ?, ?)", rows)
        folder.record(draft, [draft / MANIFEST, draft / WORDS])
    for batch in batches:  # It took as long as a run to make.
        with suppress(OSError):
            if (batch / _ALIGNED).exists():
                (kept := folder.derived_folder(project_id) / batch.name).mkdir(parents=True)
                atomic.write_bytes(kept / _ALIGNED, (batch / _ALIGNED).read_bytes())


def _renamed(row: tuple[Any, ...]) -> tuple[Any, ...]:
    """A row that ends in a change, with that under today's names."""
    arrays = {
        name.replace("unfit.", "rejected."): array
        for name, array in unpacked(row[-1]).items()
        if not name.startswith("earlier")
    }
    return *row[:-1], packed(arrays)


def _inherited(connection: sqlite3.Connection, key: str, entry: int, details: str) -> InheritedPart:
    """As the entry that brought them left them. Later ones only placed the unassigned."""
    columns = "id, digest, thumbnail_start, thumbnail_size"
    query = f"SELECT {columns} FROM items WHERE batch = ? ORDER BY id"
    items = connection.execute(query, (key,)).fetchall()
    (change,) = connection.execute("SELECT change FROM log WHERE id = ?", (entry,)).fetchone()
    arrays = unpacked(change)

    def values(name: str, blank: int) -> list[int]:
        if f"{name}.gaps" not in arrays:
            return [blank] * len(items)
        ids = arrays[f"{name}.gaps"].cumsum().tolist()
        said = dict(zip(ids, arrays[f"{name}.after"].tolist(), strict=True))
        return [said.get(id_, blank) for id_, *_ in items]

    return InheritedPart(
        labels=values("earlier", UNASSIGNED),
        placed=values("earlier_placed", Placed.BY_MODEL.value),
        digests=[digest for _, digest, *_ in items],
        thumbnails={digest: (start, size) for _, digest, start, size in items if size},
        scales=DETAILS.validate_json(details).scales,
        key=key,
    )


def _folders(path: Path) -> tuple[list[Path], list[Path]]:
    """The batches' and the models'."""
    database = Database(path / DATABASE)
    models = "SELECT value FROM facts WHERE name = 'model' UNION SELECT model_before FROM log"
    return (
        [path / BATCHES / Path(key).name for key in database.column("SELECT key FROM batches")],
        [path / MODELS / Path(key).name for key in database.column(models) if key],
    )


def _stored_files(path: Path) -> list[Path]:
    batches, models = _folders(path)
    files = [
        *(batch / name for batch in batches for name in (*_OF_A_BATCH, *_OF_WORDS)),
        *(model / name for model in models for name in _OF_A_MODEL),
        *(model / batch.name / name for model in models for batch in batches for name in _ARRAYS),
    ]
    return [file for file in files if file.is_file()]


def _has_words(batches: list[Path]) -> bool:
    return any((batch / _OF_WORDS[0]).exists() for batch in batches)
