"""Keep the latest state of training that shows no harm."""

from dataclasses import dataclass, field

import numpy as np

_CHANCE_IMAGES = 1.5  # Among a few, one image more or less says nothing.
_FEWEST_CATEGORIES = 0.75  # Of those found before training.


@dataclass
class Guard:
    images: int  # How many are held out.
    categories: int = 0  # Before training.
    steps: list[int] = field(default_factory=list)
    accuracies: list[list[float]] = field(default_factory=list)  # Of several kinds, at each step.
    kept_step: int = 0
    harm: str = ""  # What was wrong with the last state: "accuracy" or "collapse".

    def accepts(self, step: int, accuracies: tuple[float, ...], categories: int) -> bool:
        """Record a state, and say whether it is now the one to keep."""
        worse = better = False
        if accuracies:
            self.steps.append(step)
            self.accuracies.append(list(accuracies))
            first, best = np.array(self.accuracies[0]), np.max(self.accuracies, axis=0)
            worse = bool((accuracies < best - self._chance(best)).any())
            better = bool((accuracies > first + self._chance(first)).any())
        self.categories = self.categories or categories
        # Easy known classes stay right while the new ones run together.
        collapsed = categories < _FEWEST_CATEGORIES * self.categories and not better
        self.harm = "accuracy" if worse else "collapse" * collapsed
        if not self.harm:
            self.kept_step = step
        return not self.harm

    def _chance(self, accuracy: np.ndarray) -> np.ndarray:
        deviation = np.sqrt(accuracy * (1 - accuracy) / self.images)
        return deviation.clip(min=_CHANCE_IMAGES / self.images)
