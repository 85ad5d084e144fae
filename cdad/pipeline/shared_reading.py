"""Under torchrun, each process reads its own share of the files.

Rank 0 reads what a helper cannot find, and any file that is not one plain picture.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import torch

from cdad.encode import shard
from cdad.intake.containers.entries import Entry
from cdad.intake.pixels.capture import Capture
from cdad.intake.pixels.decode import show, thumbnail
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.pixels.traits import measure
from cdad.intake.scan import (
    Picture,
    Reading,
    Scanner,
    Side,
    digest_of,
    in_threads,
    in_turn_if_large,
    read_entry,
    reread,
    rereading,
)

_PART = 256


class SharedScanner(Scanner):
    def readings(self, side: Side, entries: Sequence[Entry]) -> Iterator[Reading]:
        assert side.listing
        count, boxes = shard.processes(), side.listing.boxes
        for start in range(0, len(entries), _PART * count):
            own, *parts = (entries[start : start + _PART * count][n::count] for n in range(count))
            # The stamp shows that a helper has the very file, and not an older copy.
            stamps = ([entry.stamp * (entry.path not in boxes) for entry in p] for p in parts)
            with shard.asking([shard.Parcel({"job": "read", "stamps": s}) for s in stamps]) as told:
                found = list(super().readings(side, own))
            left = []
            for part, answer in zip(parts, told, strict=True):
                for number, entry in enumerate(part):
                    if str(number) in answer.facts:
                        found.append(([_adopted(side, entry, answer, number)], []))
                    else:
                        left.append(entry)
            yield from found
            yield from super().readings(side, left)


def _adopted(side: Side, entry: Entry, answer: shard.Parcel, number: int) -> Picture:
    assert side.listing
    digest, traits, capture = answer.facts[str(number)]
    side.thumbnails.put(
        digest, answer.tensors[str(number)].numpy().tobytes(), bytes.fromhex(traits)
    )
    pixels = rereading(entry, digest, side.listing.limits.pixels, side.scales)
    return Picture(digest, entry.path, pixels, capture=Capture(*capture))


class OwnFiles:
    """What a helper finds at the places that the command names."""

    def __init__(self, entries: Iterable[Entry], max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self._by_stamp: dict[str, Entry] = {}
        self._by_path: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            self._by_stamp[entry.stamp] = entry
            self._by_path[entry.path].append(entry)
        self._by_stamp.pop("", None)

    def scanned(self, stamps: list[str]) -> shard.Parcel:
        facts, thumbnails = {}, {}
        for number, found in enumerate(in_threads(self._scanned, stamps)):
            if found:
                facts[str(number)], thumbnails[str(number)] = found
        return shard.Parcel(facts, thumbnails)

    def picture(self, path_and_digest: Sequence[str]) -> Picture | None:
        """If it has a file there with just that content."""
        path, digest = path_and_digest
        for entry in self._by_path.get(path, ()):
            with in_turn_if_large(entry):
                if reread(entry, digest) is not None:
                    return Picture(digest, path, rereading(entry, digest, self._max_pixels, ()))
        return None

    def _scanned(self, stamp: str) -> tuple[tuple[str, str, Capture], torch.Tensor] | None:
        if entry := self._by_stamp.get(stamp):
            with suppress(Unreadable, MemoryError), in_turn_if_large(entry):
                shown = show(data := read_entry(entry), self._max_pixels)
                if shown.is_plain and shown.frames == 1 and not shown.extent:
                    jpeg = thumbnail(shown.image)
                    facts = digest_of(data), measure(jpeg).hex(), shown.capture
                    return facts, torch.frombuffer(bytearray(jpeg), dtype=torch.uint8)
        return None
