"""From pictures to embeddings, without keeping their tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.common.errors import CdadError
from cdad.common.progress import Advance, ignore
from cdad.encode import shard
from cdad.encode.augment import Augmentation
from cdad.encode.backbones.backbone import STATISTICS, unpack
from cdad.encode.backbones.trainable import run_trainable
from cdad.encode.hardware import Batches
from cdad.encode.runner import Runner
from cdad.intake.scan import Picture
from cdad.model.embeddings import Embeddings

_BATCH = 256
_helpers_weights: list[nn.Module] = []  # The trained one that they were last sent.
NAN_EMBEDDINGS = (
    "The model's embeddings are NaN. Try a lower train.learning_rate, or precision=float32."
)


@dataclass(frozen=True)
class Encoder:
    """A model's backbones. Only the primary one trains, and `trained` is its result."""

    primary: Runner
    auxiliary: Runner | None = None
    trained: nn.Module | None = None

    def embed(
        self, pictures: Sequence[Picture], advance: Advance = ignore, fast: bool = False
    ) -> Embeddings:
        """`advance` counts the pictures as the primary backbone finishes them."""
        found = embed(pictures, self.primary, self.trained, advance, fast)
        return self.with_auxiliary(found, pictures, lambda _: advance(0), fast)

    def with_auxiliary(
        self, found: Embeddings, pictures: Sequence[Picture], advance: Advance, fast: bool = False
    ) -> Embeddings:
        """The primary backbone's embeddings of these pictures, with the auxiliary one's."""
        if self.auxiliary is None:
            return found
        fast &= self.auxiliary.backbone.frozen.has_fast_pass
        return found.with_auxiliary(embed(pictures, self.auxiliary, None, advance, fast))


def embed(
    images: Sequence[Picture] | Sequence[Augmentation],
    runner: Runner,
    trained: nn.Module | None = None,
    advance: Advance = ignore,
    fast: bool = False,
) -> Embeddings:
    """With one backbone: from its untrained blocks, the `trained` ones and a middle block."""
    augmentations = [
        image if isinstance(image, Augmentation) else Augmentation(image) for image in images
    ]
    shares = len(augmentations) >= shard.processes() > 1 and not any(
        augmentation.changes for augmentation in augmentations
    )
    shares = shares and _helpers_have_files()
    return (_in_shares if shares else _streamed)(augmentations, runner, trained, advance, fast)


@cache
def _helpers_have_files() -> bool:
    with shard.asking([shard.Parcel({"job": "count"})] * (shard.processes() - 1)) as answers:
        pass
    return all(answer.facts["files"] for answer in answers)


@torch.no_grad()
def _streamed(
    augmentations: Sequence[Augmentation],
    runner: Runner,
    trained: nn.Module | None,
    advance: Advance,
    fast: bool,
) -> Embeddings:
    device, width = runner.hardware.device, runner.backbone.width
    lasts = [
        trainable.to(device)
        for trainable in (runner.backbone.trainable, trained)
        if trainable is not None
    ]
    outputs = np.empty((len(lasts), len(augmentations), width), dtype=np.float32)
    middle = np.empty((len(augmentations), STATISTICS * width), dtype=np.float16)
    start, batches = 0, Batches(_BATCH)

    def through_ends(tokens: Tensor) -> Tensor:
        ends = [
            run_trainable(trainable, tokens.float(), runner.hardware.dtype) for trainable in lasts
        ]
        return torch.stack([F.normalize(end, dim=1) for end in ends], dim=1)

    for chunk in runner.stream(augmentations, advance, fast):
        rows, start = slice(start, start + len(chunk)), start + len(chunk)
        tokens, statistics = unpack(chunk)
        outputs[:, rows] = batches.through(through_ends, tokens).numpy(force=True).swapaxes(0, 1)
        middle[rows] = statistics.flatten(1).numpy(force=True)
    if not np.isfinite(outputs).all():
        raise CdadError(NAN_EMBEDDINGS)
    return Embeddings(outputs[0], outputs[-1], middle)


def _in_shares(
    augmentations: Sequence[Augmentation],
    runner: Runner,
    trained: nn.Module | None,
    advance: Advance,
    fast: bool,
) -> Embeddings:
    """Each helper reads its own images and caches their tokens. It is sent those that it lacks."""
    count, weights = shard.processes(), {}
    if trained is not None and trained not in _helpers_weights:
        _helpers_weights[:], weights = [trained], trained.state_dict()
    own, *parts = np.array_split(np.arange(len(augmentations)), count)
    order = {"job": "embed", "net": runner.net, "fast": fast, "trained": trained is not None}
    named = [(augmentation.picture.path, augmentation.key) for augmentation in augmentations]
    parcels = [shard.Parcel(order | {"pictures": [named[n] for n in p]}, weights) for p in parts]

    def here(rows: np.ndarray) -> Embeddings:
        return _streamed([augmentations[row] for row in rows], runner, trained, advance, fast)

    with shard.asking(parcels) as answers:
        first = here(own)
    result, left = first.blank(len(augmentations)), []
    result.put(own, first)
    for part, answer in zip(parts, answers, strict=True):
        rows = part[answer.facts["rows"]]
        result.put(rows, Embeddings(**{name: got.numpy() for name, got in answer.tensors.items()}))
        left.append(np.setdiff1d(part, rows))
        advance(len(rows))
    result.put(rest := np.concatenate(left), here(rest))
    return result
