"""The exports that hold the original files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cdad.intake.listing import open_listing
from cdad.runs.export import fiftyone, folders, imagefolder, label_studio
from cdad.runs.export.names import Names
from cdad.runs.export.originals import MissingOriginals, Originals
from cdad.runs.export.pictures import picture
from cdad.runs.folder import RunFolder
from cdad.runs.sorting import Sorting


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


def write(
    root: Path,
    folder: RunFolder,
    sorting: Sorting,
    table: pd.DataFrame,
    layout: Layout,
    originals: Path,
    *,
    convert: bool,
    skip_missing: bool,
) -> list[str]:
    """Returns what the person should know about it."""
    if not originals.exists():
        raise MissingOriginals(str(originals), table["path"].tolist(), every_one=True)
    config, categories = folder.config, [category.name for category in sorting.categories]
    digests = dict(zip(folder.paths, folder.images["target_digests"], strict=True))
    names: dict[str, Names] = {}
    places, missing, uncommon = {}, [], 0
    with open_listing(originals, config.limits, None, config.input.zip_encoding) as listing:
        found = Originals(listing, digests)
        for path, home in zip(table["path"], layout.folders(table, categories), strict=True):
            if (data := found.read(path)) is None:
                missing.append(path)
            elif skip_missing or not missing:
                image = picture(path, data, convert, config.limits.pixels)
                name = names.setdefault(home, Names()).file(image.stem, image.ending)
                (root / home).mkdir(parents=True, exist_ok=True)
                (root / home / name).write_bytes(image.data)
                places[path] = f"{home}/{name}"
                uncommon += not image.is_common
    if len(missing) == len(table) or (missing and not skip_missing):
        raise MissingOriginals(str(originals), missing, len(missing) == len(table))
    table = table[table["path"].isin(places)]
    layout.describe(root, table.assign(file_name=table["path"].map(places)), categories)
    notes = {
        "image(s) are missing, and were left out.": len(missing),
        "image(s) are HEIC, AVIF, GIF or DICOM, which ImageFolder and many other loaders "
        "pass over. Export again with converting turned on to have them read.": uncommon,
    }
    return [f"{count:,} {note}" for note, count in notes.items() if count]
