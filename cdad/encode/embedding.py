"""From pictures to embeddings, without keeping their tokens."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.common.errors import CdadError
from cdad.encode.augment import View
from cdad.encode.backbones.backbone import unpack
from cdad.encode.backbones.tail import run_tail
from cdad.encode.hardware import Batches
from cdad.encode.runner import TrunkRunner
from cdad.intake.scan import Picture
from cdad.model.embeddings import Embeddings

_BATCH = 256
NAN_EMBEDDINGS = (
    "The model's embeddings are NaN. Try a lower train.learning_rate, or precision=float32."
)


@torch.no_grad()
def embed(
    images: Sequence[Picture] | Sequence[View],
    runner: TrunkRunner,
    trained: nn.Module | None,
    advance: Callable[[int], None],
    glance: bool = False,
) -> Embeddings:
    """From the untrained tail, the trained one and the middle block, streamed in one pass."""
    device, width = runner.hardware.device, runner.backbone.width
    tails = [tail.to(device) for tail in (runner.backbone.tail, trained) if tail is not None]
    views = [image if isinstance(image, View) else View(image) for image in images]
    outputs = np.empty((len(tails), len(views), width), dtype=np.float32)
    middle = np.empty((len(views), 2 * width), dtype=np.float16)
    start, batches = 0, Batches(_BATCH)

    def through_tails(tokens: Tensor) -> Tensor:
        ends = [run_tail(tail, tokens.float(), runner.hardware.trunk_dtype) for tail in tails]
        return torch.stack([F.normalize(end, dim=1) for end in ends], dim=1)

    for chunk in runner.stream(views, advance, glance):
        rows, start = slice(start, start + len(chunk)), start + len(chunk)
        tokens, statistics = unpack(chunk)
        outputs[:, rows] = batches.through(through_tails, tokens).numpy(force=True).swapaxes(0, 1)
        middle[rows] = statistics.flatten(1).numpy(force=True)
    if not np.isfinite(outputs).all():
        raise CdadError(NAN_EMBEDDINGS)
    return Embeddings(outputs[0], outputs[-1], middle)
