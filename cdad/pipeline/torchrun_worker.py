"""What every process but the first does under torchrun."""

from functools import cache

from torch import Tensor

from cdad.encode import shard
from cdad.encode.backbones.adapters import trainable_copy
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import TrunkRunner
from cdad.settings.config import Config
from cdad.train.sharing import TailWorker


def help_rank_0(config: Config) -> None:
    """The tail's shape comes with each order, since rank 0's device decides the preset."""

    @cache  # Loaded on first use, so that bad input is reported without waiting for it.
    def runner(backbone: str, tail_blocks: int) -> TrunkRunner:
        hardware = choose_hardware(config.device, config.precision)
        return TrunkRunner(load_backbone(backbone, tail_blocks), hardware, 0)

    @cache
    def worker(backbone: str, tail_blocks: int, adapter_rank: int) -> TailWorker:
        own = runner(backbone, tail_blocks)
        tail = trainable_copy(own.backbone.tail, adapter_rank)
        return TailWorker(tail.to(own.hardware.device), own.hardware)

    def compute(order: shard.Order, rows: Tensor) -> Tensor:
        if order["job"] == "trunk":
            return runner(*order["net"]).compute(rows, order["glance"])
        return worker(*order["net"])(order, rows)

    shard.serve(compute)
