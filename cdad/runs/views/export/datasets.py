"""The exports that hold the original files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cdad.intake.listing import open_listing
from cdad.runs.store.folder import RunFolder
from cdad.runs.views.export import fiftyone, folders, imagefolder, label_studio
from cdad.runs.views.export.names import Names
from cdad.runs.views.export.originals import MissingOriginals, Originals
from cdad.runs.views.export.pictures import picture


@dataclass(frozen=True)
class Layout:
    # Both get the table and the categories' names. For `describe` it also has each `file_name`.
    folders: Callable[[pd.DataFrame, list[str]], list[str]]
    describe: Callable[[Path, pd.DataFrame, list[str]], None]


def _all_in(folder: str) -> Callable[[pd.DataFrame, list[str]], list[str]]:
    return lambda table, _: [folder] * len(table)


LAYOUTS = {
    "folders": Layout(folders.folders, folders.describe),
    # Flat, because `datasets` would take a category called "test" for a split.
    "imagefolder": Layout(_all_in(imagefolder.FOLDER), imagefolder.describe),
    "label-studio": Layout(_all_in("images"), label_studio.describe),
    "fiftyone": Layout(_all_in("data"), fiftyone.describe),
}


@dataclass(frozen=True)
class Part:
    """The rows of one run that go into a data set, and where their files are."""

    folder: RunFolder
    table: pd.DataFrame
    originals: Path


def write(
    root: Path,
    parts: list[Part],
    categories: list[str],
    layout: Layout,
    *,
    convert: bool,
    skip_missing: bool,
) -> list[str]:
    """Returns what the person should know about it."""
    names: dict[str, Names] = {}
    written: list[pd.DataFrame] = []
    left_out = uncommon = 0
    for part in parts:
        table, config = part.table, part.folder.config
        places, missing = {}, []
        homes = layout.folders(table, categories)
        for path, home, data in zip(table["path"], homes, _read(part), strict=True):
            if data is None:
                missing.append(path)
            elif skip_missing or not missing:
                image = picture(path, data, convert, config.limits.pixels)
                name = names.setdefault(home, Names()).file(image.stem, image.ending)
                (root / home).mkdir(parents=True, exist_ok=True)
                (root / home / name).write_bytes(image.data)
                places[path] = f"{home}/{name}"
                uncommon += not image.is_common
        is_last_hope = not written and part is parts[-1]
        if missing and (not skip_missing or (is_last_hope and not places)):
            raise MissingOriginals(str(part.originals), missing, len(missing) == len(table))
        left_out += len(missing)
        if places:
            table = table[table["path"].isin(places)]
            written.append(table.assign(file_name=table["path"].map(places)))
    layout.describe(root, pd.concat(written, ignore_index=True), categories)
    notes = {
        "image(s) are missing, and were left out.": left_out,
        "image(s) are HEIC, AVIF, GIF or DICOM, which ImageFolder and many other loaders "
        "pass over. Export again with converting turned on to have them read.": uncommon,
    }
    return [f"{count:,} {note}" for note, count in notes.items() if count]


def _read(part: Part) -> Iterator[bytes | None]:
    folder, paths = part.folder, part.table["path"]
    if not part.originals.exists():
        yield from [None] * len(paths)
        return
    digests = dict(zip(folder.paths, folder.images["target_digests"], strict=True))
    limits, encoding = folder.config.limits, folder.config.input.zip_encoding
    with open_listing(part.originals, limits, None, encoding) as listing:
        yield from map(Originals(listing, digests).read, paths)
