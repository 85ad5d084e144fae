"""A finished run's pictures again: the originals where they still are, and else its thumbnails."""

import io
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cdad.common.errors import CdadError
from cdad.encode.subjects import within
from cdad.intake.cuts import Cut, Cutter
from cdad.intake.pixels.decode import decode, show, square
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.pixels.levels import Scale
from cdad.intake.scan import Picture, in_threads, picture_of_cut, shown_digest
from cdad.project.batches import Batch, Items, subjects_of
from cdad.project.inherited import Inherited
from cdad.project.originals import digests_of_files, originals_of
from cdad.project.store import Project
from cdad.settings import Config


def recall(
    project: Project,
    batch: Batch,
    config: Config,
    stack: ExitStack,
    scratch: Path,
    advance: Callable[[], None],
) -> list[Picture]:
    """One for each row. `stack` keeps an archive open for as long as they are used."""
    items = project.items[batch.role]
    digests, read = digests_of_files(items, batch), originals_of(project, batch, stack)
    max_pixels, scales = config.limits.pixels, batch.details.scales
    rows = list(zip(items.files(batch), items.cuts(batch), strict=True))
    cuts: dict[str, list[Cut]] = {file: [] for file in digests}
    for file, cut in rows:
        cuts[file] += [cut] if cut else []

    def pictures_in(file: str) -> list[Picture]:
        with suppress(Unreadable):  # As under a lower limit on pixels than the run had.
            if data := read(file):
                if cuts[file]:
                    again = Cutter(file, data, digests[file], config.limits, scales).again(
                        cuts[file]
                    )
                    return [picture_of_cut(file, cut, shown, scratch) for cut, shown in again]
                digest = shown_digest(digests[file], show(data, max_pixels, scales=scales))
                return [Picture(digest, file, partial(_original, read, file, max_pixels, scales))]
        return []

    found: dict[tuple[str, Cut | None], Picture] = {}
    for file, pictures in zip(cuts, in_threads(pictures_in, list(cuts)), strict=True):
        found |= {(file, picture.cut): picture for picture in pictures}
        for _ in range(len(cuts[file]) or 1):
            advance()
    own = zip(rows, items.rows(batch).tolist(), items.column(batch, "digest"), strict=True)
    pictures = [found.get(key) or from_thumbnail(items, row, digest) for key, row, digest in own]
    looked = zip(pictures, subjects_of(project.path, batch), strict=True)
    return [within(picture, box) if box.any() else picture for picture, box in looked]


def from_thumbnail(items: Items | Inherited, row: int, digest: str) -> Picture:
    def pixels(side: int) -> np.ndarray:
        return square(Image.open(io.BytesIO(items.thumbnail(row))).convert("RGB"), side)

    # Under another key, since its tokens must not pass for the original's in the cache.
    return Picture(f"{digest}small", "", pixels)


def _original(
    read: Callable[[str], bytes | None], path: str, max_pixels: int, scales: list[Scale], side: int
) -> np.ndarray:
    if not (data := read(path)):
        raise CdadError(f"{path} changed or vanished during the training. Start it again.")
    return square(decode(data, max_pixels, side, scales), side)
