"""The page's edits. Each says what the person saw, and is refused if that has changed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field, PositiveInt
from typing_extensions import TypedDict

from cdad.common.errors import CdadError
from cdad.common.text_files import split_words
from cdad.project import claims
from cdad.project.assignments import Assignments, Category, stamp
from cdad.project.edits import cleaning, naming, regrouping, spot_check, teaching
from cdad.project.edits import corrections as edits
from cdad.project.edits.cleaning import Side
from cdad.project.log import Kind
from cdad.queries import search
from cdad.queries.findings import CHECKS_OF, findings, listed_copies
from cdad.queries.gallery import Query, matching
from cdad.queries.likeness import suggested_groups
from cdad.ui.access import Refusal
from cdad.ui.calls.needs import (
    Desk,
    Images,
    Posted,
    Reviewer,
    Saved,
    Viewer,
    existing_rows,
    without_unknown,
)

_MOST_NAMES = 100
router = APIRouter()


class Seen(BaseModel):
    """A category as its card showed it."""

    id: int
    name: str
    stamp: int


def _same_rows(desk: Reviewer, batches: Posted[list[str] | None] = None) -> Desk:
    """`batches` are the keys of those that were shown. Without one, the rows are others."""
    if batches and batches != [b.key for b in desk.project.target.batches][: len(batches)]:
        raise _stale("A batch was removed or completed in the meantime")
    return desk


Editing = Annotated[Desk, Depends(_same_rows)]


@router.post("/move")
def move(desk: Editing, images: Posted[Images], to: Posted[Seen]) -> Saved:
    return _edit(
        desk, lambda now: edits.move(now, _unmoved(desk, now, images), _named(now, to).name)
    )


@router.post("/create")
def create(desk: Editing, images: Posted[Images], name: Posted[str]) -> Saved:
    return _edit(desk, lambda now: edits.move(now, _unmoved(desk, now, images), _free(now, name)))


@router.post("/confirm")
def confirm(desk: Editing, images: Posted[Images]) -> Saved:
    return _edit(desk, lambda now: edits.confirm(now, _unmoved(desk, now, images)))


@router.post("/confirm_category")
def confirm_category(desk: Editing, category: Posted[Seen], query: Posted[Query]) -> Saved:
    """Those of its images that the gallery holds for `query`."""

    def change(now: Assignments) -> Assignments:
        rows = now.rows(now.find(_unchanged(now, category)))
        rows = np.intersect1d(rows, matching(desk.editor, now, query))
        # What has been checked stays in its checker's name, and no dispute is settled unseen.
        unchecked = rows[~now.by_hand[rows]]
        if len(rows) and not len(unchecked):
            raise _stale("Those images have all been checked")
        return edits.confirm(now, desk.project.with_copies(now, unchecked))

    return _edit(desk, change)


@router.post("/answer")
def answer(
    desk: Editing,
    seen: Posted[str],
    images: Posted[Images],
    to: Posted[Seen | str],
    left_out: Posted[Images],
    skipped: Posted[list[int]],
) -> Saved:
    """In Teach. `to` is a category, or the name of a new one."""

    def change(now: Assignments) -> Assignments:
        rows = _unmoved(desk, now, images)
        return teaching.answered(
            now,
            edits.move(now, rows, _name_of(now, to)),
            desk.project,
            rows,
            left_out=_unmoved(desk, now, left_out).tolist(),
            skipped=without_unknown(now, skipped),
        )

    return _edit(desk, change, seen)


class KindAnswer(BaseModel):
    images: Annotated[Images, Field(min_length=1)]
    to: Seen | str


@router.post("/answer_kinds")
def answer_kinds(
    desk: Editing,
    seen: Posted[str],
    answers: Posted[Annotated[list[KindAnswer], Field(min_length=1, max_length=100)]],
) -> Saved:
    """Several answers in Teach, as one edit."""

    def change(now: Assignments) -> Assignments:
        after, parts = now, [_unmoved(desk, now, each.images) for each in answers]
        for each, rows in zip(answers, parts, strict=True):
            after = edits.move(after, rows, _name_of(after, each.to))
        rows = np.unique(np.concatenate(parts))
        action = f"Sorted {edits.images(rows)} into {edits.where(after, rows)}"
        return teaching.answered(now, replace(after, action=action), desk.project, rows)

    return _edit(desk, change, seen)


@router.post("/spot_answer")
def spot_answer(desk: Editing, images: Posted[Images], to: Posted[Seen | str]) -> Saved:
    """A new name is for these images alone. `name_drawn` gives it to their category."""

    def change(now: Assignments) -> Assignments:
        rows = _drawn(desk, now, images)
        placed = edits.move(now, rows, _name_of(now, to))
        return placed if isinstance(to, str) else spot_check.answered(now, placed, rows)

    return _edit(desk, change)


@router.post("/name_drawn")
def name_drawn(desk: Editing, images: Posted[Images], name: Posted[str]) -> Saved:
    def change(now: Assignments) -> Assignments:
        row = _drawn(desk, now, images)[0]
        if now.category(now.labels[row]).named:
            raise _stale("That category was named elsewhere in the meantime")
        return spot_check.named(now, row, _free(now, name))

    return _edit(desk, change)


@router.post("/draw_spot_check")
def draw_spot_check(
    desk: Editing, seen: Posted[str], count: Posted[PositiveInt], spread: Posted[bool] = False
) -> Saved:
    rng = np.random.default_rng()
    return _edit(desk, lambda now: spot_check.draw(now, count, rng, spread), seen)


@router.post("/stop_spot_check")
def stop_spot_check(desk: Editing) -> Saved:
    """For a shared project, where the images are not answered in the order of the draw."""
    return _edit(desk, lambda now: spot_check.stop(now, claims.handed_out(desk.project)))


@router.post("/set_aside")
def set_aside(desk: Editing, images: Posted[Images]) -> Saved:
    return _edit(desk, lambda now: edits.set_aside(now, _unmoved(desk, now, images)))


@router.post("/set_copies_aside")
def set_copies_aside(desk: Editing, images: Posted[Images]) -> Saved:
    def change(now: Assignments) -> Assignments:
        rows = _unmoved(desk, now, images)[: len(dict(images))]
        if len(listed_copies(desk.project, now, rows, either=True)) < len(rows):
            raise _stale("That is no longer a duplicate")
        return cleaning.set_aside(now, rows[:0], rows)

    return _edit(desk, change)


@router.post("/set_findings_aside")
def set_findings_aside(
    desk: Editing, kind: Posted[Literal["junk", "duplicate"]], count: Posted[int]
) -> Saved:
    """All of that kind in the pile, of which the person saw `count`."""

    def change(now: Assignments) -> Assignments:
        found = findings(desk.project, now, CHECKS_OF[kind])
        rows = np.array([each.row for each in found if each.side == "target"], int)
        if len(rows) != count:
            raise _stale("The findings were changed elsewhere in the meantime")
        sides = (rows, rows[:0]) if kind == "junk" else (rows[:0], rows)
        return cleaning.set_aside(now, *sides)

    return _edit(desk, change)


@router.post("/dismiss")
def dismiss(
    desk: Editing,
    side: Posted[Side],
    row: Posted[int],
    path: Posted[str],
    kind: Posted[cleaning.Kind],
) -> Saved:
    items = desk.project.items[side]
    if items.paths_of(rows := existing_rows(items, [row])) != [path]:
        raise _stale("A batch was removed elsewhere in the meantime")
    return _edit(desk, lambda now: cleaning.dismiss(now, side, rows, kind))


class Suggested(TypedDict):
    name: str
    ids: list[int]


@router.post("/suggested_groups")
def suggest_groups(desk: Viewer) -> list[Suggested]:
    found = suggested_groups(desk.project, desk.project.assignments())
    return [{"name": name, "ids": ids} for name, ids in found]


@router.post("/group")
def group(
    desk: Editing, categories: Posted[list[Seen]], under: Posted[str], was: Posted[str]
) -> Saved:
    """They take the place of the group `was`, if there was one."""

    def change(now: Assignments) -> Assignments:
        old = [c for c in now.categories if was and c.group == was]
        now = regrouping.grouped(now, old, None) if old or not categories else now
        chosen = [_named(now, seen) for seen in categories]
        return regrouping.grouped(now, chosen, under) if chosen else now

    return _edit(desk, change)


@router.post("/bring_back")
def bring_back(desk: Editing, images: Posted[Images]) -> Saved:
    return _edit(desk, lambda now: edits.bring_back(now, _unmoved(desk, now, images)))


@router.post("/rename")
def rename(desk: Editing, category: Posted[Seen], name: Posted[str]) -> Saved:
    def change(now: Assignments) -> Assignments:
        renamed = _named(now, category)
        return edits.rename(now, renamed.name, _free(now, name, besides=renamed))

    return _edit(desk, change)


@router.post("/merge")
def merge(desk: Editing, category: Posted[Seen], into: Posted[Seen]) -> Saved:
    return _edit(
        desk, lambda now: edits.merge(now, [_unchanged(now, category)], _named(now, into).name)
    )


@router.post("/split")
def split(desk: Editing, category: Posted[Seen], parts: Posted[int]) -> Saved:
    return _edit(desk, lambda now: edits.split(now, desk.project, _unchanged(now, category), parts))


@router.post("/split_by_words")
def split_by_words(desk: Editing, category: Posted[Seen], words: Posted[str]) -> Saved:
    names, read = _read(desk, words)
    return _edit(
        desk,
        lambda now: naming.split_by_words(
            now, desk.project, _unchanged(now, category), names, read
        ),
    )


@router.post("/add_classes")
def add_classes(desk: Editing, names: Posted[str]) -> Saved:
    wanted, read = _read(desk, names)
    return _edit(desk, lambda now: naming.add_classes(now, desk.project, wanted, read))


def _read(desk: Desk, typed: str) -> tuple[list[str], naming.Reader]:
    names = naming.distinct_names(split_words(typed), "category")
    if len(names) > _MOST_NAMES:
        raise CdadError(f"That is {len(names):,} names. Give at most {_MOST_NAMES} at a time.")
    with desk.site.heavy:
        return names, search.reader_for(desk.project, names, desk.site.config.device)


@router.post("/delete_category")
def delete_category(desk: Editing, category: Posted[Seen]) -> Saved:
    if category.id in desk.project.assignments().classes:  # Only the owner changes labels.
        desk.caller.job(desk.job.id, "own")
    return _edit(desk, lambda now: edits.delete(now, _unchanged(now, category)))


@router.post("/regroup")
def regroup(desk: Editing, seen: Posted[str], change: Posted[Literal[-1, 1]]) -> Saved:
    def regrouped(now: Assignments) -> Assignments:
        if seen != desk.version(desk.project.log.last_id()):
            raise _stale("This run was just changed elsewhere")
        return regrouping.regroup(now, desk.project, regrouping.count_new(now) + change)

    return _edit(desk, regrouped, kind="regroup")


@router.post("/refit")
def refit(desk: Editing, seen: Posted[str]) -> Saved:
    return _edit(desk, lambda now: teaching.refit(now, desk.project), seen)


@router.post("/undo")
def undo(desk: Editing, seen: Posted[str]) -> Saved:
    return {**desk.saved(desk.editor.undo(lambda: _check_seen(desk, seen))), "version": None}


def _edit(
    desk: Desk,
    change: Callable[[Assignments], Assignments],
    seen: str | None = None,
    kind: Kind = "edit",
) -> Saved:
    def checked(now: Assignments) -> Assignments:
        if seen is not None:
            _check_seen(desk, seen)
        return change(now)

    return desk.saved(desk.editor.edit(checked, kind))


def _check_seen(desk: Desk, version: str) -> None:
    """Other reviewers' edits do not count, or nobody could work beside them."""
    last, entry = desk.project.log.last_by(desk.editor.own_ids()), version.rpartition(" ")[2]
    if not entry.isdecimal() or (last and last.id > int(entry[:18])):
        raise _stale("This run was just changed elsewhere")


def _unmoved(desk: Desk, assignments: Assignments, images: Images) -> np.ndarray:
    """With their copies."""
    rows = existing_rows(desk.project.target, list(dict(images)))
    if moved := int(np.sum(assignments.labels[rows] != list(dict(images).values()))):
        which = "That image was" if len(rows) == 1 else f"{moved:,} of those images were"
        raise _stale(f"{which} moved elsewhere in the meantime")
    return desk.project.with_copies(assignments, rows)


def _drawn(desk: Desk, assignments: Assignments, images: Images) -> np.ndarray:
    rows = _unmoved(desk, assignments, images)
    if not images or not np.isin(list(dict(images)), spot_check.waiting(assignments)).all():
        raise _stale("That image was answered for elsewhere in the meantime")
    return rows


def _named(assignments: Assignments, seen: Seen) -> Category:
    category = assignments.lookup(seen.name)
    if category is None or category.id != seen.id:
        raise _stale(f"“{seen.name}” was renamed or merged elsewhere in the meantime")
    return category


def _name_of(assignments: Assignments, to: Seen | str) -> str:
    return _free(assignments, to) if isinstance(to, str) else _named(assignments, to).name


def _unchanged(assignments: Assignments, seen: Seen) -> str:
    if stamp(assignments.rows(_named(assignments, seen))) != seen.stamp:
        raise _stale(f"The images in “{seen.name}” were changed elsewhere in the meantime")
    return seen.name


def _free(assignments: Assignments, name: str, besides: Category | None = None) -> str:
    if other := assignments.namesake(name, besides):
        said = f"There is already a category called “{other.name}”."
        raise Refusal(said, kind="taken", id=other.id)
    return name


def _stale(what: str) -> Refusal:
    return Refusal(f"{what}, so nothing was changed. Have a look, and try again.", kind="stale")
