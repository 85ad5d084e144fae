"""Rank a project's images by words, or by a picture.

Words need SigLIP's embedding of each image. A run that SigLIP led has it. Any other gets it from
its thumbnails when it is first searched, and keeps it. torch is imported only where it is used.
"""

import logging
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cdad.common import atomic, npy
from cdad.common.errors import CdadError, plain_file_errors
from cdad.common.locations import absolute
from cdad.encode.cache import make_room
from cdad.intake.containers.entries import MEGABYTE
from cdad.intake.pixels.decode import decode, square
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.scan import Picture, digest_of
from cdad.model.geometry import evenly_spaced
from cdad.project.arrays import BEFORE, Rows
from cdad.project.batches import Batch, Items
from cdad.project.edits.naming import Reader
from cdad.project.store import Project
from cdad.queries import seeing
from cdad.queries.likeness import products
from cdad.queries.predict import as_file
from cdad.settings import CANDIDATES, Limits

READER = next(iter(CANDIDATES))
_ALIGNED = "aligned.npy"
_LONGEST_TEXT = 500
_PART, _MOST_COMPARED = 32, 2000


def by_words(project: Project, text: str, device: str = "auto") -> np.ndarray:
    """Each row's score."""
    from cdad.encode.backbones.text import query_vector

    if not 0 < len(text := " ".join(text.split())) <= _LONGEST_TEXT:
        raise CdadError(f"Search for some words, of at most {_LONGEST_TEXT} characters.")
    backbone, embeddings = _read(project, device)
    return products(embeddings, query_vector(backbone, text))


def reader_for(project: Project, names: Sequence[str], device: str = "auto") -> Reader:
    """For an edit by words. `names` are encoded now, so that the edit holds nobody up."""
    from cdad.encode.backbones.text import sentence_vectors
    from cdad.pipeline.words import in_words, reader

    backbone, embeddings = _read(project, device)
    known = project.remembered(sentence_vectors, project.config.prompt, dict[str, np.ndarray])

    def vectors(wanted: list[str]) -> np.ndarray:
        if fresh := [name for name in wanted if name not in known]:
            found = sentence_vectors(backbone, list(map(in_words, fresh)), project.config.prompt)
            known.update({n: v * bool(in_words(n)) for n, v in zip(fresh, found, strict=True)})
        return np.stack([known[name] for name in wanted])

    read = reader(vectors, embeddings)
    read(names, np.arange(1))
    return read


def _read(project: Project, device: str) -> tuple[str, Rows | np.ndarray]:
    """A backbone that reads words, and its embeddings of the target."""
    if _has_words(project):
        return project.manifest["backbone"], project.target.of_model(BEFORE)
    if unread := read_for_words(project, device, seconds=0):
        logging.getLogger("cdad").warning(f"Reading {unread:,} images for words. It is done once.")
        read_for_words(project, device)
    parts = [_aligned(project, batch) for batch in project.target.batches]
    return READER, parts[0] if len(parts) == 1 else np.concatenate(parts)


def by_picture(project: Project, image: Image.Image, device: str = "auto") -> np.ndarray:
    """It is taken to be in the labelled images' style or the pile's, whichever it is nearer to."""
    digest = digest_of(image.tobytes() + repr(image.size).encode())
    model = seeing.model_of(project, device)
    seen = model.encoder.embed([Picture(digest, "", partial(square, image))])

    def nearness(items: Items) -> float:
        rows = items.of_model(BEFORE)[evenly_spaced(len(items), _MOST_COMPARED)]
        return float((rows @ seen.before[0]).max()) if len(items) else -1

    is_source = nearness(project.source) > nearness(project.target)
    feature = model.space.features(seen, "source" if is_source else "target")[0]
    return products(project.target.features, feature)


def picture_of(project: Project, query: Path | Image.Image) -> Image.Image:
    limits = project.config.limits
    if isinstance(query, Image.Image):
        return picture_in(as_file(query), "That image", limits, project)
    if not isinstance(query, os.PathLike):
        raise CdadError(f"Search by text, a Path or a PIL image, not by {type(query).__name__}.")
    with plain_file_errors(), absolute(query).open("rb") as file:
        most = int(limits.file_megabytes * MEGABYTE)
        return picture_in(file.read(most + 1), str(query), limits, project)


def picture_in(data: bytes, name: str, limits: Limits, project: Project) -> Image.Image:
    scales = project.target.batches[0].details.scales
    try:
        if len(data) > limits.file_megabytes * MEGABYTE:
            raise Unreadable(f"larger than {limits.file_megabytes:,g} MB (limits.file_megabytes)")
        return decode(data, limits.pixels, scales=scales)
    except Unreadable as reason:
        raise CdadError(f"{name} cannot be searched by: {reason}.") from reason


def read_for_words(project: Project, device: str = "auto", seconds: float = np.inf) -> int:
    """Embed images that SigLIP has not seen, for about so long. Returns how many are left."""
    if _has_words(project):
        return 0
    target, deadline, left = project.target, time.monotonic() + seconds, 0
    for batch in target.batches:
        embeddings = _aligned(project, batch)
        waiting = np.flatnonzero(~embeddings[:, :8].any(axis=1))
        while len(waiting) and time.monotonic() < deadline:
            part, waiting = np.split(waiting, [_PART])
            jpegs = target.thumbnails(target.rows(batch)[part])
            pictures = list(map(seeing.picture_in_thumbnail, jpegs))
            embeddings[part] = seeing.untrained_encoder(READER, device).embed(pictures).before
        left += len(waiting)
    return left


def warm_up(project: Project) -> None:
    """Load the text tower, if that takes no download."""
    from cdad.encode.backbones.text import query_vector

    if _has_words(project):
        query_vector(project.manifest["backbone"], "anything")


def _has_words(project: Project) -> bool:
    from cdad.encode.backbones.backbone import reads_words

    return project.remembered(reads_words, None, partial(reads_words, project.manifest["backbone"]))


def _aligned(project: Project, batch: Batch) -> np.ndarray:
    """A row of zeros is still to be read. Where nothing can be written, it is kept in memory."""
    from cdad.encode.backbones.text import width_of

    def opened() -> np.ndarray:
        file, shape = project.derived(batch.key) / _ALIGNED, (batch.count, width_of(READER))
        for mode in ("r+", "c"):
            with suppress(OSError, ValueError):
                if not file.exists():
                    make_room(2 * math.prod(shape), project.config.limits.cache_gigabytes)
                    _allocate(file, shape)
                with suppress(OSError):
                    os.utime(file)  # The cache evicts what was used longest ago.
                return npy.load(file, mode)
        return np.zeros(shape, np.float16)

    return project.remembered((_ALIGNED, batch.key), None, opened)


def _allocate(file: Path, shape: tuple[int, int]) -> None:
    """Really written, since a full disk would kill a process that fills a hole in a mapped file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with atomic.writing(file) as stream:
        np.save(stream, np.broadcast_to(np.float16(0), shape))
