"""A project of format 3 had no identity, no checksums and no record of its files."""

import shutil
from contextlib import suppress
from pathlib import Path

from cdad.common import atomic
from cdad.project import folder
from cdad.project.database import Database
from cdad.project.folder import BATCHES, DATABASE, FORMAT, MANIFEST, MODELS, WORDS

_OF_A_BATCH = ("thumbnails", "content.npy", "traits.npy", "subjects.npy")
_OF_WORDS, _WORDS = ("words.npy", "word shares.npy"), "words.json"
_OF_A_MODEL = ("model.safetensors", "learned.npz", "losses.json", "training.json")
_ARRAYS = ("before.npy", "after.npy", "features.npy", "untrained.npy", "map.npy")
_ALIGNED = "aligned.npy"
_LAST_ID = "SELECT seq FROM sqlite_sequence"
_TABLES = ("facts", "batches", "items", "skipped", "columns", "log", "snapshot")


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
    files = _stored_files(path)
    for file in files if whole else ():
        (copy := draft / file.relative_to(path)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    rows = [folder.row_of(path, file) for file in files]
    with old.transaction() as connection, database.transaction(writing=True) as new:
        for table in _TABLES:
            found = connection.execute(f"SELECT * FROM {table} ORDER BY rowid")
            marks = ", ".join("?" * len(found.description))
            new.executemany(f"INSERT INTO {table} VALUES ({marks})", found)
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
