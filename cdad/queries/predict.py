"""What a project makes of further images. It changes nothing, and judges each on its own."""

import io
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from cdad.common.errors import CdadError, plain_file_errors
from cdad.common.locations import absolute, cache_folder
from cdad.intake.containers.entries import Entry, Listing, is_archive, is_parquet
from cdad.intake.containers.listing import file_entry
from cdad.intake.inputs import open_input
from cdad.intake.pixels.formats import video_format_of
from cdad.intake.scan import Picture, Scanner, Side
from cdad.intake.tables import is_table
from cdad.intake.thumbnails import TRAITS
from cdad.model.classify import Predictions
from cdad.project.assignments import ASIDE, Assignments
from cdad.project.batches import content_of
from cdad.project.store import Project
from cdad.project.table import NO_FIT
from cdad.queries import seeing
from cdad.queries.levels import natural
from cdad.settings import Config, Limits

Given = str | os.PathLike[str] | Image.Image
_PART = 512


@dataclass(frozen=True)
class Verdicts:
    predictions: Predictions  # With the categories' ids.
    features: np.ndarray
    subjects: np.ndarray  # Where it looked, or zeros.


def predict(
    project: Project,
    assignments: Assignments,
    images: Given | Iterable[Given],
    device: str = "auto",
) -> pd.DataFrame:
    """In the order given. A folder's images are in the order of their paths."""
    config, paths, pictures, traits = project.settings_for_more({}), [], [], []
    each = (
        images if isinstance(images, Iterable) and not isinstance(images, str | bytes) else [images]
    )
    with plain_file_errors(), _scanning(project) as scanner, ExitStack() as stack:
        for number, given in enumerate(each, 1):
            listing, prefix = _listing(given, number, config, stack)
            side = _scanned(scanner, listing)
            own = sorted(side.pictures, key=lambda picture: natural(picture.path))
            paths += [prefix + picture.path for picture in own]
            pictures += own
            traits += list(side.traits(own))
        found = _judge(project, assignments, pictures, np.array(traits, TRAITS), device).predictions
    return table_of(paths, found, assignments)


def one_image(
    project: Project, assignments: Assignments, data: bytes, name: str, server: Config
) -> tuple[Verdicts, bytes]:
    """With its thumbnail."""
    if video_format_of(data):
        raise CdadError(f"{name} is a video. Give one image, or add the video as a batch.")
    with plain_file_errors(), _scanning(project) as scanner:
        side = _scanned(scanner, _holding(data, name, server.limits))
        found = _judge(project, assignments, side.pictures, side.traits(), server.device)
        return found, side.thumbnails.get(side.pictures[0].file_digest)


def table_of(paths: list[str], found: Predictions, assignments: Assignments) -> pd.DataFrame:
    names = assignments.names()
    return pd.DataFrame(
        {
            "path": paths,
            "category": [names[label] for label in found.labels.tolist()],
            "confidence": found.confidence.astype(float).round(4),
            "flag": np.where(found.rejected, NO_FIT, ""),
        }
    )


def _judge(
    project: Project,
    assignments: Assignments,
    pictures: list[Picture],
    traits: np.ndarray,
    device: str,
) -> Verdicts:
    model = seeing.model_of(project, device).taught(project, assignments)
    found, features, subjects = [], [], []
    for start in range(0, max(len(pictures), 1), _PART):
        embedded = model.embed(pictures[start : start + _PART], traits[start : start + _PART])
        found.append(model.predict(embedded))
        features.append(embedded.features)
        subjects.append(embedded.subjects)
    predictions = _with_earlier_answers(project, assignments, pictures, Predictions.joined(found))
    return Verdicts(predictions, np.concatenate(features), np.concatenate(subjects))


@contextmanager
def _scanning(project: Project) -> Iterator[Scanner]:
    cache_folder().mkdir(parents=True, exist_ok=True)  # The temporary folder may be in RAM.
    with tempfile.TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as scratch:
        yield Scanner(Path(scratch), lambda: None, project.scales() or ())


def _scanned(scanner: Scanner, listing: Listing) -> Side:
    side = scanner.scan(listing)
    if not side.pictures:
        why = [why if path == listing.name else f"{path}: {why}" for path, why in side.skipped]
        raise CdadError(f"{listing.name} gives no image ({why[0] if why else 'it is empty'}).")
    if unused := [skip for skip in side.skipped if not is_table(skip[0])]:
        logging.getLogger("cdad").warning(
            f"{len(unused):,} file(s) of {listing.name} are skipped, such as "
            f"{unused[0][0]}: {unused[0][1]}."
        )
    return side


def _holding(data: bytes, name: str, limits: Limits) -> Listing:
    listing = Listing(name, limits)
    listing.add(Entry(name, len(data), lambda: data))
    return listing


def as_file(image: Image.Image) -> bytes:
    """So that it is shown as any other."""
    ImageOps.exif_transpose(image).save(buffer := io.BytesIO(), "TIFF", compression="raw")
    return buffer.getvalue()


def _listing(given: object, number: int, config: Config, stack: ExitStack) -> tuple[Listing, str]:
    """With what goes in front of its paths."""
    if isinstance(given, Image.Image):
        name = os.fsdecode(getattr(given, "filename", "")) or f"image {number}"
        return _holding(as_file(given), name, config.limits), ""
    if not isinstance(given, str | os.PathLike):
        raise CdadError(f"Give files, folders or PIL images, not {type(given).__name__}.")
    place, typed = absolute(given), Path(given).as_posix()
    if place.is_file() and not (is_archive(place.name) or is_parquet(place.name)):
        listing = Listing(typed, config.limits, frames=config.input.frames)
        listing.add(file_entry(place, typed))
        return listing, ""
    return stack.enter_context(open_input(place, config, "target")), f"{typed}/"


def _with_earlier_answers(
    project: Project, assignments: Assignments, pictures: list[Picture], found: Predictions
) -> Predictions:
    """A file that the project has keeps its answer, as in a later batch."""
    content = content_of([picture.file_digest for picture in pictures])
    rows = np.flatnonzero(np.isin(project.target.content, content) & ~assignments.spare)
    row_of = dict(zip(project.target.content[rows].tolist(), rows.tolist(), strict=True))
    rows = np.array([row_of.get(each, -1) for each in content.tolist()], int)
    is_aside = (rows >= 0) & (assignments.labels[rows] == ASIDE)
    is_placed = (rows >= 0) & ~is_aside
    return replace(
        found,
        labels=np.where(is_placed, assignments.labels[rows], found.labels),
        confidence=np.where(is_placed, assignments.confidence[rows], found.confidence * ~is_aside),
        rejected=np.where(is_placed, assignments.rejected[rows], found.rejected | is_aside),
    )
