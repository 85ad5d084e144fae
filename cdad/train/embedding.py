"""From pictures to embeddings, without keeping their tokens."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from cdad.cluster.embeddings import Embeddings
from cdad.errors import CdadError
from cdad.intake.scan import Picture
from cdad.nets.backbone import unpack
from cdad.nets.tail import run_tail
from cdad.trunk.runner import TrunkRunner
from cdad.trunk.views import View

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
    start = 0
    for chunk in runner.stream(views, advance, glance):
        rows, start = slice(start, start + len(chunk)), start + len(chunk)
        tokens, statistics = unpack(chunk)
        tokens = tokens.float()
        ends = (run_tail(tail, tokens, runner.hardware.trunk_dtype) for tail in tails)
        outputs[:, rows] = [F.normalize(end, dim=1).numpy(force=True) for end in ends]
        middle[rows] = statistics.flatten(1).numpy(force=True)
    if not np.isfinite(outputs).all():
        raise CdadError(NAN_EMBEDDINGS)
    return Embeddings(outputs[0], outputs[-1], middle)
