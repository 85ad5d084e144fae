"""Read a run of format 1 or 2: arrays in archives, and a file for each revision and thumbnail.

A run that was begun in format 1 may hold parts of both.
"""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cdad.common import atomic, npy
from cdad.intake.containers.listing import without_archive_ending
from cdad.intake.thumbnails import Thumbnails
from cdad.model.embeddings import (
    DEVIATION,
    DIRECTIONS,
    EMBEDDING,
    MEAN,
    PRIMARY,
    PROFILE,
    block_name,
)
from cdad.model.space import Space
from cdad.project.arrays import (
    AFTER,
    BEFORE,
    FEATURES,
    MAP,
    UNTRAINED,
    reading,
    save_rows,
    save_space,
)
from cdad.project.assignments import ASIDE, Assignments, Category, Placed, SpotCheck, unedited
from cdad.project.batches import Details, Location, NewBatch, Role, usable_name
from cdad.project.folder import BATCHES, COURSE, LOSSES, MANIFEST, SKIPPED, WEIGHTS, new_key
from cdad.project.inherited import InheritedPart
from cdad.project.log import Kind
from cdad.project.table import NUMBERS, SHARES

Arrays = Mapping[str, np.ndarray]
REVISIONS = "revisions"
_OF_A_TRAINING = (
    *("embeddings.npz", "learned.npz", "maps.npz", "inherited.npz", WEIGHTS, LOSSES, COURSE),
    *(f"derived/{kind}-{when}.npz" for kind in ("umap", "tsne") for when in ("before", "after")),
)
_ARRAYS = ("confidence", "runner_up", "placed", "groups", "asked", "held")


def revision(arrays: Arrays) -> Arrays:
    """The category that a set-aside image had left was its runner-up."""
    labels, left = arrays["labels"], arrays["runner_up"]
    rows = np.flatnonzero(labels == ASIDE)
    return {
        **arrays,
        "homes": np.column_stack([rows, left[rows], np.full(len(rows), Placed.BY_MODEL)]),
        "groups": np.where(labels == ASIDE, left, labels),
    }


def merges(first: np.ndarray, labels: np.ndarray, classes: int) -> dict[int, int]:
    """There was no record of merges, but a known class that was emptied gives one away."""
    found = {}
    for label in np.setdiff1d(first[first < classes], labels).tolist():
        places, counts = np.unique(labels[first == label], return_counts=True)
        found[label] = int(places[counts.argmax()])
    return {gone: kept for gone, kept in found.items() if min(gone, kept) >= 0}


def learned(embeddings: Arrays) -> Arrays:
    """The space had one block, and was kept with the embeddings."""
    return {
        "block0_projection": embeddings["space_projection"],
        "block0_labelled_origin": embeddings["space_source_origin"],
        "block0_pile_origins": embeddings["space_target_origin"] + embeddings["space_style_shifts"],
        "block0_weight": np.array(1.0),
        "block0_lift": np.array(0.0),
        "styles": embeddings["space_styles"],
    }


def _with_hashes(arrays: Arrays) -> Arrays:
    """Inherited examples had features and labels alone."""
    count = len(arrays["labels"])
    return {**arrays, "placed": np.zeros(count, np.int8), "digests": np.zeros(count, "S1")}


@dataclass(frozen=True)
class Revision:
    time: float
    kind: Kind
    assignments: Assignments  # Without the source.
    training: Path | None  # The folder of the model that it put to use.


class OldRun:
    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path / MANIFEST) as file:
            self.manifest: dict[str, Any] = atomic.read_json(file)
        with reading(path / "images.json") as file:
            self.images: dict[str, list[Any]] = atomic.read_json(file)
        self.is_derived = (path / "inherited.npz").exists()

    def name(self) -> str:
        """Of its target. The page kept an upload under a name of its own."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            return usable_name(atomic.read_json(self.path.parent / "job.json")["target"]["name"])
        place = self.manifest.get("target", {}).get("absolute", "")
        return usable_name(without_archive_ending(Path(place).name))

    def files(self) -> list[str]:
        """All that the release wrote for the images and the revisions that it lists."""
        digests = [*self.images["source_digests"], *self.images["target_digests"]]
        if self.is_derived:
            digests += self.inherited(self.path)["digests"].astype(str).tolist()
        numbers = [file.stem for file in self._revision_files()]
        names = [
            *("images.json", "words.npz", f"{REVISIONS}/lock", "trainings/lock", *_OF_A_TRAINING),
            *(f"thumbnails/{Path(digest).name}.jpg" for digest in digests),
            *(f"{REVISIONS}/{number}.npz" for number in numbers),
            *(f"trainings/{number}/{name}" for number in numbers for name in _OF_A_TRAINING),
        ]
        others = {"learned.npz"} if self._is_format_1(self.path) else set()
        others |= set() if _has_course(self.path) else {COURSE}
        return [name for name in names if name not in others and (self.path / name).is_file()]

    def _revision_files(self) -> list[Path]:
        return sorted((self.path / REVISIONS).glob(f"{'[0-9]' * 6}.npz"))

    def revisions(self) -> Iterator[Revision]:
        first = None
        with reading(self.path / REVISIONS):
            oldest, *later = self._revision_files()
        for file in (oldest, *later):
            with reading(file):
                arrays = _load(file)
                header = json.loads(str(arrays["header"]))
                assignments = _assignments(header, arrays)
            first = first or assignments
            if self.manifest["format"] == 1:
                merged = merges(first.labels, assignments.labels, len(self.manifest["classes"]))
                assignments = replace(assignments, merged=merged | dict(assignments.merged))
            training = self.path if file == oldest else self.path / "trainings" / file.stem
            kind: Kind = "regroup" if header.get("regrouped") else "edit"
            if file == oldest or any((training / name).exists() for name in _OF_A_TRAINING):
                yield Revision(file.stat().st_mtime, "training", assignments, training)
            else:
                yield Revision(file.stat().st_mtime, kind, assignments, None)

    def store_batch(
        self, side: Role, name: str, project: Path, home: Path, **more: Any
    ) -> NewBatch:
        """Into the folder `project`, which is to be found at `home`."""
        place = self.manifest.get(side) and Location(**self.manifest[side]).seen_from(self.path)
        details = Details(
            location=Location.of(place, home) if place else None,
            zip_encoding=self.manifest["config"].get("input", {}).get("zip_encoding"),
            created=(self.path / MANIFEST).stat().st_mtime,
            **more,
        )
        with reading(self.path / SKIPPED) as path, path.open(encoding="utf-8-sig", newline="") as f:
            skipped = [(file, reason) for own, file, reason in csv.reader(f) if own == side]
        files, digests = self.images[f"{side}_paths"], self.images[f"{side}_digests"]
        thumbnails = self.thumbnails(digests, project)
        return NewBatch(side, name, files, digests, thumbnails, details, skipped).store(project)

    def store_inherited(self, rows: np.ndarray, labels: np.ndarray, project: Path) -> InheritedPart:
        """These rows of its inherited examples, with the `labels` that they are to have."""
        examples = self.inherited(self.path)
        digests = examples["digests"][rows].astype(str).tolist()
        thumbnails, placed = self.thumbnails(digests, project), examples["placed"][rows].tolist()
        part = InheritedPart(labels.tolist(), placed, digests, thumbnails.places)
        return part.store(project, thumbnails)

    def thumbnails(self, digests: Sequence[str], project: Path) -> Thumbnails:
        (project / BATCHES).mkdir(exist_ok=True)
        found = Thumbnails(project / BATCHES / new_key())
        for digest in dict.fromkeys(digests):
            with suppress(FileNotFoundError):
                file = self.path / "thumbnails" / f"{Path(digest).name}.jpg"
                found.put(digest, file.read_bytes())
        return found

    def words(self) -> dict[str, np.ndarray]:
        return self._arrays(self.path / "words.npz") if (self.path / "words.npz").exists() else {}

    def store_words(self, batch: Path, words: dict[str, np.ndarray]) -> None:
        for name, old in ((NUMBERS, "numbers"), (SHARES, "shares")):
            save_rows(batch / f"{name}.npy", words[old])

    def store_model(self, training: Path, folder: Path) -> None:
        names = (WEIGHTS, LOSSES, COURSE) if _has_course(training) else (WEIGHTS, LOSSES)
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            with reading(training / name) as file:
                atomic.write_bytes(folder / name, file.read_bytes())
        with reading(training / "learned.npz"):
            if self._is_format_1(training):
                arrays = learned(self._arrays(training / "embeddings.npz"))
            else:
                arrays = self._arrays(training / "learned.npz")
            count = sum(name.endswith("_weight") for name in arrays)
            kinds = EMBEDDING, MEAN, DEVIATION, DIRECTIONS, PROFILE  # They went by position.
            views = [block_name(PRIMARY, kind) for kind in kinds[:count]]
            save_space(folder, Space.from_arrays({**arrays, "views": np.array(views)}))

    def rows_of(self, training: Path, side: str) -> dict[str, np.ndarray]:
        names = BEFORE, AFTER, FEATURES, UNTRAINED
        with reading(training / "embeddings.npz") as path, npy.archive(path) as stored:
            found = {name: stored[key] for name in names if (key := f"{side}_{name}") in stored}
        if self._is_format_1(training) and self.manifest["classes"]:
            found[UNTRAINED] = found["before"]
        return found | {MAP: self._arrays(training / "maps.npz")[f"{side}_after"]}

    def inherited(self, training: Path) -> Arrays:
        arrays = self._arrays(training / "inherited.npz")
        return arrays if "digests" in arrays else _with_hashes(arrays)

    def _is_format_1(self, training: Path) -> bool:
        return self.manifest["format"] == 1 and training == self.path

    def _arrays(self, path: Path) -> dict[str, np.ndarray]:
        with reading(path):
            return _load(path)


def _has_course(training: Path) -> bool:
    """Not every run had one, so a file of that name may be the user's."""
    with suppress(OSError, ValueError, AttributeError):
        return bool(atomic.read_json(training / COURSE).keys() & {"course", "config"})
    return False


def _load(path: Path) -> dict[str, np.ndarray]:
    with npy.archive(path) as archive:
        return dict(archive)


def _assignments(header: dict[str, Any], stored: Arrays) -> Assignments:
    stored = stored if "groups" in stored else revision(stored)
    assignments = unedited(tuple(Category(**c) for c in header["categories"]), stored["labels"])
    rows, homes, placed = stored["homes"].reshape(-1, 3).astype(int).T
    assignments.homes[rows], assignments.placed_at_home[rows] = homes, placed
    arrays: dict[str, Any] = {name: stored[name] for name in _ARRAYS if name in stored}
    if "unfit" in stored:
        arrays["rejected"] = stored["unfit"]
    if "spot_rows" in stored:
        check = SpotCheck(stored["spot_rows"], stored["spot_sizes"], np.zeros(0, int))
        arrays |= {"spot_check": check} | dict.fromkeys(
            ("sampled", "strata"), stored["spot_labels"]
        )
    return replace(
        assignments,
        action=header["action"],
        retired=tuple(Category(**fields) for fields in header.get("retired", ())),
        merged=dict(header.get("merged", ())),
        moved=tuple(header.get("moved", ())),
        **arrays,
    )
