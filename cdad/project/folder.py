"""The run folder's format: writing a new run, and reading its unchanging part."""

import csv
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.intake.pixels.scales import Scale
from cdad.project.trainings import REVISIONS, TRAININGS, current_training
from cdad.settings.config import Config, load_config

FORMAT = 3
MANIFEST = "run.json"
IMAGES = "images.json"
EMBEDDINGS = "embeddings.npz"
LEARNED = "learned.npz"
MAPS = "maps.npz"
WORDS = "words.npz"
INHERITED = "inherited.npz"
MODEL = "model.safetensors"
LOSSES = "losses.json"
COURSE = "training.json"
ASSIGNMENTS = "assignments.csv"
SKIPPED = "skipped.csv"
THUMBNAILS = "thumbnails"
DERIVED = "derived"
UNSETTLED = "unsettled"  # Among the revisions, while the CSV may be out of step with them.
# These belong to one training, and a run that was trained again has them once more.
_OF_A_TRAINING = (EMBEDDINGS, LEARNED, MAPS, INHERITED, MODEL, LOSSES, COURSE, DERIVED)
_SCALES = TypeAdapter(dict[str, list[Scale]])
_DRAFT = ".unfinished"
_DRAFT_LOCK = ".unfinished.lock"
_REPLACING = ".replacing"
# The manifest comes last, because its presence is what makes a folder a finished run.
_CONTENTS = (
    *_OF_A_TRAINING,
    *(IMAGES, WORDS, ASSIGNMENTS, SKIPPED, THUMBNAILS, TRAININGS, REVISIONS, MANIFEST),
)


@contextmanager
def new_run(out: Path, *, overwrite: bool, inputs: list[Path]) -> Iterator[Path]:
    """A draft folder to fill. `out` changes only once the block has ended without an error."""
    _check_destination(out, overwrite, inputs)
    created = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    lock, draft = FileLock(out / _DRAFT_LOCK), out / _DRAFT
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise CdadError(f"Another run is being written to {out}.") from error
    try:
        atomic.remove(draft)
        draft.mkdir()
        yield draft
        _commit(draft, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            (out / _DRAFT_LOCK).unlink(missing_ok=True)
            if created:
                out.rmdir()


def _check_destination(out: Path, overwrite: bool, inputs: list[Path]) -> None:
    if any(out.is_relative_to(place) for place in inputs):
        raise CdadError(f"{out} is inside an input folder. Choose a place outside it.")
    if not out.exists() or (out / _REPLACING).exists():
        return
    if not out.is_dir():
        raise CdadError(f"{out} is a file. Choose a folder for the run.")
    if (out / MANIFEST).exists() and (out / REVISIONS).is_dir():
        if not overwrite:
            raise CdadError(
                f"{out} already holds a run. Choose another folder, or use --overwrite."
            )
    elif {path.name for path in out.iterdir()} - {_DRAFT, _DRAFT_LOCK, ".DS_Store"}:
        raise CdadError(f"{out} holds other files. Choose a new or empty folder.")


def _commit(draft: Path, out: Path) -> None:
    contents = list(_CONTENTS)
    try:
        atomic.remove(out / ASSIGNMENTS)
    except PermissionError:  # Open in Excel. It is written when that has let go of it.
        contents.remove(ASSIGNMENTS)
        (draft / REVISIONS / UNSETTLED).touch()
    (out / _REPLACING).touch()
    for name in reversed(contents):
        atomic.remove(out / name)
    for name in contents:
        if (draft / name).exists():
            atomic.rename(draft / name, out / name)
    atomic.remove(out / _REPLACING)


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with atomic.writing(path) as file:
        np.savez(file, **arrays)


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise CdadError(f"The run's file {path} is missing or damaged.") from error


def stamp_of(run: Path) -> tuple[object, ...] | None:
    """Changes when the run is replaced, trained again, or has that undone."""
    with suppress(FileNotFoundError):
        training = current_training(run)
        files = (run / MANIFEST, *([] if training == run else [training / COURSE]))
        return tuple((info.st_mtime_ns, info.st_size) for info in map(Path.stat, files))
    return None


class RunFolder:
    """A finished run. Large parts are read when first used."""

    def __init__(self, path: Path, training: Path | None = None) -> None:
        """`training` is a draft to look at, in place of the current one."""
        self.path = path
        if not (path / MANIFEST).is_file():
            raise CdadError(f"{path} does not hold a finished run.")
        self.stamp = stamp_of(path)
        self.training = training or current_training(path)
        with reading(path / MANIFEST) as file:
            self.manifest: dict[str, Any] = atomic.read_json(file)
            version = int(self.manifest["format"])
        if version > FORMAT:
            raise CdadError(
                f"{path} has format version {version}, and this cdad reads up to {FORMAT}. "
                "Upgrade cdad to open it."
            )
        for written in (path, path / REVISIONS, self.file(DERIVED)):
            atomic.sweep(written)
        self.training_format = version if self.training == path else FORMAT
        self.is_batch = (path / INHERITED).exists()
        self.classes: list[str] = self.manifest["classes"]
        self._arrays: dict[tuple[str, str], np.ndarray] = {}

    def is_replaced(self) -> bool:
        """Whether the folder now holds another run or training than was read, or none."""
        return stamp_of(self.path) != self.stamp

    def file(self, name: str) -> Path:
        return (self.training if name.partition("/")[0] in _OF_A_TRAINING else self.path) / name

    @cached_property
    def training_facts(self) -> dict[str, Any]:
        """Empty for a later batch, and in format 1."""
        with reading(self.file(COURSE)) as file:
            return atomic.read_json(file) if file.exists() else {}

    @property
    def course(self) -> dict[str, Any]:
        return self.training_facts.get("course", {})

    @cached_property
    def config(self) -> Config:
        """Of the latest training."""
        return load_config(self.training_facts.get("config", self.manifest["config"]))

    @cached_property
    def images(self) -> dict[str, list[Any]]:
        with reading(self.path / IMAGES) as file:
            return atomic.read_json(file)

    @property
    def paths(self) -> list[str]:
        return self.images["target_paths"]

    @cached_property
    def source_labels(self) -> np.ndarray:
        return np.array(self.images["source_labels"], dtype=int)

    @cached_property
    def features(self) -> np.ndarray:
        """The target in the space where it was sorted, as unit rows."""
        return self.array(EMBEDDINGS, "target_features").astype(np.float32)

    @cached_property
    def source_features(self) -> np.ndarray:
        return self.array(EMBEDDINGS, "source_features").astype(np.float32)

    def array(self, file: str, name: str) -> np.ndarray:
        if (file, name) not in self._arrays:
            with reading(self.file(file)) as path, np.load(path) as archive:
                self._arrays[file, name] = archive[name]
        return self._arrays[file, name]

    def thumbnail(self, side: str, row: int) -> bytes:
        return self.thumbnail_of(self.images[f"{side}_digests"][row])

    def thumbnail_of(self, digest: str) -> bytes:
        with reading(self.path / THUMBNAILS / f"{Path(digest).name}.jpg") as file:
            return file.read_bytes()

    @property
    def scales_alike(self) -> bool:
        """In a run that records no scales, each deep image has its own, and so in its batches."""
        return self.manifest.get("scales") is not None

    def scales(self, side: str) -> list[Scale]:
        """Of the deep images of "source", of "target", or of "all" the batches up to this one."""
        with reading(self.path / MANIFEST):
            return (
                _SCALES.validate_python(self.manifest["scales"])[side] if self.scales_alike else []
            )

    def scales_of_batch(self, target: list[Scale]) -> Any:
        """For the manifest of a batch that this run sorts."""
        earlier = self.scales("all")
        return (
            describe_scales(self.scales("source"), target, *earlier) if self.scales_alike else None
        )

    def skipped(self) -> list[list[str]]:
        with (
            reading(self.path / SKIPPED) as path,
            path.open(encoding="utf-8-sig", newline="") as file,
        ):
            return list(csv.reader(file))[1:]

    def target_location(self) -> Path:
        return self._found(self.manifest["target"])

    def location(self, side: str) -> Path | None:
        """Format 1 did not record the source's."""
        return self._found(self.manifest[side]) if self.manifest.get(side) else None

    def _found(self, place: dict[str, str]) -> Path:
        """Where the originals were; a run that was moved together with them still finds them."""
        beside = Path(os.path.normpath(self.path / place["relative"]))
        return Path(place["absolute"]) if Path(place["absolute"]).exists() else beside


def describe_scales(source: list[Scale], target: list[Scale], *earlier: Scale) -> Any:
    every = list(dict.fromkeys([*earlier, *target, *source]))
    return _SCALES.dump_python({"source": source, "target": target, "all": every}, mode="json")


def describe_location(target: Path, out: Path) -> dict[str, str]:
    same_drive = target.anchor == out.anchor
    relative = Path(os.path.relpath(target, out)) if same_drive else target
    return {"absolute": str(target), "relative": relative.as_posix()}
