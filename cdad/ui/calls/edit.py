"""The page's edits. Each says what the person saw, and is refused if that has changed."""

import zlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, PositiveInt

from cdad.common.errors import CdadError
from cdad.project.edits import corrections as edits
from cdad.project.edits import spot_check, teaching
from cdad.project.history import CSV_IS_LOCKED
from cdad.project.sorting import Category, Sorting
from cdad.queries.gallery import Query, matching
from cdad.ui.refusal import Refusal
from cdad.ui.site import Site

Images = list[tuple[int, int]]  # Each row, and the category that it was shown in.


class Seen(BaseModel):
    """A category as its card showed it."""

    id: int
    name: str
    stamp: int


def stamp(rows: np.ndarray) -> int:
    """Changes whenever a category's members do."""
    return zlib.crc32(rows.tobytes())


class EditCalls:
    def __init__(self, site: Site, owner: str, run: str) -> None:
        self._history = site.history(site.job(owner, run))
        self._folder = self._history.folder

    def move(self, images: Images, to: Seen) -> dict[str, Any]:
        return self._edit(lambda now: edits.move(now, _unmoved(now, images), _named(now, to).name))

    def create(self, images: Images, name: str) -> dict[str, Any]:
        return self._edit(lambda now: edits.move(now, _unmoved(now, images), _free(now, name)))

    def confirm(self, images: Images) -> dict[str, Any]:
        return self._edit(lambda now: edits.confirm(now, _unmoved(now, images)))

    def confirm_category(self, category: Seen, query: Query) -> dict[str, Any]:
        """Those of its images that the gallery holds for `query`."""

        def change(now: Sorting) -> Sorting:
            rows = now.rows(now.find(_unchanged(now, category)))
            return edits.confirm(now, np.intersect1d(rows, matching(self._history, now, query)))

        return self._edit(change)

    def answer(
        self, seen: str, images: Images, to: Seen | str, left_out: Images, skipped: list[int]
    ) -> dict[str, Any]:
        """In Teach. `to` is a category, or the name of a new one."""

        def change(now: Sorting) -> Sorting:
            rows = _unmoved(now, images)
            return teaching.answered(
                now,
                edits.move(now, rows, _name_of(now, to)),
                self._folder,
                rows,
                left_out=_unmoved(now, left_out).tolist(),
                skipped=existing(now, skipped),
            )

        return self._edit(change, seen)

    def spot_answer(self, images: Images, to: Seen | str) -> dict[str, Any]:
        """A new name is for these images alone. `name_drawn` gives it to their category."""

        def change(now: Sorting) -> Sorting:
            rows = _drawn(now, images)
            placed = edits.move(now, rows, _name_of(now, to))
            return placed if isinstance(to, str) else spot_check.answered(now, placed, rows)

        return self._edit(change)

    def name_drawn(self, images: Images, name: str) -> dict[str, Any]:
        def change(now: Sorting) -> Sorting:
            row = _drawn(now, images)[0]
            if now.category(now.labels[row]).named:
                raise _stale("That category was named elsewhere in the meantime")
            return spot_check.named(now, row, _free(now, name))

        return self._edit(change)

    def draw_spot_check(self, seen: str, count: PositiveInt) -> dict[str, Any]:
        return self._edit(lambda now: spot_check.draw(now, count, np.random.default_rng()), seen)

    def set_aside(self, images: Images) -> dict[str, Any]:
        return self._edit(lambda now: edits.set_aside(now, _unmoved(now, images)))

    def bring_back(self, images: Images) -> dict[str, Any]:
        return self._edit(lambda now: edits.bring_back(now, _unmoved(now, images)))

    def rename(self, category: Seen, name: str) -> dict[str, Any]:
        def change(now: Sorting) -> Sorting:
            renamed = _named(now, category)
            return edits.rename(now, renamed.name, _free(now, name, besides=renamed))

        return self._edit(change)

    def merge(self, category: Seen, into: Seen) -> dict[str, Any]:
        return self._edit(
            lambda now: edits.merge(now, [_unchanged(now, category)], _named(now, into).name)
        )

    def split(self, category: Seen, parts: int) -> dict[str, Any]:
        return self._edit(
            lambda now: edits.split(now, self._folder, _unchanged(now, category), parts)
        )

    def delete_category(self, category: Seen) -> dict[str, Any]:
        return self._edit(lambda now: edits.delete(now, _unchanged(now, category)))

    def regroup(self, seen: str, change: Literal[-1, 1]) -> dict[str, Any]:
        return self._edit(
            lambda now: edits.regroup(now, self._folder, edits.count_new(now) + change), seen
        )

    def refit(self, seen: str) -> dict[str, Any]:
        return self._edit(lambda now: teaching.refit(now, self._folder), seen)

    def undo(self, seen: str) -> dict[str, Any]:
        action = self._history.current().action
        self._history.undo(seen)
        return {"action": f"Undid: {action}"}

    def _edit(
        self, change: Callable[[Sorting], Sorting], seen: str | None = None
    ) -> dict[str, Any]:
        def checked(now: Sorting) -> Sorting:
            if seen not in (None, self._history.version()):
                raise _stale("This run was just changed elsewhere")
            return change(now)

        self._history.edit(checked)
        version, sorting = self._history.latest()
        behind = f". {CSV_IS_LOCKED}" * self._history.csv_is_behind()
        return {"action": sorting.action + behind, "version": version}


def existing(sorting: Sorting, rows: list[int]) -> list[int]:
    """An address may name rows that the run does not have."""
    return [row for row in rows if 0 <= row < len(sorting.labels)]


def _unmoved(sorting: Sorting, images: Images) -> np.ndarray:
    rows, labels = np.array(list(dict(images).items()), dtype=int).reshape(-1, 2).T
    if not np.all((rows >= 0) & (rows < len(sorting.labels))):
        raise CdadError("This run has no such image. Reload the page.")
    if moved := int(np.sum(sorting.labels[rows] != labels)):
        which = "That image was" if len(rows) == 1 else f"{moved:,} of those images were"
        raise _stale(f"{which} moved elsewhere in the meantime")
    return rows


def _drawn(sorting: Sorting, images: Images) -> np.ndarray:
    rows = _unmoved(sorting, images)
    if not len(rows) or not np.isin(rows, spot_check.waiting(sorting)).all():
        raise _stale("That image was answered for elsewhere in the meantime")
    return rows


def _named(sorting: Sorting, seen: Seen) -> Category:
    category = sorting.lookup(seen.name)
    if category is None or category.id != seen.id:
        raise _stale(f"“{seen.name}” was renamed or merged elsewhere in the meantime")
    return category


def _name_of(sorting: Sorting, to: Seen | str) -> str:
    return _free(sorting, to) if isinstance(to, str) else _named(sorting, to).name


def _unchanged(sorting: Sorting, seen: Seen) -> str:
    if stamp(sorting.rows(_named(sorting, seen))) != seen.stamp:
        raise _stale(f"The images in “{seen.name}” were changed elsewhere in the meantime")
    return seen.name


def _free(sorting: Sorting, name: str, besides: Category | None = None) -> str:
    if other := sorting.namesake(name, besides):
        raise Refusal("taken", f"There is already a category called “{other.name}”.", id=other.id)
    return name


def _stale(what: str) -> Refusal:
    return Refusal("stale", f"{what}, so nothing was changed. Have a look, and try again.")
