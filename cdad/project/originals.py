"""Find a run's original files again, by their content if their paths have changed."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cdad.common.errors import CdadError
from cdad.intake.containers.entries import Entry, Listing
from cdad.intake.containers.listing import open_listing
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.scan import digest_of, read_entry, reread
from cdad.project.batches import Batch, Items
from cdad.project.store import Project


class PlacesSearched(NamedTuple):
    batch: str | None  # Its name, if the project has several.
    places: str


class MissingOriginals(CdadError):
    def __init__(self, searched: PlacesSearched, paths: Sequence[str], every_one: bool) -> None:
        self.searched, self.paths, self.every_one = searched, list(paths), every_one
        moved = "If they have moved, give their new place with --images."
        listed = "".join(f"\n  {path}" for path in paths)
        skip = "" if every_one else f" To go on without them, use --skip-missing.{listed}"
        super().__init__(f"{self.cause(searched.places)} {moved}{skip}")

    def cause(self, places: str) -> str:
        whose = f" of the batch {self.searched.batch}" if self.searched.batch else ""
        if self.every_one:
            return f"None of the original images{whose} is at {places} any more."
        if len(self.paths) == 1:
            return f"1 original image{whose} is missing from {places}, or has changed."
        images = f"{len(self.paths):,} original images{whose}"
        return f"{images} are missing from {places}, or have changed."


class Originals:
    def __init__(self, listing: Listing, digests: Mapping[str, str]) -> None:
        """`digests` has those of all the run's images, by path."""
        self._digests = digests
        self._by_path = {entry.path: entry for entry in listing.entries}
        self._by_name: dict[str, list[Entry]] = {}
        for entry in listing.entries:
            self._by_name.setdefault(_name(entry.path), []).append(entry)
        self._by_digest: dict[str, Entry] = {}
        self._seen: set[str] = set()
        self._searching = threading.Lock()
        # Files that the run knows come last: they are hardly ever the one that was renamed.
        self._unseen = iter(sorted(listing.entries, key=lambda entry: entry.path in digests))

    def read_in_place(self, path: str) -> bytes | None:
        return reread(self._by_path[path], self._digests[path]) if path in self._by_path else None

    def read(self, path: str) -> bytes | None:
        digest = self._digests[path]
        if data := self.read_in_place(path):
            return data
        with self._searching:
            for entry in self._candidates(path, digest):
                if entry.path not in self._seen and entry.seems_an_image():
                    self._seen.add(entry.path)
                    with suppress(Unreadable):
                        self._by_digest[digest_of(read_entry(entry))] = entry
        return reread(self._by_digest[digest], digest) if digest in self._by_digest else None

    def _candidates(self, path: str, digest: str) -> Iterator[Entry]:
        for entries in (iter(self._by_name.get(_name(path), [])), self._unseen):
            while digest not in self._by_digest and (entry := next(entries, None)):
                yield entry


def originals_of(
    project: Project, batch: Batch, stack: ExitStack, places: Sequence[Path] | None = None
) -> Callable[[str], bytes | None]:
    """Reads a batch's file from any of `places`, which by default are all that are known.

    `stack` keeps the archives open.
    """
    digests, opening = digests_of_files(project.items[batch.role], batch), threading.Lock()

    @cache
    def opened(place: Path) -> Originals:
        listing = open_listing(place, project.config.limits, None, batch.details.zip_encoding)
        return Originals(stack.enter_context(listing), digests)

    @cache
    def known() -> list[Originals]:
        found = []
        for place in project.places_of_originals(batch):
            with suppress(CdadError, OSError):  # It is gone, or has been emptied.
                found.append(opened(place))
        return found

    def read(file: str) -> bytes | None:
        with opening:
            sources = known() if places is None else list(map(opened, places))
        # By its path in each place first, since a search by content reads a whole place.
        ways = [each.read_in_place for each in sources] + [each.read for each in sources]
        return next(filter(None, (way(file) for way in ways)), None)

    return read


@dataclass(frozen=True)
class Finder:
    """Looks for a batch's files where they were, and then at a further place."""

    project: Project
    further: Path | None
    found: set[str]  # The batches that have files there.

    def read(self, batch: Batch, files: Sequence[str]) -> Iterator[bytes | None]:
        further = [self.further] if self.further and self.further.exists() else []
        with ExitStack() as stack:
            known = originals_of(self.project, batch, stack)
            elsewhere = originals_of(self.project, batch, stack, further)
            for file in files:
                if not (data := known(file)) and (data := elsewhere(file)):
                    self.found.add(batch.name)
                yield data

    def place(self, batch: Batch) -> PlacesSearched:
        places = dict.fromkeys([self.further, *self.project.places_of_originals(batch)])
        is_plain = self.project.target.batches == [batch]
        name = None if is_plain else batch.name
        return PlacesSearched(name, " or ".join(str(place) for place in places if place))


def digests_of_files(items: Items, batch: Batch) -> dict[str, str]:
    digests = items.column(batch, "ifnull(json_extract(cut, '$.file_digest'), digest)")
    return dict(zip(items.files(batch), digests, strict=True))


def _name(path: str) -> str:
    return path.rpartition("/")[2]
