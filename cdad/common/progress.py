"""How stages tell the outside how far they are. A callback cancels the run by raising."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

STAGES = {
    "read": "Reading the images",
    "load": "Loading the backbone",
    "trunk": "Looking at each image",
    "probe": "Weighing the features",
    "views": "Making views to train on",
    "train": "Training",
    "embed": "Looking at the remaining images",
    "cluster": "Finding the categories",
    "map": "Drawing the map",
    "save": "Saving",
}
TRAINING_STAGES = ("views", "train")
HELD_OUT = "held_out"  # Among the losses: the accuracy on labelled images that are not trained on.


@dataclass(frozen=True)
class Group:
    name: str | None  # Of a known class.
    share: float
    thumbnails: list[bytes]


@dataclass(frozen=True)
class FirstLook:
    """A provisional sorting of a sample, with its largest groups."""

    images: int
    known: int
    new: int
    groups: list[Group]

    def in_words(self) -> str:
        known = (
            f"{self.known} known class{'es' if self.known != 1 else ''} and " if self.known else ""
        )
        new = f"{self.new} new categor{'y' if self.new == 1 else 'ies'}"
        return f"Provisional, from {self.images:,} of the images: {known}{new}."


@dataclass(frozen=True)
class Update:
    stage: str
    done: float
    total: float
    losses: Mapping[str, float] = field(default_factory=dict)
    seconds_left: float | None = None
    device: str = ""  # In a sentence.
    first_look: FirstLook | None = None  # Told once.
    skips_training: bool = False  # Once that is settled.


Report = Callable[[Update], None]
Advance = Callable[[int], None]  # Counts finished items. With 0, it only gives a chance to cancel.


def silent(update: Update) -> None:
    """The report of a caller who is not watching."""


def ignore(count: int) -> None:
    """The `Advance` of a caller who is not counting."""


def counter(report: Report, stage: str, total: int) -> Callable[..., None]:
    """Announce a stage, and return a function that counts its finished items."""
    done = 0
    report(Update(stage, 0, total))

    def advance(count: int = 1, losses: Mapping[str, float] | None = None) -> None:
        nonlocal done
        done += count
        report(Update(stage, done, total, losses or {}))

    return advance
