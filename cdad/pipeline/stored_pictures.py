"""A finished run's pictures again: the originals where they still are, and else its thumbnails."""

import io
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

import numpy as np
from PIL import Image

from cdad.common.errors import CdadError
from cdad.export.originals import Originals
from cdad.intake.containers.listing import open_listing
from cdad.intake.pixels.decode import decode, show, square
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.pixels.scales import Scale
from cdad.intake.scan import Picture, in_threads, shown_digest
from cdad.project.batches import Batch
from cdad.project.items import Items
from cdad.project.store import Project
from cdad.settings.config import Config


def recall(
    project: Project, batch: Batch, config: Config, stack: ExitStack, advance: Callable[[], None]
) -> list[Picture]:
    """One for each row. `stack` keeps an archive open for as long as they are used."""
    items = project.items[batch.role]
    rows, files = items.rows(batch).tolist(), items.column(batch, "file")
    digests, originals = dict(zip(files, items.column(batch, "digest"), strict=True)), None
    with suppress(CdadError, OSError):
        if place := project.originals(batch):
            listing = open_listing(place, config.limits, None, batch.details.zip_encoding)
            originals = Originals(stack.enter_context(listing), digests)
    max_pixels, scales = config.limits.pixels, batch.details.scales

    def picture(item: tuple[int, str]) -> Picture:
        row, path = item
        with suppress(Unreadable):  # As under a lower limit on pixels than the run had.
            if originals and (data := originals.read(path)):
                digest = shown_digest(digests[path], show(data, max_pixels, scales=scales))
                return Picture(
                    digest, path, partial(_original, originals, path, max_pixels, scales)
                )
        return from_thumbnail(items, row, digests[path])

    pictures = []
    for found in in_threads(picture, list(zip(rows, files, strict=True))):
        pictures.append(found)
        advance()
    return pictures


def from_thumbnail(items: Items, row: int, digest: str) -> Picture:
    def pixels(side: int) -> np.ndarray:
        return square(Image.open(io.BytesIO(items.thumbnail(row))).convert("RGB"), side)

    # Under another key, since its tokens must not pass for the original's in the cache.
    return Picture(f"{digest}small", "", pixels)


def _original(
    originals: Originals, path: str, max_pixels: int, scales: list[Scale], side: int
) -> np.ndarray:
    if not (data := originals.read(path)):
        raise CdadError(f"{path} changed or vanished during the training. Start it again.")
    return square(decode(data, max_pixels, side, scales), side)
