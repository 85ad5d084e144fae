"""Whether to train, which checkpoint to take, and whether to keep the training at all."""

from dataclasses import dataclass, field

import numpy as np

from cdad.model.clustering import Clustering
from cdad.settings import Train

_FEWEST_CATEGORIES = 4  # With fewer, a target has no centre of its own.
_FEWEST_IMAGES = 200  # Targets of 96 to 136 gained 2 points at best, and lost up to 10.
_NOTHING_TO_GAIN = 0.95  # The share that is expected to be right.
_MOST_LOST = 0.1  # Of the target. Training that paid lost 0.02 at most, and harmful 0.27 or more.
_CHANCE_IMAGES = 1.5  # Among a few, one image more or less says nothing.
_COLLAPSE = 0.75  # Of the categories that were found before training.


def should_train(
    settings: Train, untrained: Clustering | None, has_domain_shift: bool
) -> tuple[bool, str]:
    """With the reason for the user, if the settings leave it open.

    `untrained` is the sample's clustering.
    """
    if not settings.may_skip:
        return settings.may_train, ""
    if untrained is None or not has_domain_shift:
        return False, "It did not train, since the pile is in the style of the labelled images."
    if len(np.unique(untrained.predictions.labels)) < _FEWEST_CATEGORIES:
        return False, "It did not train, since the pile has too few categories to learn from."
    if len(untrained.predictions.labels) < _FEWEST_IMAGES:
        return False, "It did not train, since the pile has too few images to learn from."
    if untrained.predictions.confidence.mean() > _NOTHING_TO_GAIN:
        return False, "It did not train, since nearly all of the pile seemed right without that."
    return True, "It trained, since the pile is in another style than the labelled images."


def should_keep(settings: Train, untrained: Clustering, trained: Clustering) -> bool:
    """Not if training was cdad's own choice, and has emptied the source's classes.

    The trained output alone can miss a class that only its texture had given away.
    """
    if not (settings.may_skip and settings.guard):
        return True
    classes = len(untrained.classifier.graph.classes)
    before, after = (np.mean(each.predictions.labels < classes) for each in (untrained, trained))
    return bool(before - after <= _MOST_LOST)


@dataclass
class CheckpointSelection:
    """Takes the latest state that does about as well on held-out source images as the best did."""

    images: int  # How many are held out.
    categories: int = 0  # Before training.
    steps: list[int] = field(default_factory=list)
    accuracies: list[list[float]] = field(default_factory=list)  # Of several kinds, at each step.
    kept_step: int = 0
    harm: str = ""  # What was wrong with the last state: "accuracy" or "collapse".

    def accepts(self, step: int, accuracies: tuple[float, ...], categories: int) -> bool:
        """Record a state, and say whether it is now the one to keep.

        Without the guard there are no `accuracies`, and `categories` is 0.
        """
        worse = better = False
        if accuracies:
            self.steps.append(step)
            self.accuracies.append(list(accuracies))
            first, best = np.array(self.accuracies[0]), np.max(self.accuracies, axis=0)
            worse = bool((accuracies < best - self._chance(best)).any())
            better = bool((accuracies > first + self._chance(first)).any())
        self.categories = self.categories or categories
        # Easy source classes stay right while the new ones run together.
        collapsed = 0 < categories <= _COLLAPSE * self.categories and not better
        self.harm = "accuracy" if worse else "collapse" if collapsed else ""
        if not self.harm:
            self.kept_step = step
        return not self.harm

    def _chance(self, accuracy: np.ndarray) -> np.ndarray:
        deviation = np.sqrt(accuracy * (1 - accuracy) / self.images)
        return deviation.clip(min=_CHANCE_IMAGES / self.images)
