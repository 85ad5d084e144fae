"""Where a run spends more than one look at each image. The lead's look decides, and is kept."""

import numpy as np

from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.hardware import Hardware
from cdad.encode.runner import TrunkRunner
from cdad.model.embeddings import Embeddings
from cdad.model.methods import Sorted, changes_style, untrained_weights
from cdad.model.space import DEVIATION, MEAN, kind_of
from cdad.model.vocabulary import Vocabulary
from cdad.settings.config import AUTO, CANDIDATES, Config
from cdad.train.guide import Sorter

_TEXTURED = 0.15  # Of the weight, for the middle block's views.
_FEWEST_CATEGORIES = 4
_FEWEST_IMAGES = 200  # Piles of 96 to 136 gained 2 points at best, and lost up to 10.
_MOST_LOST = 0.1  # Of the pile. Training that paid lost 0.02 at most, and harmful 0.27 or more.
_WORTH_TRAINING = (0.45, 0.95)  # The share that is expected to be right.


def lead_for(config: Config, hardware: Hardware) -> TrunkRunner:
    backbone = load_backbone(config.lead, config.train.tail_blocks)
    return TrunkRunner(backbone, hardware, config.limits.cache_gigabytes, config.exact)


def companion_for(
    lead: TrunkRunner,
    words: Vocabulary | None,
    config: Config,
    source: Embeddings,
    labels: np.ndarray,
    pile: Embeddings,
) -> TrunkRunner | None:
    """DINOv2 helps within a style. Across styles it harms, unless textures matter."""
    if changes_style(source, labels, pile):
        fitted = words and words.fitted(source.before, pile.before)
        weights = untrained_weights(source, labels, pile, fitted)
        if sum(weights[view] for view in weights if kind_of(view) in (MEAN, DEVIATION)) < _TEXTURED:
            return None
    backbone = load_backbone([*CANDIDATES][-1])
    return TrunkRunner(backbone, lead.hardware, config.limits.cache_gigabytes, config.exact)


def backbones_in_words(config: Config, has_companion: bool) -> str:
    if config.backbone != AUTO:
        return f"The features are those of {config.backbone}, as the settings ask."
    return f"The features are those of {' and '.join([*CANDIDATES.values()][: 1 + has_companion])}."


def across_styles(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, sorter: Sorter
) -> Sorted | None:
    """The untrained sorting, if the pile is in another style."""
    return sorter(source, labels, pile) if changes_style(source, labels, pile) else None


def has_contrast(found: Sorted) -> bool:
    """A pile of few categories has no centre of its own, and its neighbours are all alike."""
    return len(np.unique(found.placement.labels)) >= _FEWEST_CATEGORIES


def training_pays(across: Sorted | None) -> tuple[bool, str]:
    """With the reason, for the user."""
    if across is None:
        return False, "It did not train, since the pile is in the style of the labelled images."
    expected, (least, most) = float(across.placement.confidence.mean()), _WORTH_TRAINING
    found = f"the pile is in another style, and {expected:.0%} of it seemed right without training"
    if not has_contrast(across):
        return False, "It did not train, since the pile has too few categories to learn from."
    if len(across.placement.labels) < _FEWEST_IMAGES:
        return False, "It did not train, since the pile has too few images to learn from."
    if expected < least:
        return False, f"It did not train: {found}, which is too little to learn from."
    if expected > most:
        return False, f"It did not train: {found}, which leaves little to gain."
    return True, f"It trained, since {found}."


def loses_known(untrained: Sorted, trained: Sorted, classes: int) -> bool:
    """The trained output alone can miss a class that only its texture had given away."""
    before, after = (np.mean(found.placement.labels < classes) for found in (untrained, trained))
    return bool(before - after > _MOST_LOST)
