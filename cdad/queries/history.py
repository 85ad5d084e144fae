"""What was done to a project: each person's edits, and the course of its training."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cdad.common import atomic
from cdad.common.progress import HELD_OUT
from cdad.project.arrays import reading
from cdad.project.assignments import UNASSIGNED
from cdad.project.batches import Role
from cdad.project.folder import LOSSES
from cdad.project.log import CATEGORY, Change, Kind, LogEntry
from cdad.project.store import Project

Curves = dict[str, list[tuple[float, float]]]  # Each one's steps and values.
_MOST_LISTED = 24  # Of one entry's moves.
_LABELS: dict[Role, str] = {"source": "source", "target": "labels"}
_CHANGE_NAMES = {
    "background": "on other backgrounds",
    "crop": "cropped",
    "warp": "warped",
    "flip": "mirrored",
    "turn": "turned",
    "light": "relit",
    "colour": "recoloured",
    "hue": "in other hues",
    "lines": "with other line widths",
}


@dataclass(frozen=True)
class Move:
    """An image that changed its category. The names are as they were at the time."""

    side: Role
    row: int
    path: str
    before: str
    after: str


def history(project: Project) -> pd.DataFrame:
    """Oldest first. An undo is a row of its own, and the row that it takes back stays."""
    found, names = list(with_moves(project))[::-1], project.reviewers()
    entries = [entry for entry, _, _ in found]
    return pd.DataFrame(
        {
            "time": pd.to_datetime([round(1e3 * e.time) for e in entries], unit="ms", utc=True),
            "reviewer": pd.Series([names[entry.reviewer] for entry in entries], dtype=str),
            "action": pd.Series([entry.action for entry in entries], dtype=str),
            "images": np.array([entry.images for entry in entries], int),
            "moves": pd.Series([_in_words(moves, count) for _, moves, count in found], dtype=str),
        }
    )


def with_moves(project: Project, skip: int = 0) -> Iterator[tuple[LogEntry, list[Move], int]]:
    """The entries from the newest back, each with its first moves and the number of all of them."""
    last, assignments = project.log.latest()
    after = (
        assignments.names() | {c.id: c.name for c in assignments.retired} | {UNASSIGNED: "no label"}
    )
    for index, entry in enumerate(project.log.entries("kind != 'start' AND id <= ?", last)):
        change = project.log.change(entry)
        facts = change.facts_about(CATEGORY)
        before = after | {id_: then[1] for id_, (then, _) in facts.items() if then}
        if index >= skip:
            yield entry, *_moves(project, entry.kind, change, before, after)
        after = before


def _moves(
    project: Project, kind: Kind, change: Change, before: dict[int, str], after: dict[int, str]
) -> tuple[list[Move], int]:
    """What a person moved comes before what followed. A batch's own images have only arrived."""
    moves, count = [], 0
    for side, array in _LABELS.items():
        if (cells := change.cells.get(array)) is None:
            continue
        items = project.items[side]
        rows, there = items.find(cells.ids)
        ids, old, new = (values[there] for values in cells)
        moved = np.flatnonzero((old != UNASSIGNED) | (kind != "batch"))
        count += len(moved)
        first = moved[np.argsort(np.isin(ids[moved], change.moved), kind="stable")[:_MOST_LISTED]]
        moves += [
            Move(side, int(rows[n]), path, before[old[n]], after[new[n]])
            for n, path in zip(first, items.paths_of(rows[first]), strict=True)
        ]
    return moves[:_MOST_LISTED], count


def _in_words(moves: list[Move], count: int) -> str:
    told = [f"{move.path} from {move.before} to {move.after}" for move in moves]
    if count > len(moves):
        told.append(f"and {count - len(moves):,} more")
    return "; ".join(told)


def curves(project: Project) -> Curves:
    with reading(project.model_folder / LOSSES) as file:
        return atomic.read_json(file)


def reason(project: Project) -> str:
    """Why it trained or did not, if the settings left that to the run."""
    return project.training_facts.get("reason", "")


def setback(project: Project) -> str | None:
    """If checkpoint selection took some or all of the training back."""
    course = project.course
    if course.get("kept") == course.get("done"):
        return None
    harm = f"did worse on the {course['held_out']:,} labelled images that were held out"
    if course["harm"] == "collapse":
        harm = "ran categories together"
    elif course["harm"] == "lost":
        harm = "took many images out of the known classes"
    if not course["kept"]:
        return f"Training {harm}, so the untrained features were kept."
    return f"Training {harm} after step {course['kept']:,}, so the state at that step was kept."


def account(project: Project) -> list[str]:
    """Empty for a run that was told not to train, or did not record how it went."""
    course, lines = project.course, [*filter(None, [reason(project)])]
    if not course.get("planned"):
        return lines
    if "taught" in project.training_facts:
        taught = project.training_facts["taught"]
        images = "image" if taught == 1 else "images"
        lines.append(f"It was trained again, with {taught:,} checked {images}.")
    if course["done"] < course["planned"]:
        lines.append(f"Training was stopped at step {course['done']:,} of {course['planned']:,}.")
    lines.append(setback(project) or _progress(project, course))
    if names := [_CHANGE_NAMES[change] for change in course["changes"]]:
        lines.append(f"It also saw the images {listed(names, 'or')}.")
    return lines


def listed(parts: list[str], joint: str) -> str:
    """As in "a, b and c"."""
    return f" {joint} ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def _progress(project: Project, course: dict[str, Any]) -> str:
    if not course["held_out"]:
        why = "There were too few" if project.config.train.guard else "The settings hold out no"
        return f"{why} labelled images to check the training on."
    (_, first), (_, last) = (curves(project)[HELD_OUT][index] for index in (0, -1))
    return (
        f"Of {course['held_out']:,} labelled images that were held out, {first:.0%} were "
        f"recognised before training, and {last:.0%} after it."
    )
