"""The exports that hold the original files: class folders, imagefolder and Label Studio."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import pandas as pd

from cdad.errors import CdadError
from cdad.intake.listing import open_listing
from cdad.intake.scan import reread
from cdad.runs.export.names import Names
from cdad.runs.folder import RunFolder
from cdad.runs.sorting import ASIDE, Sorting
from cdad.runs.table import assignments, to_csv

File = tuple[str, bytes]
# From the table's rows and the category names: where each image goes, and the other files.
Layout = Callable[[pd.DataFrame, list[str]], tuple[list[str], list[File]]]


def _class_folders(table: pd.DataFrame, categories: list[str]) -> tuple[list[str], list[File]]:
    top = Names()
    folders = {name: top.folder(name) for name in categories}
    inside: dict[str, Names] = defaultdict(Names)
    rows = zip(table["category"], table["path"], strict=True)
    return [f"{folders[name]}/{inside[name].file(path)}" for name, path in rows], []


def _imagefolder(table: pd.DataFrame, categories: list[str]) -> tuple[list[str], list[File]]:
    # Flat, because `datasets` would take a category called "test" for a split.
    names = list(map(Names().file, table["path"]))
    metadata = table[["category", "kind", "confidence", "origin", "path"]]
    metadata = metadata.rename(columns={"category": "label"}).assign(file_name=names)
    index = ("train/metadata.csv", to_csv(metadata, byte_order_mark=False))
    return [f"train/{name}" for name in names], [index]


def _label_studio(table: pd.DataFrame, categories: list[str]) -> tuple[list[str], list[File]]:
    places = [f"images/{name}" for name in map(Names().file, table["path"])]
    choice = {"from_name": "category", "to_name": "image", "type": "choices"}
    tasks = [
        {
            "data": {"image": f"/data/local-files/?d={quote(place)}", "path": row.path},
            "predictions": [
                {
                    "model_version": "cdad",
                    "score": row.confidence,
                    "result": [choice | {"value": {"choices": [row.category]}}],
                }
            ],
        }
        for place, row in zip(places, table.itertuples(), strict=True)
    ]
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image")
    choices = ElementTree.SubElement(view, "Choices", name="category", toName="image")
    for name in categories:
        ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    return places, [
        ("tasks.json", json.dumps(tasks, indent=1).encode()),
        ("labeling_config.xml", ElementTree.tostring(view, encoding="utf-8")),
    ]


LAYOUTS: dict[str, Layout] = {
    "folders": _class_folders,
    "imagefolder": _imagefolder,
    "label-studio": _label_studio,
}


def files(folder: RunFolder, sorting: Sorting, format: str, originals: Path) -> Iterator[File]:
    table = assignments(folder, sorting).query(f"cluster != {ASIDE}")
    if table.empty:
        raise CdadError("Every image is set aside, so there is nothing to export.")
    advice = "This export needs the original images: put them back, or use `cdad export --images`."
    if not originals.exists():
        raise CdadError(f"The target is no longer at {originals}. {advice}")
    places, extras = LAYOUTS[format](table, [category.name for category in sorting.categories])
    digests = dict(zip(folder.paths, folder.images["target_digests"], strict=True))
    with open_listing(originals, folder.config.limits) as listing:
        entries = {entry.path: entry for entry in listing.entries}
        for path, place in zip(table["path"], places, strict=True):
            data = reread(entries[path], digests[path]) if path in entries else None
            if data is None:
                raise CdadError(f"{path} is missing from {originals}, or has changed. {advice}")
            yield place, data
    yield from extras


def write_folder(contents: Iterable[File], root: Path) -> None:
    for place, data in contents:
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        (root / place).write_bytes(data)


def write_zip(contents: Iterable[File], path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for place, data in contents:
            archive.writestr(place, data)
