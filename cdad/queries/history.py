"""Who did what to a project."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdad.project.batches import Role
from cdad.project.changes import CATEGORY, Change
from cdad.project.log import Entry, Kind
from cdad.project.sorting import UNASSIGNED
from cdad.project.store import Project

_MOST_LISTED = 24  # Of one entry's moves.
_LABELS: dict[Role, str] = {"source": "source", "target": "labels"}


class Move(NamedTuple):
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


def with_moves(project: Project, skip: int = 0) -> Iterator[tuple[Entry, list[Move], int]]:
    """The entries from the newest back, each with its first moves and the number of all of them."""
    last, sorting = project.log.latest()
    after = sorting.names() | {c.id: c.name for c in sorting.retired} | {UNASSIGNED: "no label"}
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
    listed = [f"{move.path} from {move.before} to {move.after}" for move in moves]
    if count > len(moves):
        listed.append(f"and {count - len(moves):,} more")
    return "; ".join(listed)
