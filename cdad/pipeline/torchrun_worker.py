"""What every process but the first does under torchrun."""

import copy
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import torch
from torch import nn

from cdad.common.errors import CdadError
from cdad.encode import shard
from cdad.encode.augment import View
from cdad.encode.backbones.adapters import trainable_copy
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.embedding import embed
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import TrunkRunner
from cdad.intake.containers.entries import Entry
from cdad.intake.containers.listing import open_listing
from cdad.intake.scan import in_threads
from cdad.pipeline.shared_reading import OwnFiles
from cdad.settings.config import Config
from cdad.train.sharing import TailWorker


def help_rank_0(places: Iterable[Path], config: Config) -> None:
    """The net's shape comes with each order, since rank 0's device decides the preset."""
    trained: list[nn.Module] = []

    @cache  # Loaded on first use, so that bad input is reported without waiting for it.
    def runner(backbone: str, tail_blocks: int, exact: bool) -> TrunkRunner:
        hardware = choose_hardware(config.device, config.precision)
        gigabytes = config.limits.cache_gigabytes
        return TrunkRunner(load_backbone(backbone, tail_blocks), hardware, gigabytes, exact)

    @cache
    def worker(backbone: str, tail_blocks: int, exact: bool, adapter_rank: int) -> TailWorker:
        own = runner(backbone, tail_blocks, exact)
        tail = trainable_copy(own.backbone.tail, adapter_rank)
        return TailWorker(tail.to(own.hardware.device), own.hardware)

    def embedded(parcel: shard.Parcel) -> shard.Parcel:
        order, own = parcel.facts, runner(*parcel.facts["net"])
        if parcel.tensors:
            trained[:] = [copy.deepcopy(own.backbone.tail)]
            trained[0].load_state_dict(parcel.tensors)
        pictures = list(in_threads(files.picture, order["pictures"]))
        rows, before = [row for row, picture in enumerate(pictures) if picture], own.computed
        views = [View(picture) for picture in pictures if picture]
        tail = trained[0] if order["trained"] else None
        found = embed(views, own, tail, lambda _: None, order["glance"])
        arrays = {
            name: torch.tensor(getattr(found, name)) for name in ("before", "after", "middle")
        }
        return shard.Parcel({"rows": rows, "computed": own.computed - before}, arrays)

    def work(parcel: shard.Parcel) -> shard.Parcel:
        order = parcel.facts
        if order["job"] == "count":
            return shard.Parcel({"files": len(entries)})
        if order["job"] == "read":
            return files.scanned(order["stamps"])
        if order["job"] == "embed":
            return embedded(parcel)
        if order["job"] == "trunk":
            rows = runner(*order["net"]).compute(parcel.tensors[shard.ROWS], order["glance"])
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
