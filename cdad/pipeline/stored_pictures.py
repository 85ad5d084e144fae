"""A finished run's pictures again: the originals where they still are, and else its thumbnails."""

import io
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cdad.common.errors import CdadError
from cdad.export.originals import Originals
from cdad.intake.inputs import open_input
from cdad.intake.pixels.decode import decode, show, square
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.pixels.scales import Scale
from cdad.intake.scan import Picture, in_threads, shown_digest
from cdad.project.folder import RunFolder
from cdad.settings.config import Config


def recall(
    folder: RunFolder,
    side: str,
    location: Path | None,
    config: Config,
    stack: ExitStack,
    advance: Callable[[], None],
) -> list[Picture]:
    """One for each row. `stack` keeps an archive open for as long as they are used."""
    digests = dict(
        zip(folder.images[f"{side}_paths"], folder.images[f"{side}_digests"], strict=True)
    )
    originals, pictures = None, []
    with suppress(CdadError, OSError):
        if location:
            originals = Originals(stack.enter_context(open_input(location, config)), digests)
    max_pixels, scales = config.limits.pixels, folder.scales(side)

    def picture(path: str) -> Picture:
        with suppress(Unreadable):  # As under a lower limit on pixels than the run had.
            if originals and (data := originals.read(path)):
                digest = shown_digest(digests[path], show(data, max_pixels, scales=scales))
                return Picture(
                    digest, path, partial(_original, originals, path, max_pixels, scales)
                )
        return from_thumbnail(folder, digests[path])

    for found in in_threads(picture, list(digests)):
        pictures.append(found)
        advance()
    return pictures


def from_thumbnail(folder: RunFolder, digest: str) -> Picture:
    def pixels(side: int) -> np.ndarray:
        return square(Image.open(io.BytesIO(folder.thumbnail_of(digest))).convert("RGB"), side)

    # Under another key, since its tokens must not pass for the original's in the cache.
    return Picture(f"{digest}small", "", pixels)


def _original(
    originals: Originals, path: str, max_pixels: int, scales: list[Scale], side: int
) -> np.ndarray:
    if not (data := originals.read(path)):
        raise CdadError(f"{path} changed or vanished during the training. Start it again.")
    return square(decode(data, max_pixels, side, scales), side)
