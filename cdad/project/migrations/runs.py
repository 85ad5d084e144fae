"""Turn runs of earlier formats into projects, whole or not at all, and join their chains."""

import filecmp
import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from cdad.common import atomic
from cdad.common.errors import FULL_DISK, CdadError
from cdad.common.locations import cache_folder
from cdad.model.geometry import carried, evenly_spaced, nearest
from cdad.model.graph import MOST_POOLED
from cdad.model.layout import placed_among
from cdad.project.arrays import AFTER, BEFORE, FEATURES, MAP, UNTRAINED, save_arrays
from cdad.project.assignments import BLANKS, Assignments, Category, Placed, new_names
from cdad.project.batches import SOURCE_NAMES, NewBatch
from cdad.project.editor import Added, Editor
from cdad.project.edits.corrections import finish, images, joined
from cdad.project.fitted import features_of
from cdad.project.folder import (
    BATCHES,
    DATABASE,
    FORMAT,
    MANIFEST,
    MODELS,
    WEIGHTS,
    WORDS,
    identity,
    new_key,
    record,
)
from cdad.project.inherited import InheritedPart
from cdad.project.migrations import format_3
from cdad.project.migrations.format_2 import REVISIONS, OldRun, Revision
from cdad.project.store import Project
from cdad.project.table import TABLES_LOCK, stored_words
from cdad.project.upkeep import WORK_LOCK, commit, complete_commit, draft_in, working

_LOCK = ".migrating.lock"
_LABELS = ("labels", "runner_up", "groups", "homes", "sampled")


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
    parts = []
    if old.is_derived:
        labels = old.inherited(old.path)["labels"]
        parts.append(old.store_inherited(np.arange(len(labels)), labels, draft))

    with project.database.transaction(writing=True):
        for number, revision in enumerate(old.revisions()):
            assignments, model = replace(revision.assignments, **others), None  # type: ignore[arg-type]
            if training := revision.training:
                old.store_model(training, folder := draft / MODELS / (model := new_key()))
                for batch in added:
                    rows = np.arange(len(batch.files))
                    save_arrays(folder / batch.key, rows, **old.rows_of(training, batch.role))
                for part in parts:
                    features = old.inherited(training)["features"]
                    save_arrays(folder / part.key, np.arange(len(features)), features=features)
            if number:
                project = _entered(project, revision, assignments, (), model)
            else:
                start = replace(revision, kind="start")
                project = _entered(project, start, assignments, [*added, *parts], model)


def _entered(
    project: Project, revision: Revision, assignments: Assignments, added: Added, model: str | None
) -> Project:
    """The project once the revision is in its log, with `assignments` as the outcome."""
    Editor(project, writes_tables=False).rearrange(
        revision.kind, lambda *_: assignments, added=added, model=model, at=revision.time
    )
    return Project(project.path) if added or model else project


class CannotJoin(Exception):
    """And no later try will."""


def join_batch(first: Callable[[], Project], path: Path, name: str, job: str, parent: str) -> None:
    """`first` opens the project, and `parent` is the job that sorted the batch.

    A disk that is full raises CdadError.
    """
    try:
        _join(first(), path, name, job, parent)
    except CdadError as error:
        if isinstance(cause := error.__cause__, OSError) and cause.errno in FULL_DISK:
            raise
        raise CannotJoin from error


def _join(project: Project, path: Path, name: str, job: str, parent: str) -> None:
    """With its edits and trainings, in one transaction."""
    old = OldRun(path)
    if old.images["source_digests"] != project.source.digests or not old.is_derived:
        raise CdadError("The run that sorted this batch has been replaced.")
    with working(project, wait=True), project.database.transaction(writing=True):
        base = project = Project(project.path)
        if any(batch.details.job == job for batch in base.batches):
            return
        name, before, revisions = (
            base.free_name(name, "target"),
            base.assignments(),
            old.revisions(),
        )
        batch = old.store_batch("target", name, base.path, base.path, prefix=f"{name}/", job=job)
        first = replace(next(revisions), kind="batch")
        ids = _Ids(
            before, first.assignments, json.loads(base.database.fact(f"ids {parent}") or "{}")
        )
        # What it inherited from a batch that has since been deleted stays as examples.
        known = np.array([*base.target.digests, *base.inherited.digests], "S")
        examples, parts = old.inherited(path), []
        if len(lost := np.flatnonzero(~np.isin(examples["digests"], known))):
            labels = ids.of(first.assignments.follow_merges(examples["labels"][lost]))
            parts.append(old.store_inherited(lost, labels, base.path))
        for revision in (first, *revisions):
            added: Added = ()
            own, model = revision.assignments, None
            assignments = _together(before, first.assignments, own, ids)
            if revision is first:
                action = f"Added the batch {name}, with {images(own.labels)}"
                assignments, added = replace(assignments, action=action), [batch, *parts]
            if revision.training:
                model = _store_arrays(base, old, revision.training, batch, parts, lost)
            project = _entered(project, revision, assignments, added, model)
        _store_words(base, project, old, batch)
        taken = {c.id: assignments.merged.get(ids(c.id), ids(c.id)) for c in own.categories}
        project.database.set_fact(f"ids {job}", json.dumps(taken))


class _Ids:
    """From a batch's category ids to the project's. Both went on counting from the same place."""

    def __init__(
        self, project: Assignments, first: Assignments, of_parent: Mapping[str, int]
    ) -> None:
        inherited = [c.id for c in first.categories if c.inherited or c.known]
        heirs = {id_: of_parent.get(str(id_), id_) for id_ in inherited}
        heirs = {id_: project.merged.get(heir, heir) for id_, heir in heirs.items()}
        present = {category.id for category in project.categories}
        self._heirs = {id_: heir for id_, heir in heirs.items() if heir in present}
        self._shift = project.with_category()[1].id

    def __call__(self, id_: int) -> int:
        return id_ if id_ < 0 else self._heirs.get(id_, id_ + self._shift)

    def of(self, labels: np.ndarray) -> np.ndarray:
        used, places = np.unique(labels, return_inverse=True)
        return np.array([self(label) for label in used.tolist()], int)[places]


def _together(
    project: Assignments, first: Assignments, batch: Assignments, ids: _Ids
) -> Assignments:
    """The names and merges that were made in the batch hold for the whole project."""
    categories, as_it_came = {c.id: c for c in project.categories}, first.names()
    for category in (*batch.categories, *batch.retired):
        if (id_ := ids(category.id)) not in categories:
            categories[id_] = replace(category, id=id_, known=False, inherited=False)
        elif category.name != as_it_came.get(category.id) or (
            category.named_by_user and not categories[id_].named
        ):
            categories[id_] = replace(categories[id_], name=category.name, named_by_user=True)
    start, arrays = len(project.labels), {}
    for name in BLANKS["target"]:
        own = getattr(batch, name)
        arrays[name] = np.r_[getattr(project, name), ids.of(own) if name in _LABELS else own]
    if check := batch.spot_check:
        arrays["sampled"][:start] = BLANKS["target"]["sampled"]
        check, arrays["strata"] = check._replace(rows=check.rows + start), arrays["sampled"].copy()
    changes: dict[str, Any] = {"spot_check": check or project.spot_check, **arrays}
    categories, namesakes = _named_apart(categories)
    assignments = replace(project, categories=tuple(categories.values()), **changes)
    merges = [(ids(gone), ids(kept)) for gone, kept in batch.merged.items() - first.merged.items()]
    for gone, kept in (*merges, *namesakes):
        kept = assignments.merged.get(kept, kept)
        if gone != kept and {gone, kept} <= categories.keys():
            assignments = joined(assignments, [gone], kept, Placed.WITH_GROUP)
            left = tuple(c for c in assignments.categories if c.known or c.id != gone)
            assignments = replace(assignments, categories=left)
    return replace(
        finish(assignments, batch.action), moved=tuple(start + row for row in batch.moved)
    )


def _named_apart(
    categories: dict[int, Category],
) -> tuple[dict[int, Category], list[tuple[int, int]]]:
    """Two that people gave one name are one, and a nameless one gets a free number."""
    free, found = new_names([c.name for c in categories.values()]), dict(categories)
    owners: dict[str, int] = {}
    namesakes = []
    for id_, category in sorted(categories.items(), key=lambda item: not item[1].known):
        if (owner := owners.setdefault(category.name, id_)) != id_:
            found[id_] = replace(category, name=next(free))
            if category.named:
                namesakes.append((id_, owner))
    return found, namesakes


def _store_arrays(
    project: Project,
    old: OldRun,
    training: Path,
    added: NewBatch,
    parts: list[InheritedPart],
    lost: np.ndarray,
) -> str | None:
    """The key of a further model, unless the batch was sorted by the project's own."""
    examples = old.inherited(training)
    digests = [*project.target.digests, *project.inherited.digests]
    place_of = {digest: row for row, digest in enumerate(examples["digests"].astype(str).tolist())}
    places = np.array([place_of.get(digest, -1) if digest else -1 for digest in digests])
    if not len(shared := np.flatnonzero(places >= 0)):
        raise CdadError("This batch knows none of the project's images.")
    ours, theirs = (
        features_of(project, np.arange(len(places))),
        examples["features"][places[shared]],
    )
    is_same = (
        training == old.path
        and filecmp.cmp(training / WEIGHTS, project.model_folder / WEIGHTS, shallow=False)
        and np.array_equal(ours[shared], theirs)
    )
    folder = project.model_folder if is_same else project.path / MODELS / new_key()
    if not is_same:
        ours = carried(ours[shared], theirs, ours)
        ours[shared], target = theirs, project.target
        old.store_model(training, folder)
        for batch in project.source.batches:
            arrays = old.rows_of(training, "source") | {MAP: project.source.places[:]}
            save_arrays(folder / batch.key, np.arange(batch.count), **arrays | {UNTRAINED: None})
        for batch in target.batches:
            kept: dict[str, Any] = {name: target.of_model(name) for name in (BEFORE, AFTER, MAP)}
            save_arrays(folder / batch.key, target.rows(batch), features=ours, **kept)
        project.inherited.save_features(folder, ours[len(target) :])
    arrays, pool = old.rows_of(training, "target"), evenly_spaced(len(project.target), MOST_POOLED)
    arrays[MAP] = placed_among(arrays[FEATURES], ours[pool], project.target.places[pool])
    arrays.pop(UNTRAINED, None)
    save_arrays(folder / added.key, np.arange(len(arrays[MAP])), **arrays)
    for part in parts:
        save_arrays(folder / part.key, lost, features=examples["features"])
    return None if is_same else folder.name


def _store_words(before: Project, after: Project, old: OldRun, batch: NewBatch) -> None:
    """Its own, if they are from the same list. Otherwise those of the closest earlier image."""
    if not (before.path / WORDS).exists():
        return
    (words, numbers, shares), own = stored_words(before), old.words()
    if not own or own["words"].tolist() != words:
        pool, features = evenly_spaced(len(before.target), MOST_POOLED), after.target.features
        closest = pool[nearest(features[len(before.target) :], features[pool], 1)[0][:, 0]]
        own = {"numbers": numbers[closest], "shares": shares[closest].astype(np.float16)}
    old.store_words(before.path / BATCHES / batch.key, own)
    record(before.path, [before.path / BATCHES / batch.key])
