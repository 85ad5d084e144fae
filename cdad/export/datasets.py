"""The exports that hold the original files."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from cdad.common.errors import CdadError
from cdad.export.classification import (
    IMAGEFOLDER_IMAGES,
    class_folders,
    describe_fiftyone,
    describe_folders,
    describe_imagefolder,
    describe_label_studio,
)
from cdad.export.destination import Names
from cdad.export.detection import COCO_IMAGES, YOLO_IMAGES, describe_coco, describe_yolo
from cdad.export.pictures import (
    Converter,
    file_of_cut,
    holds_place_or_patient,
    is_common,
    stem_and_ending,
)
from cdad.export.split import SPLIT
from cdad.intake.cuts import Cut, Cutter, item_path
from cdad.intake.pixels.formats import Unreadable
from cdad.project.batches import Batch
from cdad.project.originals import Finder, MissingOriginals
from cdad.project.store import Project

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
Wanted = dict[Cut | None, list[str]]  # The paths of the items that each part of a file is for.


@dataclass(frozen=True)
class DatasetFormat:
    """A format that holds the images. Both functions get the table and the categories' names.

    `folders` gives each row's folder. `describe` then writes the format's own files into the
    export's root, and its table has each image's `file_name` there.
    """

    folders: Callable[[pd.DataFrame, list[str]], list[str]]
    describe: Callable[[Path, pd.DataFrame, list[str]], None]
    # Where a split puts a row, from its `part` and the `folder` that it would otherwise be in.
    in_part: str = "{folder}"
    is_for_publishing: bool = False
    has_boxes: bool = False  # Then its files are the whole pictures, as any loader shows them.


def _all_in(folder: str) -> Callable[[pd.DataFrame, list[str]], list[str]]:
    return lambda table, _: [folder] * len(table)


DATASET_FORMATS = {
    "folders": DatasetFormat(class_folders, describe_folders, "{part}/{folder}"),
    # Flat, because `datasets` would take a category called "test" for a split.
    "imagefolder": DatasetFormat(
        _all_in(IMAGEFOLDER_IMAGES), describe_imagefolder, "{part}", is_for_publishing=True
    ),
    "label-studio": DatasetFormat(_all_in("images"), describe_label_studio),
    "fiftyone": DatasetFormat(_all_in("data"), describe_fiftyone),
    "coco": DatasetFormat(_all_in(COCO_IMAGES), describe_coco, "{part}/{folder}", has_boxes=True),
    "yolo": DatasetFormat(_all_in(YOLO_IMAGES), describe_yolo, "images/{part}", has_boxes=True),
}


def write(
    root: Path,
    finder: Finder,
    whole: pd.DataFrame,
    categories: list[str],
    layout: DatasetFormat,
    *,
    convert: bool,
    skip_missing: bool,
    is_split: bool,
) -> list[str]:
    """Returns what the person should know about it."""
    names: dict[str, Names] = {}
    written: list[pd.DataFrame] = []
    notes: Counter[str] = Counter()
    project = finder.project
    folders = pd.Series(layout.folders(whole, categories), whole.index)
    if is_split:
        placed = zip(whole[SPLIT], folders, strict=True)
        folders[:] = [layout.in_part.format(part=part, folder=folder) for part, folder in placed]
    for batch in project.batches:
        table, prefix = whole[whole["batch"] == batch.name], batch.details.prefix
        if table.empty:
            continue
        converter = Converter(project.config.limits.pixels, batch.details.scales)
        places, missing = dict[str, str](), []
        homes = dict(zip(table["path"], folders[table.index], strict=True))
        wanted = _by_file(project, batch, table, layout)
        for file, data in zip(wanted, finder.read(batch, list(wanted)), strict=True):
            if data is None:
                missing += [path for paths in wanted[file].values() for path in paths]
            elif skip_missing or not missing:
                cutter = Cutter(file, data, "", project.config.limits, batch.details.scales)
                whole_file = partial(_file, data, converter, layout, convert, notes)
                for paths, part, content in _pictures(cutter, wanted[file], whole_file, prefix):
                    home = homes[paths[0]]
                    stem, ending = stem_and_ending(file, content, part)
                    free = names.setdefault(home, Names(within=home))
                    # YOLO finds a picture's boxes by its stem.
                    name = (
                        free.file(stem, "") + ending
                        if layout.has_boxes
                        else free.file(stem, ending)
                    )
                    (root / home).mkdir(parents=True, exist_ok=True)
                    (root / home / name).write_bytes(content)
                    places |= dict.fromkeys(paths, f"{home}/{name}")
        notes[_MISSING] += len(missing)
        if missing and (not skip_missing or notes[_MISSING] == len(whole)):
            raise MissingOriginals(finder.place(batch), missing, len(missing) == len(table))
        if places:
            table = table[table["path"].isin(places)]
            written.append(table.assign(file_name=table["path"].map(places)))
    layout.describe(root, pd.concat(written, ignore_index=True), categories)
    return [f"{count:,} {note}" for note, count in notes.items() if count]


def _by_file(
    project: Project, batch: Batch, table: pd.DataFrame, layout: DatasetFormat
) -> dict[str, Wanted]:
    wanted: dict[str, Wanted] = defaultdict(lambda: defaultdict(list))
    rows = table.index - (len(project.target) if batch.role == "source" else 0)
    for path, cut in zip(table["path"], project.items[batch.role].cuts_of(rows), strict=True):
        file = cut.file if cut else path.removeprefix(batch.details.prefix)
        if cut and layout.has_boxes:
            cut = None if cut.frame is None else Cut(file, "", cut.size, cut.frame)
        wanted[file][cut].append(path)
    return wanted


def _pictures(
    cutter: Cutter, wanted: Wanted, whole_file: Callable[[], bytes], prefix: str
) -> Iterator[tuple[list[str], str, bytes]]:
    """Each file to write, with its items' paths, and what its name adds to the original's."""
    left = [cut for cut in wanted if cut]
    try:
        if None in wanted:
            yield wanted[None], "", whole_file()
        for cut, shown in cutter.again(tuple(left)):
            path = (
                wanted[cut][0].removeprefix(prefix)
                if cut.box
                else item_path(cutter.path, cut.frame)
            )
            left.remove(cut)
            yield wanted[cut], path.removeprefix(cutter.path), file_of_cut(cutter.data, shown)
        if left:
            raise Unreadable(f"it no longer gives its frame {left[0].frame}")
    except Unreadable as reason:
        raise CdadError(f"{prefix}{cutter.path} cannot be converted: {reason}.") from reason


def _file(
    original: bytes, converter: Converter, layout: DatasetFormat, convert: bool, notes: Counter[str]
) -> bytes:
    if convert or layout.has_boxes:
        return converter.plain(original)
    if layout.is_for_publishing:
        file, is_converted = converter.publishable(original)
        notes[_CONVERTED] += is_converted
    else:
        file = original
        notes[_PRIVATE] += holds_place_or_patient(file)
    notes[_UNCOMMON] += not is_common(file)
    return file
