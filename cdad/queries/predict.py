"""What a project makes of further images. It changes nothing, and judges each on its own."""

import io
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from cdad.common.errors import CdadError, plain_file_errors
from cdad.common.locations import absolute, cache_folder
from cdad.intake.containers.entries import Entry, Listing, is_archive, is_parquet
from cdad.intake.containers.listing import file_entry
from cdad.intake.inputs import open_input
from cdad.intake.pixels.flaws import flaws
from cdad.intake.pixels.formats import video_format_of
from cdad.intake.pixels.traits import TRAITS
from cdad.intake.scan import Picture, Scanner, Side
from cdad.intake.tables.reader import is_table
from cdad.model.geometry import class_sample, evenly_spaced
from cdad.model.learned import Learned
from cdad.model.placement import Placement
from cdad.project.batches import content_of
from cdad.project.fitted import Fitted, examples, standing_labels
from cdad.project.learned import load_learned
from cdad.project.sorting import ASIDE, Sorting
from cdad.project.store import Project
from cdad.project.subjects import likenesses_of
from cdad.project.table import NO_FIT
from cdad.queries import seeing
from cdad.queries.levels import natural
from cdad.settings.config import Config, Limits

Given = str | os.PathLike[str] | Image.Image
_PART, _MOST_COMPARED = 512, 2000


@dataclass(frozen=True)
class Verdicts:
    placement: Placement  # With the categories' ids.
    features: np.ndarray
    subjects: np.ndarray  # Where it looked, or zeros.


def predict(
    project: Project, sorting: Sorting, images: Given | Iterable[Given], device: str = "auto"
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
        found = _judge(project, sorting, pictures, np.array(traits, TRAITS), device).placement
    return table_of(paths, found, sorting)


def one_image(
    project: Project, sorting: Sorting, data: bytes, name: str, server: Config
) -> tuple[Verdicts, bytes]:
    """With its thumbnail."""
    if video_format_of(data):
        raise CdadError(f"{name} is a video. Give one image, or add the video as a batch.")
    with plain_file_errors(), _scanning(project) as scanner:
        side = _scanned(scanner, _holding(data, name, server.limits))
        found = _judge(project, sorting, side.pictures, side.traits(), server.device)
        return found, side.thumbnails.get(side.pictures[0].file_digest)


def table_of(paths: list[str], found: Placement, sorting: Sorting) -> pd.DataFrame:
    names = sorting.names()
    return pd.DataFrame(
        {
            "path": paths,
            "category": [names[label] for label in found.labels.tolist()],
            "confidence": found.confidence.astype(float).round(4),
            "flag": np.where(found.unfit, NO_FIT, ""),
        }
    )


def _judge(
    project: Project, sorting: Sorting, pictures: list[Picture], traits: np.ndarray, device: str
) -> Verdicts:
    model = standing_model(project, sorting)
    features = np.empty((len(pictures), project.target.features[:0].shape[1]), np.float32)
    subjects, likenesses = np.zeros((len(pictures), 4)), likenesses_of(project, sorting)
    learned = project.remembered(Learned, None, partial(load_learned, project.model_folder))
    embed = partial(seeing.as_the_run_does, project, device=device)
    for part in (slice(start, start + _PART) for start in range(0, len(pictures), _PART)):
        features[part] = learned.pile(seen := embed(pictures[part]))
        if likenesses:
            from cdad.encode.subjects import Seeker  # It imports torch.

            seeker = Seeker(likenesses, learned, seeing.lead_runner(project, device), embed)
            subjects[part] = seeker.look_closer(pictures[part], seen, features[part])
    found, flawed = model.predict(features), _are_flawed(project, sorting, traits)
    found = replace(found, confidence=found.confidence * ~flawed, unfit=found.unfit | flawed)
    return Verdicts(_with_earlier_answers(project, sorting, pictures, found), features, subjects)


def standing_model(project: Project, sorting: Sorting) -> Fitted:
    if not len(sorting.classes) and standing_labels(sorting).max() < 0:
        raise CdadError("Every image of this run is set aside, so it has no categories.")
    return Fitted(project, sorting)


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


def _are_flawed(project: Project, sorting: Sorting, traits: np.ndarray) -> np.ndarray:
    """Each beside the project's images alone."""
    (rows, classes), usual = examples(sorting), project.target.traits
    usual = usual[evenly_spaced(len(usual), _MOST_COMPARED)]
    sample = class_sample(classes, _MOST_COMPARED)
    labelled = project.source.traits[rows[sample]], classes[sample]
    return np.array([flaws(np.append(usual, own), *labelled)[-1] > 0 for own in traits], bool)


def _with_earlier_answers(
    project: Project, sorting: Sorting, pictures: list[Picture], found: Placement
) -> Placement:
    """A file that the project has keeps its answer, as in a later batch."""
    content = content_of([picture.file_digest for picture in pictures])
    rows = np.flatnonzero(np.isin(project.target.content, content) & ~sorting.spare)
    row_of = dict(zip(project.target.content[rows].tolist(), rows.tolist(), strict=True))
    rows = np.array([row_of.get(each, -1) for each in content.tolist()], int)
    is_aside = (rows >= 0) & (sorting.labels[rows] == ASIDE)
    is_placed = (rows >= 0) & ~is_aside
    return replace(
        found,
        labels=np.where(is_placed, sorting.labels[rows], found.labels),
        confidence=np.where(is_placed, sorting.confidence[rows], found.confidence * ~is_aside),
        unfit=np.where(is_placed, sorting.unfit[rows], found.unfit | is_aside),
    )
