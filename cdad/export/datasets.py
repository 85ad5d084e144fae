"""The exports that hold the original files."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cdad.common.errors import CdadError
from cdad.export import fiftyone, folders, imagefolder, label_studio
from cdad.export.names import Names
from cdad.export.originals import MissingOriginals, Originals
from cdad.export.pictures import Converter, is_common, stem_and_ending
from cdad.export.tags import holds_place_or_patient
from cdad.intake.containers.listing import open_listing
from cdad.intake.pixels.formats import Unreadable
from cdad.project.folder import RunFolder

_MISSING = "image(s) are missing, and were left out."
_UNCOMMON = (
    "image(s) are HEIC, AVIF, GIF or DICOM, which ImageFolder and many other loaders "
    "pass over. Export again with converting turned on to have them read."
)
_PRIVATE = (
    "image(s) hold a place or a patient's name in their tags, and were copied with them. "
    "Before you share them, export again with converting turned on, which leaves the tags out."
)
_CONVERTED = "image(s) were converted to JPEG or PNG, to leave their tags out."


@dataclass(frozen=True)
class Layout:
    # Both get the table and the categories' names. For `describe` it also has each `file_name`.
    folders: Callable[[pd.DataFrame, list[str]], list[str]]
    describe: Callable[[Path, pd.DataFrame, list[str]], None]
    is_for_publishing: bool = False


def _all_in(folder: str) -> Callable[[pd.DataFrame, list[str]], list[str]]:
    return lambda table, _: [folder] * len(table)


LAYOUTS = {
    "folders": Layout(folders.folders, folders.describe),
    # Flat, because `datasets` would take a category called "test" for a split.
    "imagefolder": Layout(
        _all_in(imagefolder.FOLDER), imagefolder.describe, is_for_publishing=True
    ),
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
    notes: Counter[str] = Counter()
    for part in parts:
        table, folder = part.table, part.folder
        converter = Converter(folder.config.limits.pixels, folder.scales("target"))
        places, missing = {}, []
        homes = layout.folders(table, categories)
        for path, home, data in zip(table["path"], homes, _read(part), strict=True):
            if data is None:
                missing.append(path)
            elif skip_missing or not missing:
                try:
                    file = _file(data, converter, layout, convert, notes)
                except Unreadable as reason:
                    raise CdadError(f"{path} cannot be converted: {reason}.") from reason
                name = names.setdefault(home, Names(within=home)).file(*stem_and_ending(path, file))
                (root / home).mkdir(parents=True, exist_ok=True)
                (root / home / name).write_bytes(file)
                places[path] = f"{home}/{name}"
        is_last_hope = not written and part is parts[-1]
        if missing and (not skip_missing or (is_last_hope and not places)):
            raise MissingOriginals(str(part.originals), missing, len(missing) == len(table))
        notes[_MISSING] += len(missing)
        if places:
            table = table[table["path"].isin(places)]
            written.append(table.assign(file_name=table["path"].map(places)))
    layout.describe(root, pd.concat(written, ignore_index=True), categories)
    return [f"{count:,} {note}" for note, count in notes.items() if count]


def _file(
    original: bytes, converter: Converter, layout: Layout, convert: bool, notes: Counter[str]
) -> bytes:
    if convert:
        return converter.plain(original)
    if layout.is_for_publishing:
        file, is_converted = converter.publishable(original)
        notes[_CONVERTED] += is_converted
    else:
        file = original
        notes[_PRIVATE] += holds_place_or_patient(file)
    notes[_UNCOMMON] += not is_common(file)
    return file


def _read(part: Part) -> Iterator[bytes | None]:
    folder, paths = part.folder, part.table["path"]
    if not part.originals.exists():
        yield from [None] * len(paths)
        return
    digests = dict(zip(folder.paths, folder.images["target_digests"], strict=True))
    limits, encoding = folder.config.limits, folder.config.input.zip_encoding
    with open_listing(part.originals, limits, None, encoding) as listing:
        yield from map(Originals(listing, digests).read, paths)
