"""Which image each row of a table is about."""

import posixpath
from collections.abc import Sequence

from cdad.common.errors import CdadError
from cdad.intake.layouts.columns import Columns
from cdad.intake.layouts.finder import Finder, lies_in
from cdad.intake.layouts.folders import Content
from cdad.intake.layouts.splits import split_kind


class Ambiguous(CdadError):
    """A row fits several images."""


def images_of(
    columns: Columns, finder: Finder, content: Content, values: Sequence[str] | None = None
) -> list[list[str]]:
    """Each row's image. It has several only if they are copies of each other.

    `values` is the column that is wanted of the table. It may differ from an image's folder.
    """
    folder = posixpath.join(posixpath.dirname(columns.path), "")
    cells = columns.cells[columns.file]
    for loosely in (False, True):
        found = [finder.find(cell, folder, loosely) if cell else [] for cell in cells]
        if any(found):
            break
    if folder and finder.holds_images(folder):
        own = [[path for path in paths if path.startswith(folder)] for paths in found]
        found = own if any(own) else found
    if len(set(cells)) < len(cells) or any(len(paths) > 1 for paths in found):
        for name, places in columns.cells.items():
            if name != columns.file and places is not columns.splits:
                found = _within(found, columns, name, surely=places is not values)
    usual = split_kind(columns.path) or split_kind(columns.sheet)
    splits = [split_kind(cell) for cell in columns.splits or [""] * len(cells)]
    return [
        _narrowed(paths, split or usual or "train", f"{cell} in {columns.name}", content)
        for paths, split, cell in zip(found, splits, cells, strict=True)
    ]


def _within(
    found: list[list[str]], columns: Columns, heading: str, surely: bool
) -> list[list[str]]:
    """If the column names the images' folders, each row keeps the images that lie in its own."""
    rows = list(zip(found, columns.cells[heading], strict=True))
    inside = [[path for path in paths if lies_in(path, place, heading)] for paths, place in rows]
    # Counted in images, since the rows of a folder that is not here must not decide.
    fits = 2 * len(set().union(*inside)) > len(set().union(*found))
    if not (fits or (heading in columns.folders and any(inside))):
        return found
    return [
        own if own or (surely and place) else paths
        for own, (paths, place) in zip(inside, rows, strict=True)
    ]


def _narrowed(paths: list[str], split: str, row: str, content: Content) -> list[str]:
    if len(paths) > 1:
        paths = [path for path in paths if _split_of(path) == split] or paths
    if len(paths) > 1 and any(content(path) != content(paths[0]) for path in paths[1:]):
        raise Ambiguous(
            f"{row} could be {paths[0]} or {paths[1]}. "
            "Put the folder before each file name, or give only one of the folders."
        )
    return paths


def _split_of(path: str) -> str | None:
    return next(filter(None, map(split_kind, reversed(path.split("/")[:-1]))), None)
