"""The page's edits. Each says what the person saw, and is refused if that has changed."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, PositiveInt

from cdad.project import claims
from cdad.project.edits import cleaning, regrouping, spot_check, teaching
from cdad.project.edits import corrections as edits
from cdad.project.edits.cleaning import Side
from cdad.project.log import Kind
from cdad.project.sorting import Category, Sorting, stamp
from cdad.queries.findings import CHECKS_OF, findings, listed_copies
from cdad.queries.gallery import Query, matching
from cdad.ui.access import Caller, Refusal
from cdad.ui.calls.of_a_run import OfARun, existing_rows

Images = list[tuple[int, int]]  # Each row, and the category that it was shown in.


class Seen(BaseModel):
    """A category as its card showed it."""

    id: int
    name: str
    stamp: int


class EditCalls(OfARun):
    def __init__(self, caller: Caller, run: str, batches: list[str] | None = None) -> None:
        """`batches` are the keys of those that were shown. Without one, the rows are others."""
        super().__init__(caller, run)
        self._check_named()
        if batches and batches != [b.key for b in self._project.target.batches][: len(batches)]:
            raise _stale("A batch was removed elsewhere in the meantime")

    def move(self, images: Images, to: Seen) -> dict[str, Any]:
        return self._edit(
            lambda now: edits.move(now, self._unmoved(now, images), _named(now, to).name)
        )

    def create(self, images: Images, name: str) -> dict[str, Any]:
        return self._edit(lambda now: edits.move(now, self._unmoved(now, images), _free(now, name)))

    def confirm(self, images: Images) -> dict[str, Any]:
        return self._edit(lambda now: edits.confirm(now, self._unmoved(now, images)))

    def confirm_category(self, category: Seen, query: Query) -> dict[str, Any]:
        """Those of its images that the gallery holds for `query`."""

        def change(now: Sorting) -> Sorting:
            rows = now.rows(now.find(_unchanged(now, category)))
            rows = np.intersect1d(rows, matching(self._editor, now, query))
            # What has been checked stays in its checker's name, and no dispute is settled unseen.
            unchecked = rows[~now.by_hand[rows]]
            if len(rows) and not len(unchecked):
                raise _stale("Those images have all been checked")
            return edits.confirm(now, self._project.with_copies(now, unchecked))

        return self._edit(change)

    def answer(
        self, seen: str, images: Images, to: Seen | str, left_out: Images, skipped: list[int]
    ) -> dict[str, Any]:
        """In Teach. `to` is a category, or the name of a new one."""

        def change(now: Sorting) -> Sorting:
            rows = self._unmoved(now, images)
            return teaching.answered(
                now,
                edits.move(now, rows, _name_of(now, to)),
                self._project,
                rows,
                left_out=self._unmoved(now, left_out).tolist(),
                skipped=existing(now, skipped),
            )

        return self._edit(change, seen)

    def spot_answer(self, images: Images, to: Seen | str) -> dict[str, Any]:
        """A new name is for these images alone. `name_drawn` gives it to their category."""

        def change(now: Sorting) -> Sorting:
            rows = self._drawn(now, images)
            placed = edits.move(now, rows, _name_of(now, to))
            return placed if isinstance(to, str) else spot_check.answered(now, placed, rows)

        return self._edit(change)

    def name_drawn(self, images: Images, name: str) -> dict[str, Any]:
        def change(now: Sorting) -> Sorting:
            row = self._drawn(now, images)[0]
            if now.category(now.labels[row]).named:
                raise _stale("That category was named elsewhere in the meantime")
            return spot_check.named(now, row, _free(now, name))

        return self._edit(change)

    def draw_spot_check(
        self, seen: str, count: PositiveInt, spread: bool = False
    ) -> dict[str, Any]:
        rng = np.random.default_rng()
        return self._edit(lambda now: spot_check.draw(now, count, rng, spread), seen)

    def stop_spot_check(self) -> dict[str, Any]:
        """For a shared project, where the images are not answered in the order of the draw."""
        return self._edit(lambda now: spot_check.stop(now, claims.handed_out(self._project)))

    def set_aside(self, images: Images) -> dict[str, Any]:
        return self._edit(lambda now: edits.set_aside(now, self._unmoved(now, images)))

    def set_copies_aside(self, images: Images) -> dict[str, Any]:
        def change(now: Sorting) -> Sorting:
            rows = self._unmoved(now, images)[: len(dict(images))]
            if len(listed_copies(self._project, now, rows, either=True)) < len(rows):
                raise _stale("That is no longer a duplicate")
            return cleaning.set_aside(now, rows[:0], rows)

        return self._edit(change)

    def set_findings_aside(self, kind: Literal["junk", "duplicate"], count: int) -> dict[str, Any]:
        """All of that kind in the pile, of which the person saw `count`."""

        def change(now: Sorting) -> Sorting:
            found = findings(self._project, now, CHECKS_OF[kind])
            rows = np.array([each.row for each in found if each.side == "target"], int)
            if len(rows) != count:
                raise _stale("The findings were changed elsewhere in the meantime")
            sides = (rows, rows[:0]) if kind == "junk" else (rows[:0], rows)
            return cleaning.set_aside(now, *sides)

        return self._edit(change)

    def dismiss(self, side: Side, row: int, path: str, kind: cleaning.Kind) -> dict[str, Any]:
        items = self._project.items[side]
        if items.paths_of(rows := existing_rows(items, [row])) != [path]:
            raise _stale("A batch was removed elsewhere in the meantime")
        return self._edit(lambda now: cleaning.dismiss(now, side, rows, kind))

    def group(self, categories: list[Seen], under: str, was: str) -> dict[str, Any]:
        """They take the place of the group `was`, if there was one."""

        def change(now: Sorting) -> Sorting:
            old = [c for c in now.categories if was and c.group == was]
            now = regrouping.grouped(now, old, None) if old or not categories else now
            chosen = [_named(now, seen) for seen in categories]
            return regrouping.grouped(now, chosen, under) if chosen else now

        return self._edit(change)

    def bring_back(self, images: Images) -> dict[str, Any]:
        return self._edit(lambda now: edits.bring_back(now, self._unmoved(now, images)))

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
            lambda now: edits.split(now, self._project, _unchanged(now, category), parts)
        )

    def delete_category(self, category: Seen) -> dict[str, Any]:
        if category.id in self._project.sorting().classes:  # Only the owner changes labels.
            self._check_own()
        return self._edit(lambda now: edits.delete(now, _unchanged(now, category)))

    def regroup(self, seen: str, change: Literal[-1, 1]) -> dict[str, Any]:
        def regrouped(now: Sorting) -> Sorting:
            if seen != self._version(self._project.log.last_id()):
                raise _stale("This run was just changed elsewhere")
            return regrouping.regroup(now, self._project, regrouping.count_new(now) + change)

        return self._edit(regrouped, kind="regroup")

    def refit(self, seen: str) -> dict[str, Any]:
        return self._edit(lambda now: teaching.refit(now, self._project), seen)

    def undo(self, seen: str) -> dict[str, Any]:
        return self._saved(self._editor.undo(lambda: self._check_seen(seen))) | {"version": None}

    def _edit(
        self, change: Callable[[Sorting], Sorting], seen: str | None = None, kind: Kind = "edit"
    ) -> dict[str, Any]:
        def checked(now: Sorting) -> Sorting:
            if seen is not None:
                self._check_seen(seen)
            return change(now)

        return self._saved(self._editor.edit(checked, kind))

    def _check_seen(self, version: str) -> None:
        """Other reviewers' edits do not count, or nobody could work beside them."""
        last, entry = self._project.log.last_by(self._editor.own_ids()), version.rpartition(" ")[2]
        if not entry.isdecimal() or (last and last.id > int(entry[:18])):
            raise _stale("This run was just changed elsewhere")

    def _unmoved(self, sorting: Sorting, images: Images) -> np.ndarray:
        """With their copies."""
        rows = existing_rows(self._project.target, list(dict(images)))
        if moved := int(np.sum(sorting.labels[rows] != list(dict(images).values()))):
            which = "That image was" if len(rows) == 1 else f"{moved:,} of those images were"
            raise _stale(f"{which} moved elsewhere in the meantime")
        return self._project.with_copies(sorting, rows)

    def _drawn(self, sorting: Sorting, images: Images) -> np.ndarray:
        rows = self._unmoved(sorting, images)
        if not images or not np.isin(list(dict(images)), spot_check.waiting(sorting)).all():
            raise _stale("That image was answered for elsewhere in the meantime")
        return rows


def existing(sorting: Sorting, rows: list[int]) -> list[int]:
    """An address may name rows that the run does not have."""
    return [row for row in rows if 0 <= row < len(sorting.labels)]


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
