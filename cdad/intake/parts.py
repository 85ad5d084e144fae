"""Several folders and ZIPs, added one after another, read as one input."""

import itertools
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from cdad import atomic
from cdad.config import Limits
from cdad.errors import CdadError
from cdad.intake.classes import class_depth
from cdad.intake.listing import READ_ERRORS, Entry, Listing, open_listing


@dataclass(frozen=True)
class Part:
    location: Path
    name: str
    loose: bool = False  # Files and folders that were dropped together, with no folder around them.

    @property
    def folder(self) -> str:
        name = PurePosixPath(self.name.replace("\\", "/"))
        return (name.stem if name.suffix.lower() == ".zip" else name.name).lstrip(".") or "images"


class BadPart(CdadError):
    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


@contextmanager
def blaming(index: int) -> Iterator[None]:
    try:
        yield
    except CdadError as error:
        raise BadPart(str(error), index) from error


@contextmanager
def open_parts(
    parts: Sequence[Part], limits: Limits, labelled: bool
) -> Iterator[tuple[Listing, list[int]]]:
    """The joined listing, and the part that each of its entries came from."""
    joined = Listing(" + ".join(part.name for part in parts), limits)
    origins: list[int] = []
    taken: dict[str, Entry] = {}
    with ExitStack() as stack:
        for index, part in enumerate(parts):
            with blaming(index):
                listing = stack.enter_context(open_listing(part.location, limits, part.name))
                joined.skipped += listing.skipped
                for entry in _placed(part, listing.entries, labelled, alone=len(parts) == 1):
                    if path := _free_path(entry, taken):
                        taken[path] = entry
                        joined.add(replace(entry, path=path))
                        origins.append(index)
                joined.check_size(joined.size, "unpacked_megabytes")
                if listing.entries and index not in origins[-1:]:
                    raise CdadError(f"All of {part.name} is here already. Add other images.")
        yield joined, origins


def pack(parts: Sequence[Part], limits: Limits, labelled: bool, path: Path) -> None:
    """One ZIP of the parts. Files that are too large go in too, for the run to list them."""
    lenient = limits.model_copy(update={"file_megabytes": limits.total_megabytes})
    with (
        open_parts(parts, lenient, labelled) as (listing, _),
        atomic.writing(path) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for entry in listing.entries:
            archive.writestr(f"{path.stem}/{entry.path}", _bytes(entry))


def _placed(part: Part, entries: list[Entry], labelled: bool, alone: bool) -> list[Entry]:
    """A labelled part is one class or a folder of classes. Any other goes under its own name."""
    paths = [entry.path for entry in entries]
    depth = class_depth(paths)
    one_class = not any("/" in path for path in paths) or (
        not alone and 2 * sum("/" not in path for path in paths) > len(paths)
    )
    if not part.loose and (one_class if labelled else not alone):
        paths = [f"{part.folder}/{path}" for path in paths]
    elif labelled and not alone:
        paths = [path.split("/", depth)[-1] for path in paths]
    return [replace(entry, path=path) for entry, path in zip(entries, paths, strict=True)]


def _free_path(entry: Entry, taken: dict[str, Entry]) -> str | None:
    """None for a file that is there already."""
    path, name = entry.path, PurePosixPath(entry.path)
    copies = itertools.count(2)
    while path in taken:
        if taken[path].size == entry.size and _bytes(taken[path]) == _bytes(entry):
            return None
        path = str(name.with_name(f"{name.stem} ({next(copies)}){name.suffix}"))
    return path


def _bytes(entry: Entry) -> bytes:
    with suppress(*READ_ERRORS):
        return entry.read()
    return b""
