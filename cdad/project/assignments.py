"""The assignments: which category each image is in, as it follows from the log."""

import itertools
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cdad.common.errors import CdadError
from cdad.intake.layouts.classes import clean_name
from cdad.model.classify import Predictions
from cdad.model.graph import ASIDE as ASIDE
from cdad.model.graph import UNASSIGNED as UNASSIGNED

ASIDE_NAME = "set-aside"
LONGEST_NAME = 100
# A sorting's arrays, each with the entry of an item about which nothing has been said.
BLANKS: dict[str, dict[str, np.generic]] = {
    "target": {
        "labels": np.int32(UNASSIGNED),
        "confidence": np.float32(0),
        "runner_up": np.int32(ASIDE),
        "rejected": np.False_,
        "placed": np.int8(0),
        "groups": np.int32(UNASSIGNED),
        "asked": np.False_,
        "held": np.int8(0),
        "homes": np.int32(UNASSIGNED),
        "placed_at_home": np.int8(0),
        "by": np.int16(0),
        "dissent": np.int32(UNASSIGNED),
        "dissenter": np.int16(0),
        "sampled": np.int32(ASIDE),
        "strata": np.int32(ASIDE),
        "dismissed": np.int8(0),
    },
    "source": {"source": np.int32(UNASSIGNED), "source_dismissed": np.int8(0)},
}


class Placed(IntEnum):
    """Who put an image where it is. Refit moves only what the model placed."""

    BY_MODEL = 0
    WITH_GROUP = 1  # By a merge or a split, without being looked at.
    BY_HAND = 2


class Held(IntEnum):
    """Why answers about other images may not move one."""

    NOT = 0
    WITH_GROUP = 1  # Only a stray of its group has been answered for.
    LEFT_OUT = 2  # A person took it out of a question, so it waits for an answer of its own.
    # These two are also no example of anything.
    AS_FLAWED = 3  # It seems to be junk.
    AS_A_COPY = 4  # It is set aside for being a duplicate.


@dataclass(frozen=True)
class Category:
    id: int
    name: str
    known: bool
    named_by_user: bool = False
    inherited: bool = False  # From a parent project, so it stays even while it is empty.
    group: str = ""

    @property
    def named(self) -> bool:
        return self.known or self.named_by_user


class SpotCheck(NamedTuple):
    """A random sample of the images that were unchecked when it was begun."""

    rows: np.ndarray  # In the order in which they were drawn.
    sizes: np.ndarray  # How many had been drawn after each request.
    named: np.ndarray  # The ids of the categories that have their names from its answers.
    is_spread: bool = False  # Whether small categories were given more than their share.


@dataclass(frozen=True)
class Assignments:
    """The arrays are never changed in place. A label is a category's id, or ASIDE."""

    categories: tuple[Category, ...]
    # These have an entry for each target row. The first four are as in `Predictions`.
    labels: np.ndarray
    confidence: np.ndarray
    runner_up: np.ndarray
    rejected: np.ndarray
    placed: np.ndarray
    groups: np.ndarray  # The labels as they would be without any single image's answer.
    asked: np.ndarray  # Whether the image was placed in answer to a question.
    held: np.ndarray
    homes: np.ndarray  # Where a set-aside image was,
    placed_at_home: np.ndarray  # and who had put it there.
    by: np.ndarray  # The reviewer who last answered for it.
    dissent: np.ndarray  # Another reviewer's answer, until someone decides, or UNASSIGNED.
    dissenter: np.ndarray
    sampled: np.ndarray  # The labels when the spot check began, and ASIDE for checked rows.
    strata: np.ndarray  # As they were before any merge, and UNASSIGNED for rejected rows.
    dismissed: np.ndarray  # A bit for each kind of finding that a person has dismissed.
    # These are for the source's rows, which stay UNASSIGNED if they have no label.
    source: np.ndarray
    source_dismissed: np.ndarray
    retired: tuple[Category, ...] = ()  # Gone, but inherited or the home of a set-aside image.
    merged: Mapping[int, int] = field(default_factory=dict)  # Where each absorbed id went.
    spot_check: SpotCheck | None = None
    # These are about the edit that is being made, and are not kept.
    editor: tuple[int, ...] = (0,)  # Who makes it, and then any other reviewer that is they.
    action: str = ""
    moved: tuple[int, ...] = ()  # The rows that it moved unasked.

    def lookup(self, name: str) -> Category | None:
        wanted = clean_name(name)
        return next((category for category in self.categories if category.name == wanted), None)

    def find(self, name: str) -> Category:
        category = self.lookup(name)
        if category is None:
            raise CdadError(f"There is no category called {name!r}.")
        return category

    def category(self, label: int) -> Category:
        return next(category for category in self.categories if category.id == label)

    def namesake(self, name: str, besides: Category | None = None) -> Category | None:
        """The category that a person would take `name` for, whatever its case."""
        wanted = clean_name(name).casefold()
        others = [c for c in (self.lookup(name), *self.categories) if c and c != besides]
        return next((category for category in others if category.name.casefold() == wanted), None)

    def rows(self, category: Category) -> np.ndarray:
        return np.flatnonzero(self.labels == category.id)

    @cached_property
    def sizes(self) -> dict[int, int]:
        """Of the labels that have rows."""
        counts = np.bincount(self.labels - UNASSIGNED)
        return {int(label) + UNASSIGNED: int(counts[label]) for label in np.flatnonzero(counts)}

    @cached_property
    def members(self) -> dict[int, np.ndarray]:
        """Every category's rows, and those set aside."""
        keys = (self.labels - UNASSIGNED).astype(
            np.min_scalar_type(max(self.sizes, default=0) - UNASSIGNED)
        )
        parts = np.split(np.argsort(keys, kind="stable"), np.cumsum(list(self.sizes.values())))
        return dict.fromkeys(self.names(), parts[-1]) | dict(zip(self.sizes, parts, strict=False))

    @cached_property
    def classes(self) -> np.ndarray:
        """The ids of the categories that have labelled images, in order."""
        return np.unique(self.source[self.source >= 0])

    @property
    def disputed(self) -> np.ndarray:
        return self.dissent != UNASSIGNED

    @property
    def by_hand(self) -> np.ndarray:
        return self.placed == Placed.BY_HAND.value  # An enum would widen the array first.

    @property
    def flawed(self) -> np.ndarray:
        return self.held == Held.AS_FLAWED.value

    @property
    def spare(self) -> np.ndarray:
        return self.held == Held.AS_A_COPY.value

    @property
    def checked(self) -> np.ndarray:
        """Whether a person has put or confirmed each image in its category."""
        return self.by_hand & (self.labels != ASIDE)

    def follow_merges(self, labels: np.ndarray) -> np.ndarray:
        """Labels from before some merges, as the categories that have absorbed them."""
        target = np.arange(max(labels.max(initial=0), 0, *self.merged) + 1)
        target[list(self.merged)] = list(self.merged.values())
        return np.where(labels < 0, labels, target[labels.clip(min=0)])

    def existing(self, labels: np.ndarray) -> np.ndarray:
        """As `follow_merges`, and UNASSIGNED where the category is gone."""
        labels = self.follow_merges(labels)
        return np.where(
            np.isin(labels, [ASIDE, *(c.id for c in self.categories)]), labels, UNASSIGNED
        )

    def places_as(self, other: "Assignments") -> bool:
        """Whether each image is in the same category, and was put there by the same hand."""
        return np.array_equal(self.labels, other.labels) and np.array_equal(
            self.placed, other.placed
        )

    def names(self) -> dict[int, str]:
        names = {category.id: category.name for category in self.categories}
        return names | {ASIDE: unused_name(ASIDE_NAME, names.values())}

    def with_category(
        self, name: str | None = None, group: str = ""
    ) -> tuple["Assignments", Category]:
        """Add an empty new category; without a name it gets the first free `new-N`."""
        every = (*self.categories, *self.retired)
        taken = [category.name for category in every]
        category = Category(
            id=max([int(self.groups.max(initial=-1)), *self.merged, *(c.id for c in every)]) + 1,
            name=next(new_names(taken)) if name is None else self.free_name(name),
            known=False,
            named_by_user=name is not None,
            group=group,
        )
        return replace(self, categories=(*self.categories, category)), category

    def free_name(self, name: str) -> str:
        name = checked_name(name, "category")
        if name == self.names()[ASIDE]:
            raise CdadError(f"The name {name!r} is kept for images that are set aside.")
        if self.lookup(name):
            raise CdadError(f"There is already a category called {name!r}. Merge them instead.")
        return name


def checked_name(name: str, of: str) -> str:
    name = clean_name(name)
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise CdadError(f"A {of} needs a name, on one line.")
    if len(name) > LONGEST_NAME:
        raise CdadError(f"A {of}'s name can have at most {LONGEST_NAME} characters.")
    return name


def among(labels: np.ndarray, ids: Collection[int] | np.ndarray) -> np.ndarray:
    """As `np.isin`, in one pass."""
    table = np.zeros(max([labels.max(initial=0), *ids]) + 1 - UNASSIGNED, bool)
    table[list(ids)] = True
    return table.take(labels)


def stamp(values: np.ndarray) -> int:
    """Changes whenever they do."""
    return zlib.crc32(values.tobytes())


def new_names(taken: Collection[str]) -> Iterator[str]:
    used = {name.casefold() for name in taken}
    return (name for number in itertools.count(1) if (name := f"new-{number}") not in used)


def unused_name(wanted: str, taken: Collection[str]) -> str:
    """`wanted`, with a number after it if it is taken."""
    numbered = (f"{wanted}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)


def first_assignments(
    classes: list[str], source: np.ndarray, found: Predictions, rows: np.ndarray
) -> Assignments:
    """Labels below len(classes) are the known classes; the rest are renumbered by falling size."""
    known, labels, runner_up = len(classes), found.labels[rows], found.runner_up[rows]
    new, sizes = np.unique(labels[labels >= known], return_counts=True)
    renumbered = np.full(max(known, labels.max() + 1, runner_up.max() + 1), ASIDE, dtype=np.int32)
    renumbered[:known] = np.arange(known)
    renumbered[new[np.argsort(-sizes, kind="stable")]] = known + np.arange(len(new))
    names = [*classes, *itertools.islice(new_names(classes), len(new))]
    categories = tuple(Category(id_, name, id_ < known) for id_, name in enumerate(names))
    return replace(
        unedited(categories, renumbered[labels]),
        confidence=found.confidence[rows],
        runner_up=renumbered[runner_up],
        rejected=found.rejected[rows],
        source=source,
        source_dismissed=np.zeros(len(source), np.int8),
    )


def with_flawed(assignments: Assignments, flawed: np.ndarray) -> Assignments:
    return replace(
        assignments,
        held=np.where(flawed, Held.AS_FLAWED.value, assignments.held).astype(np.int8),
        rejected=assignments.rejected | flawed,
        confidence=np.where(flawed, np.float32(0), assignments.confidence),
    )


def released(assignments: Assignments, rows: np.ndarray) -> Assignments:
    """Nothing holds the rows of this mask any longer."""
    return replace(assignments, held=np.where(rows, Held.NOT.value, assignments.held))


def unedited(categories: tuple[Category, ...], labels: np.ndarray) -> Assignments:
    """With every image placed by the model, and no confidence worked out yet."""
    arrays: dict[str, Any] = blank_arrays({"target": len(labels)})
    return replace(Assignments(categories=categories, **arrays), labels=labels, groups=labels)


def blank_arrays(counts: Mapping[str, int]) -> dict[str, np.ndarray]:
    return {
        name: np.full(counts.get(role, 0), blank)
        for role, blanks in BLANKS.items()
        for name, blank in blanks.items()
    }
