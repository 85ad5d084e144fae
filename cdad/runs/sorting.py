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

from cdad import atomic
from cdad.errors import CdadError
from cdad.intake.classes import clean_name

ASIDE = -1
ASIDE_NAME = "set-aside"
LONGEST_NAME = 100
_ARRAYS = ("labels", "confidence", "runner_up", "placed", "unfit")


class Placed(IntEnum):
    """Who put an image where it is. Refit moves only what the model placed."""

    BY_MODEL = 0
    WITH_GROUP = 1  # By a merge or a split, without being looked at.
    BY_HAND = 2


@dataclass(frozen=True)
class Category:
    id: int
    name: str
    known: bool
    named_by_user: bool = False


class Home(NamedTuple):
    """Where a set-aside image was, and who had put it there."""

    label: int
    placed: int


@dataclass(frozen=True)
class Sorting:
    """The arrays have one entry for each target row, and are never changed in place."""

    categories: tuple[Category, ...]
    labels: np.ndarray  # Category ids, or ASIDE.
    confidence: np.ndarray
    runner_up: np.ndarray
    placed: np.ndarray
    unfit: np.ndarray
    action: str = ""  # The edit that led here, for the undo button.
    homes: Mapping[int, Home] = field(default_factory=dict)  # By row.
    retired: tuple[Category, ...] = ()  # Gone, but still the home of a set-aside image.

    def lookup(self, name: str) -> Category | None:
        wanted = clean_name(name)
        return next((category for category in self.categories if category.name == wanted), None)

    def find(self, name: str) -> Category:
        category = self.lookup(name)
        if category is None:
            raise CdadError(f"There is no category called {name!r}.")
        return category

    def namesake(self, name: str, besides: Category | None = None) -> Category | None:
        """The category that a person would take `name` for, whatever its case."""
        wanted = clean_name(name).casefold()
        others = [c for c in (self.lookup(name), *self.categories) if c and c != besides]
        return next((category for category in others if category.name.casefold() == wanted), None)

    def rows(self, category: Category) -> np.ndarray:
        return np.flatnonzero(self.labels == category.id)

    def names(self) -> dict[int, str]:
        names = {category.id: category.name for category in self.categories}
        aside = next(n for n in _numbered(ASIDE_NAME) if n not in names.values())
        return names | {ASIDE: aside}

    def with_category(self, name: str | None = None) -> tuple["Sorting", Category]:
        """Add an empty new category; without a name it gets the first free `new-N`."""
        every = (*self.categories, *self.retired)
        taken = [category.name for category in every]
        category = Category(
            id=max(category.id for category in every) + 1,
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
            "categories": [asdict(category) for category in self.categories],
            "retired": [asdict(category) for category in self.retired],
        }
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["homes"] = np.array([(row, *home) for row, home in self.homes.items()], np.int32)
        with atomic.writing(path) as file:
            np.savez_compressed(file, header=json.dumps(header), **arrays)

    @classmethod
    def load(cls, path: Path) -> "Sorting":
        with np.load(path) as archive:
            header = json.loads(str(archive["header"]))
            arrays = {name: archive[name] for name in _ARRAYS}
            homes = archive["homes"] if "homes" in archive else _homes_of_format_1(arrays)
        return cls(
            categories=tuple(Category(**fields) for fields in header["categories"]),
            action=header["action"],
            homes={row: Home(label, placed) for row, label, placed in homes.tolist()},
            retired=tuple(Category(**fields) for fields in header.get("retired", ())),
            **arrays,
        )


def _homes_of_format_1(arrays: dict[str, np.ndarray]) -> np.ndarray:
    """There, the category that an image had left was its runner-up."""
    rows = np.flatnonzero(arrays["labels"] == ASIDE)
    return np.column_stack([rows, arrays["runner_up"][rows], np.full(len(rows), Placed.BY_MODEL)])


def new_names(taken: Collection[str]) -> Iterator[str]:
    used = {name.casefold() for name in taken}
    return (name for number in itertools.count(1) if (name := f"new-{number}") not in used)


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def first_sorting(
    classes: list[str], labels: np.ndarray, confidence: np.ndarray, runner_up: np.ndarray
) -> Sorting:
    """Labels below len(classes) are the known classes; the rest are renumbered by falling size."""
    known = len(classes)
    found, sizes = np.unique(labels[labels >= known], return_counts=True)
    renumbered = np.full(max(known, labels.max() + 1, runner_up.max() + 1), ASIDE, dtype=np.int32)
    renumbered[:known] = np.arange(known)
    renumbered[found[np.argsort(-sizes, kind="stable")]] = known + np.arange(len(found))
    names = [*classes, *itertools.islice(new_names(classes), len(found))]
    return Sorting(
        categories=tuple(Category(id_, name, id_ < known) for id_, name in enumerate(names)),
        labels=renumbered[labels],
        confidence=confidence.astype(np.float32),
        runner_up=renumbered[runner_up],
        placed=np.zeros(len(labels), dtype=np.int8),
        unfit=np.zeros(len(labels), dtype=bool),
    )
