"""Keep the latest state of training that does about as well as any on the held-out images."""

from dataclasses import dataclass, field

import numpy as np

_CHANCE_IMAGES = 1.5  # Among a few, one image more or less says nothing.


@dataclass
class Guard:
    images: int
    steps: list[int] = field(default_factory=list)
    accuracies: list[list[float]] = field(default_factory=list)  # Of several kinds, at each step.
    kept_step: int = 0

    def accepts(self, step: int, accuracies: tuple[float, ...]) -> bool:
        """Record a state, and say whether it is now the one to keep."""
        if accuracies:
            self.steps.append(step)
            self.accuracies.append(list(accuracies))
            best = np.max(self.accuracies, axis=0)
            chance = np.sqrt(best * (1 - best) / self.images).clip(min=_CHANCE_IMAGES / self.images)
            if (accuracies < best - chance).any():
                return False
        self.kept_step = step
        return True
