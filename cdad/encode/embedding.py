"""From pictures to embeddings, without keeping their tokens."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.common.errors import CdadError
from cdad.encode import shard
from cdad.encode.augment import View
from cdad.encode.backbones.backbone import unpack
from cdad.encode.backbones.tail import run_tail
from cdad.encode.hardware import Batches
from cdad.encode.runner import TrunkRunner
from cdad.intake.scan import Picture
from cdad.model.embeddings import Embeddings

_BATCH = 256
_helpers_tail: list[nn.Module] = []  # The trained one that they were last sent.
NAN_EMBEDDINGS = (
    "The model's embeddings are NaN. Try a lower train.learning_rate, or precision=float32."
)


def embed(
    images: Sequence[Picture] | Sequence[View],
    runner: TrunkRunner,
    trained: nn.Module | None,
    advance: Callable[[int], None],
    glance: bool = False,
) -> Embeddings:
    """From the untrained tail, the trained one and the middle block, streamed in one pass."""
    views = [image if isinstance(image, View) else View(image) for image in images]
    shares = len(views) >= shard.processes() > 1 and not any(view.changes for view in views)
    shares = shares and _helpers_have_files()
    return (_in_shares if shares else _streamed)(views, runner, trained, advance, glance)


@cache
def _helpers_have_files() -> bool:
    with shard.asking([shard.Parcel({"job": "count"})] * (shard.processes() - 1)) as answers:
        pass
    return all(answer.facts["files"] for answer in answers)


@torch.no_grad()
def _streamed(
    views: Sequence[View],
    runner: TrunkRunner,
    trained: nn.Module | None,
    advance: Callable[[int], None],
    glance: bool,
) -> Embeddings:
    device, width = runner.hardware.device, runner.backbone.width
    tails = [tail.to(device) for tail in (runner.backbone.tail, trained) if tail is not None]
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


def _in_shares(
    views: Sequence[View],
    runner: TrunkRunner,
    trained: nn.Module | None,
    advance: Callable[[int], None],
    glance: bool,
) -> Embeddings:
    """Each helper reads its own images and caches their tokens. It is sent those that it lacks."""
    count, weights = shard.processes(), {}
    if trained is not None and trained not in _helpers_tail:
        _helpers_tail[:], weights = [trained], trained.state_dict()
    own, *parts = np.array_split(np.arange(len(views)), count)
    order = {"job": "embed", "net": runner.net, "glance": glance, "trained": trained is not None}
    named = [(view.picture.path, view.key) for view in views]
    parcels = [shard.Parcel(order | {"pictures": [named[n] for n in p]}, weights) for p in parts]

    def here(rows: np.ndarray) -> Embeddings:
        return _streamed([views[row] for row in rows], runner, trained, advance, glance)

    with shard.asking(parcels) as answers:
        first = here(own)
    result, left = first.blank(len(views)), []
    result.put(own, first)
    for part, answer in zip(parts, answers, strict=True):
        rows = part[answer.facts["rows"]]
        result.put(rows, Embeddings(**{name: got.numpy() for name, got in answer.tensors.items()}))
        left.append(np.setdiff1d(part, rows))
        runner.computed += answer.facts["computed"]
        advance(len(rows))
    result.put(rest := np.concatenate(left), here(rest))
    return result
