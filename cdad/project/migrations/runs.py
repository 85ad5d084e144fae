"""Turn a run of an earlier format into a project, whole or not at all."""

import hashlib
import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from cdad.common import atomic
from cdad.common.locations import cache_folder
from cdad.project.batches import SOURCE_NAMES
from cdad.project.editor import Editor
from cdad.project.folder import (
    BATCHES,
    DATABASE,
    FORMAT,
    MANIFEST,
    MODELS,
    WORDS,
    identity,
    new_key,
)
from cdad.project.migrations import format_3
from cdad.project.migrations.format_2 import REVISIONS, OldRun
from cdad.project.model_files import save_views
from cdad.project.store import Project
from cdad.project.table_files import TABLES_LOCK
from cdad.project.upkeep import WORK_LOCK, commit, complete_commit, draft_in

_LOCK = ".migrating.lock"


def migrated(path: Path) -> Path:
    """Where the project is: in its own folder, or in the cache if nothing can be written there."""
    try:
        _migrate_in_place(path)
    except OSError:
        return _readable_copy(path)
    return path


def earlier_files(path: Path) -> list[str]:
    """Those that an earlier release wrote there, by its own records."""
    return format_3.files_of(path) if _format(path) == 3 else OldRun(path).files()


def _format(path: Path) -> int:
    return atomic.read_json(path / MANIFEST)["format"]


def _migrate_in_place(path: Path) -> None:
    """The old files are untouched until the new ones have taken their place."""
    with FileLock(path / _LOCK), ExitStack() as stack:
        complete_commit(path)
        if (version := _format(path)) == FORMAT:
            return
        earlier_files(path)  # It raises for a damaged run, before a lock adds to its folder.
        # The earlier releases work under these.
        for lock in (WORK_LOCK, TABLES_LOCK) if version == 3 else (f"{REVISIONS}/lock",):
            stack.enter_context(FileLock(path / lock))
        draft = stack.enter_context(draft_in(path))
        _convert(path, draft, whole=False)
        commit(draft, earlier_files(path))


def _readable_copy(path: Path) -> Path:
    files = sorted([path / MANIFEST, *path.glob(DATABASE), *(path / REVISIONS).glob("*.npz")])
    state = b"".join(os.fsencode(f"{file} {file.stat().st_mtime_ns}") for file in files)
    copy = cache_folder() / "migrated" / f"{FORMAT}-{hashlib.sha256(state).hexdigest()[:32]}"
    copy.mkdir(parents=True, exist_ok=True)
    with FileLock(copy / _LOCK):
        complete_commit(copy)
        if not (copy / MANIFEST).exists():
            with draft_in(copy) as draft:
                _convert(path, draft, whole=True)
                commit(draft, [])
    return copy


def _convert(path: Path, draft: Path, *, whole: bool) -> None:
    if _format(path) == 3:
        format_3.convert(path, draft, whole=whole)
        return
    old = OldRun(path)
    described = {key: v for key, v in old.manifest.items() if key not in ("source", "target")}
    project, name = Project.create(draft, described, identity(path)), old.name()
    added = [old.store_batch("target", name, draft, old.path)]
    if words := old.words():
        atomic.write_json(draft / WORDS, words["words"].tolist())
        old.store_words(draft / BATCHES / added[0].key, words)
    if old.images["source_paths"]:
        source = next(other for other in SOURCE_NAMES if other != name.casefold())
        added.append(old.store_batch("source", source, draft, old.path))
    others = {"source": np.array(old.images["source_labels"], int)}
    others["source_dismissed"] = np.zeros(len(others["source"]), np.int8)
    if old.has_earlier:
        earlier = old.earlier(old.path)
        others |= {"earlier": earlier["labels"], "earlier_placed": earlier["placed"]}
        added.append(old.store_earlier(np.arange(len(earlier["labels"])), draft))

    with project.database.transaction(writing=True):
        for number, revision in enumerate(old.revisions()):
            sorting, model = replace(revision.sorting, **others), None  # type: ignore[arg-type]
            if training := revision.training:
                old.store_model(training, draft / MODELS / (model := new_key()))
                for batch in added:
                    views = (
                        {"features": old.earlier(training)["features"]}
                        if batch.role == "earlier"
                        else old.views(training, batch.role)
                    )
                    rows = np.arange(len(batch.files))
                    save_views(draft / MODELS / model / batch.key, rows, **views)
            project = Editor(project, writes_tables=False).restore(
                revision.kind if number else "start",
                sorting,
                revision.time,
                added=() if number else added,
                model=model,
            )
