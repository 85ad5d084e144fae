"""The exports that hold the original files."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cdad.common.errors import CdadError
from cdad.export import fiftyone, folders, imagefolder, label_studio
from cdad.export.names import Names
from cdad.export.originals import Finder, MissingOriginals
from cdad.export.pictures import Converter, is_common, stem_and_ending
from cdad.export.tags import holds_place_or_patient
from cdad.intake.pixels.formats import Unreadable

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


def write(
    root: Path,
    finder: Finder,
    whole: pd.DataFrame,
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
    project = finder.project
    for batch in project.target.batches:
        table, prefix = whole[whole["batch"] == batch.name], batch.details.prefix
        converter = Converter(project.config.limits.pixels, batch.details.scales)
        places, missing = {}, []
        homes = layout.folders(table, categories)
        files = finder.read(batch, [path.removeprefix(prefix) for path in table["path"]])
        for path, home, data in zip(table["path"], homes, files, strict=True):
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
        notes[_MISSING] += len(missing)
        if missing and (not skip_missing or notes[_MISSING] == len(whole)):
            raise MissingOriginals(finder.place(batch), missing, len(missing) == len(table))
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
