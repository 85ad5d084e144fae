"""Which category each image is in: one revision of a run."""

import itertools
import json
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.intake.layouts.classes import clean_name
from cdad.model.placement import ASIDE as ASIDE
from cdad.model.placement import LOOSE, Placement

ASIDE_NAME = "set-aside"
LONGEST_NAME = 100
_ARRAYS = ("labels", "confidence", "runner_up", "placed", "unfit", "groups", "asked", "held")


class Placed(IntEnum):
    """Who put an image where it is. Refit moves only what the model placed."""

    BY_MODEL = 0
    WITH_GROUP = 1  # By a merge or a split, without being looked at.
    BY_HAND = 2


class Held(IntEnum):
    """Why answers about other images may not move an unchecked one."""

    NOT = 0
    WITH_GROUP = 1  # Only a stray of its group has been answered for.
    LEFT_OUT = 2  # A person took it out of a question, so it waits for an answer of its own.


@dataclass(frozen=True)
class Category:
    id: int
    name: str
    known: bool
    named_by_user: bool = False
    inherited: bool = False  # From an earlier batch, so it stays even while it is empty.

    @property
    def named(self) -> bool:
        return self.known or self.named_by_user


class Home(NamedTuple):
    """Where a set-aside image was, and who had put it there."""

    label: int
    placed: int


class SpotCheck(NamedTuple):
    """A random sample of the images that were unchecked when it was begun."""

    labels: np.ndarray  # Of every row then, or ASIDE if it was checked.
    rows: np.ndarray  # In the order in which they were drawn.
    sizes: np.ndarray  # How many had been drawn after each request.
    named: np.ndarray  # The ids of the categories that have their names from its answers.


@dataclass(frozen=True)
class Sorting(Placement):
    """The arrays have one entry for each target row, and are never changed in place.

    A label is a category's id, or ASIDE.
    """

    categories: tuple[Category, ...]
    placed: np.ndarray
    groups: np.ndarray  # The labels as they would be without any single image's answer.
    asked: np.ndarray  # Whether the image was placed in answer to a question.
    held: np.ndarray
    action: str = ""  # The edit that led here, for the undo button.
    homes: Mapping[int, Home] = field(default_factory=dict)  # By row.
    retired: tuple[Category, ...] = ()  # Gone, but still the home of a set-aside image.
    merged: Mapping[int, int] = field(default_factory=dict)  # Where each absorbed id went.
    moved: tuple[int, ...] = ()  # The rows that this edit moved unasked, by refitting.
    spot_check: SpotCheck | None = None
    regrouped: bool = False  # Whether that edit was Fewer or More.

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

    @property
    def checked(self) -> np.ndarray:
        """Whether a person has put or confirmed each image in its category."""
        return (self.placed == Placed.BY_HAND) & (self.labels != ASIDE)

    def follow_merges(self, labels: np.ndarray) -> np.ndarray:
        """Labels from before this revision, as the categories that have absorbed them."""
        target = np.arange(max(labels.max(initial=0), 0, *self.merged) + 1)
        target[list(self.merged)] = list(self.merged.values())
        return np.where(labels < 0, labels, target[labels.clip(min=0)])

    def existing(self, labels: np.ndarray) -> np.ndarray:
        """As `follow_merges`, and LOOSE where the category is gone."""
        labels = self.follow_merges(labels)
        return np.where(np.isin(labels, [ASIDE, *(c.id for c in self.categories)]), labels, LOOSE)

    def places_as(self, other: "Sorting") -> bool:
        """Whether each image is in the same category, and was put there by the same hand."""
        return np.array_equal(self.labels, other.labels) and np.array_equal(
            self.placed, other.placed
        )

    def names(self) -> dict[int, str]:
        names = {category.id: category.name for category in self.categories}
        aside = next(n for n in _numbered(ASIDE_NAME) if n not in names.values())
        return names | {ASIDE: aside}

    def with_category(self, name: str | None = None) -> tuple["Sorting", Category]:
        """Add an empty new category; without a name it gets the first free `new-N`."""
        every = (*self.categories, *self.retired)
        taken = [category.name for category in every]
        category = Category(
            id=int(max(self.groups.max(), *self.merged, *(c.id for c in every))) + 1,
            name=next(new_names(taken)) if name is None else self.free_name(name),
            known=False,
            named_by_user=name is not None,
        )
        return replace(self, categories=(*self.categories, category)), category

    def free_name(self, name: str) -> str:
        name = clean_name(name)
        if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
            raise CdadError("A category needs a name, on one line.")
        if len(name) > LONGEST_NAME:
            raise CdadError(f"A category's name can have at most {LONGEST_NAME} characters.")
        if name == self.names()[ASIDE]:
            raise CdadError(f"The name {name!r} is kept for images that are set aside.")
        if self.lookup(name):
            raise CdadError(f"There is already a category called {name!r}. Merge them instead.")
        return name

    def save(self, path: Path) -> None:
        header = {
            "action": self.action,
            "regrouped": self.regrouped,
            "merged": list(self.merged.items()),
            "moved": self.moved,
            "categories": [asdict(category) for category in self.categories],
            "retired": [asdict(category) for category in self.retired],
        }
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["homes"] = np.array([(row, *home) for row, home in self.homes.items()], np.int32)
        if self.spot_check:
            arrays |= {f"spot_{name}": part for name, part in self.spot_check._asdict().items()}
        with atomic.writing(path) as file:
            np.savez_compressed(file, header=json.dumps(header), **arrays)

    @classmethod
    def load(cls, path: Path) -> "Sorting":
        with np.load(path) as archive:
            header = json.loads(str(archive["header"]))
            arrays = dict(archive) if "groups" in archive else _of_format_1(dict(archive))
        # Revisions that were saved before there were such things lack these.
        arrays.setdefault("held", np.zeros(len(arrays["labels"]), np.int8))
        if "spot_rows" in arrays:
            arrays.setdefault("spot_named", np.zeros(0, int))
        spot = [arrays[key] for name in SpotCheck._fields if (key := f"spot_{name}") in arrays]
        return cls(
            categories=tuple(Category(**fields) for fields in header["categories"]),
            action=header["action"],
            regrouped=header.get("regrouped", False),
            homes={row: Home(label, placed) for row, label, placed in arrays["homes"].tolist()},
            retired=tuple(Category(**fields) for fields in header.get("retired", ())),
            merged=dict(header.get("merged", ())),
            moved=tuple(header.get("moved", ())),
            spot_check=SpotCheck(*spot) if spot else None,
            **{name: arrays[name] for name in _ARRAYS},
        )


def _of_format_1(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """There, the category that a set-aside image had left was its runner-up."""
    labels, left = arrays["labels"], arrays["runner_up"]
    rows = np.flatnonzero(labels == ASIDE)
    return arrays | {
        "homes": np.column_stack([rows, left[rows], np.full(len(rows), Placed.BY_MODEL)]),
        "groups": np.where(labels == ASIDE, left, labels),
        "asked": np.zeros(len(labels), bool),
    }


def new_names(taken: Collection[str]) -> Iterator[str]:
    used = {name.casefold() for name in taken}
    return (name for number in itertools.count(1) if (name := f"new-{number}") not in used)


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def first_sorting(classes: list[str], found: Placement, rows: np.ndarray) -> Sorting:
    """Labels below len(classes) are the known classes; the rest are renumbered by falling size."""
    known, labels, runner_up = len(classes), found.labels[rows], found.runner_up[rows]
    new, sizes = np.unique(labels[labels >= known], return_counts=True)
    renumbered = np.full(max(known, labels.max() + 1, runner_up.max() + 1), ASIDE, dtype=np.int32)
    renumbered[:known] = np.arange(known)
    renumbered[new[np.argsort(-sizes, kind="stable")]] = known + np.arange(len(new))
    names = [*classes, *itertools.islice(new_names(classes), len(new))]
    categories = tuple(Category(id_, name, id_ < known) for id_, name in enumerate(names))
    sorting = unedited(categories, renumbered[labels])
    confidence = found.confidence[rows].astype(np.float32)
    return replace(
        sorting, confidence=confidence, runner_up=renumbered[runner_up], unfit=found.unfit[rows]
    )


def unedited(categories: tuple[Category, ...], labels: np.ndarray) -> Sorting:
    """With every image placed by the model, and no confidence worked out yet."""
    return Sorting(
        categories=categories,
        labels=labels.astype(np.int32),
        confidence=np.zeros(len(labels), np.float32),
        runner_up=np.full(len(labels), ASIDE, np.int32),
        placed=np.zeros(len(labels), np.int8),
        unfit=np.zeros(len(labels), bool),
        groups=labels.astype(np.int32),
        asked=np.zeros(len(labels), bool),
        held=np.zeros(len(labels), np.int8),
    )
