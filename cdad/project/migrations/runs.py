"""Turn a run of an earlier format into a project, whole or not at all."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from cdad.common import atomic
from cdad.common.locations import cache_folder
from cdad.project.batches import SOURCE_NAMES
from cdad.project.editor import Editor
from cdad.project.folder import (
    ASSIGNMENTS,
    BATCHES,
    CONTENTS,
    FORMAT,
    MANIFEST,
    MODELS,
    SKIPPED,
    WORDS,
    new_key,
)
from cdad.project.migrations.format_2 import FILES, OldRun
from cdad.project.model_files import save_views
from cdad.project.store import Project
from cdad.project.upkeep import sweep

_DRAFT, _LOCK = ".migrating", ".migrating.lock"


def migrated(path: Path, version: int) -> Path:
    """Where the project is: in its own folder, or in the cache if nothing can be written there."""
    if version == FORMAT:
        if (path / FILES[-1]).exists():
            _remove_old_files(path)
        return path
    try:
        _migrate_in_place(path)
    except OSError:
        return _readable_copy(path)
    return path


def _migrate_in_place(path: Path) -> None:
    """The old files are untouched until the new manifest has replaced theirs."""
    draft = path / _DRAFT
    with FileLock(path / _LOCK):
        if atomic.read_json(path / MANIFEST)["format"] < FORMAT:
            try:
                with FileLock(path / FILES[-1] / "lock"):  # Earlier releases edit under it.
                    _convert(OldRun(path), draft)
                    for name in [n for n in CONTENTS if n not in (ASSIGNMENTS, SKIPPED, MANIFEST)]:
                        atomic.remove(path / name)
                        if (draft / name).exists():
                            atomic.rename(draft / name, path / name)
                    atomic.write_bytes(path / MANIFEST, (draft / MANIFEST).read_bytes())
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        _remove_old_files(path)


def _remove_old_files(path: Path) -> None:
    with suppress(OSError):
        for name in (_DRAFT, *FILES):
            atomic.remove(path / name)


def _readable_copy(path: Path) -> Path:
    files = sorted([path / MANIFEST, *(path / FILES[-1]).glob("*.npz")])
    state = b"".join(os.fsencode(f"{file} {file.stat().st_mtime_ns}") for file in files)
    copy = cache_folder() / "migrated" / hashlib.sha256(state).hexdigest()[:32]
    copy.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            _convert(OldRun(path), copy.with_suffix(".draft"))
            atomic.rename(copy.with_suffix(".draft"), copy)
    return copy


def _convert(old: OldRun, draft: Path) -> None:
    atomic.remove(draft)
    draft.mkdir()
    described = {key: v for key, v in old.manifest.items() if key not in ("source", "target")}
    project, name = Project.create(draft, described), old.name()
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
    sweep(draft)
