"""Find a run's original files again, by their content if their paths have changed."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cdad.common.errors import CdadError
from cdad.intake.containers.entries import Entry, Listing
from cdad.intake.containers.listing import open_listing
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.scan import digest_of, read_entry, reread
from cdad.project.batches import Batch
from cdad.project.items import Items
from cdad.project.store import Project


class MissingOriginals(CdadError):
    def __init__(self, place: str, paths: Sequence[str], every_one: bool) -> None:
        self.place, self.paths, self.every_one = place, list(paths), every_one
        moved = "If they have moved, give their new place with --images."
        if every_one:
            message = f"None of the original images is at {place} any more. {moved}"
        else:
            listed = "".join(f"\n  {path}" for path in paths)
            message = (
                f"{len(paths):,} original image(s) are missing from {place}, or have changed. "
                f"{moved} To go on without them, use --skip-missing.{listed}"
            )
        super().__init__(message)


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

    def read(self, path: str) -> bytes | None:
        digest = self._digests[path]
        if path in self._by_path and (data := reread(self._by_path[path], digest)):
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


@dataclass(frozen=True)
class Finder:
    """Looks for a batch's files where they were, and then at a further place."""

    project: Project
    further: Path | None
    found: set[str]  # The batches that have files there.

    def read(self, batch: Batch, files: Sequence[str]) -> Iterator[bytes | None]:
        project, digests = self.project, digests_of_files(self.project.target, batch)
        own = project.originals(batch)
        with ExitStack() as stack:

            @cache
            def opened(place: Path | None) -> Originals | None:
                if place is None or not place.exists():
                    return None
                limits, encoding = project.config.limits, batch.details.zip_encoding
                listing = stack.enter_context(open_listing(place, limits, None, encoding))
                return Originals(listing, digests)

            for file in files:
                data = there.read(file) if (there := opened(own)) else None
                if not data and (there := opened(self.further)) and (data := there.read(file)):
                    self.found.add(batch.name)
                yield data

    def place(self, batch: Batch) -> str:
        return str(self.further or self.project.originals(batch))


def digests_of_files(items: Items, batch: Batch) -> dict[str, str]:
    digests = items.column(batch, "ifnull(json_extract(cut, '$.file_digest'), digest)")
    return dict(zip(items.files(batch), digests, strict=True))


def _name(path: str) -> str:
    return path.rpartition("/")[2]
