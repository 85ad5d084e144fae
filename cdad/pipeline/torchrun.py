"""Under torchrun, each process reads and embeds its own share of the files.

Rank 0 runs the pipeline. It reads what a helper cannot find, and any file that is not one plain
picture. The other ranks run `help_rank_0`.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import torch
from torch import nn

from cdad.common.errors import CdadError
from cdad.encode import shard
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.backbones.trainable import trainable_copy
from cdad.encode.encoder import embed
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import Runner
from cdad.intake.containers.entries import Entry
from cdad.intake.containers.listing import open_listing
from cdad.intake.pixels.capture import Capture
from cdad.intake.pixels.decode import show, thumbnail
from cdad.intake.pixels.formats import Unreadable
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
from cdad.intake.thumbnails import measure
from cdad.settings import Config
from cdad.train.sharing import BlockWorker

_PART = 256


class SharedScanner(Scanner):
    """Rank 0's scanner, which has the other ranks read their shares."""

    def readings(self, side: Side, entries: Sequence[Entry]) -> Iterator[Reading]:
        assert side.listing
        count, boxes = shard.processes(), side.listing.boxes
        for start in range(0, len(entries), _PART * count):
            own, *parts = (entries[start : start + _PART * count][n::count] for n in range(count))
            # The stamp shows that a helper has the very file, and not an older copy.
            stamps = (["" if e.path in boxes else e.stamp for e in part] for part in parts)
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


def help_rank_0(places: Iterable[Path], config: Config) -> None:
    """The net's shape comes with each order, since rank 0's device decides the preset."""
    trained: list[nn.Module] = []

    @cache  # Loaded on first use, so that bad input is reported without waiting for it.
    def runner(backbone: str, tail_blocks: int, exact: bool) -> Runner:
        hardware = choose_hardware(config.device, config.precision)
        gigabytes = config.limits.cache_gigabytes
        return Runner(load_backbone(backbone, tail_blocks), hardware, gigabytes, exact)

    @cache
    def worker(backbone: str, tail_blocks: int, exact: bool, adapter_rank: int) -> BlockWorker:
        own = runner(backbone, tail_blocks, exact)
        trainable = trainable_copy(own.backbone.trainable, adapter_rank)
        return BlockWorker(trainable.to(own.hardware.device), own.hardware)

    def embedded(parcel: shard.Parcel) -> shard.Parcel:
        order, own = parcel.facts, runner(*parcel.facts["net"])
        if parcel.tensors:
            trained[:] = [copy.deepcopy(own.backbone.trainable)]
            trained[0].load_state_dict(parcel.tensors)
        pictures = list(in_threads(files.picture, order["pictures"]))
        rows = [row for row, picture in enumerate(pictures) if picture]
        images = [picture for picture in pictures if picture]
        trainable = trained[0] if order["trained"] else None
        found = embed(images, own, trainable, lambda _: None, order["fast"])
        arrays = {
            name: torch.tensor(getattr(found, name)) for name in ("before", "after", "middle")
        }
        return shard.Parcel({"rows": rows}, arrays)

    def work(parcel: shard.Parcel) -> shard.Parcel:
        order = parcel.facts
        if order["job"] == "count":
            return shard.Parcel({"files": len(entries)})
        if order["job"] == "read":
            return files.scanned(order["stamps"])
        if order["job"] == "embed":
            return embedded(parcel)
        if order["job"] == "frozen":
            rows = runner(*order["net"]).compute(parcel.tensors[shard.ROWS], order["fast"])
        else:
            rows = worker(*order["net"])(order, parcel.tensors[shard.ROWS])
        return shard.Parcel(tensors={shard.ROWS: rows})

    with ExitStack() as stack:
        entries: list[Entry] = []
        for place in places:
            with suppress(CdadError, OSError):  # Rank 0 sends the pixels, or says what is wrong.
                opened = open_listing(place, config.limits, zip_encoding=config.input.zip_encoding)
                entries += stack.enter_context(opened).entries
        files = OwnFiles(entries, config.limits.pixels)
        shard.serve(work)
