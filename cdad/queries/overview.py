"""What the page, the report and the command line say about a run."""

import base64
import colorsys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from cdad.model.geometry import evenly_spaced
from cdad.project.arrays import Rows
from cdad.project.assignments import ASIDE, UNASSIGNED, Assignments, stamp
from cdad.project.folder import SKIPPED
from cdad.project.store import Project
from cdad.project.table import category_sizes, counted_labels, counted_rows, suggestions
from cdad.queries.history import account
from cdad.queries.quality import describe_features, review

_MOST_LISTED = 30
_MOST_COMPARED = 100
_FIRST_COLOURS = "3b82f6 f97316 16a34a e11d48 9333ea 0891b2 ca8a04 db2777 65a30d a16207"


@dataclass(frozen=True)
class Card:
    id: int
    name: str
    known: bool
    size: int  # Of its gallery, which also holds no-fit rows and further copies of a file.
    count: int  # How many count in it.
    colour: str
    suggestions: list[str]
    previews: list[int]
    group: str


def colour(category_id: int) -> str:
    """A function of the id alone, so that a category keeps its colour through every edit."""
    first = _FIRST_COLOURS.split()
    if category_id < len(first):
        return "#94a3b8" if category_id == ASIDE else f"#{first[category_id]}"
    hue, lightness = category_id * 0.618034 % 1, (0.38, 0.5, 0.62)[category_id % 3]
    return "#" + bytes(round(255 * c) for c in colorsys.hls_to_rgb(hue, lightness, 0.65)).hex()


def summary(assignments: Assignments) -> str:
    used = set(pd.unique(counted_labels(assignments)).tolist())
    known = sum(category.known for category in assignments.categories if category.id in used)
    new = sum(not category.known for category in assignments.categories if category.id in used)
    if not any(category.known for category in assignments.categories):
        return f"{new} categor{'y' if new == 1 else 'ies'} found"
    return f"{known} known class{'' if known == 1 else 'es'} found, {new} new"


def outcome(project: Project, assignments: Assignments) -> list[str]:
    """The lines that the command line ends with."""
    lines = [summary(assignments)]
    for card in cards(project, assignments, samples=0)[:_MOST_LISTED]:
        hint = f"  (perhaps {', '.join(card.suggestions)})" if card.suggestions else ""
        lines.append(f"{card.count:7,}  {card.name}{hint}")
    if len(assignments.categories) > _MOST_LISTED:
        lines.append(f"         and {len(assignments.categories) - _MOST_LISTED} more")
    if unfit := category_sizes(project, assignments).get(UNASSIGNED):
        lines.append(f"{unfit:,} image(s) fit no category, and are flagged no-fit.")
    if copies := int(np.sum(~counted_rows(project, assignments))):
        lines.append(f"{copies:,} image(s) are copies of others, and are not counted.")
    if flawed := int(assignments.flawed.sum()):
        lines.append(f"{flawed:,} image(s) seem to be junk, which cdad findings lists.")
    if skipped := len(project.skipped()):
        lines.append(f"{skipped:,} file(s) were skipped. {SKIPPED} says why.")
    quality = review(project, assignments)
    lines += [describe_features(project), *account(project)]
    if quality.expected is None:
        lines.append("There are too few images to say how many are likely to be right.")
    else:
        lines.append(f"About {quality.expected:.0%} of the images are likely to be right.")
    if proven := quality.interval:
        lines.append(f"A spot check puts it between {proven.low:.1%} and {proven.high:.1%}.")
    return lines + [f"Warning: {warning}" for warning in quality.warnings]


def previews(features: np.ndarray | Rows, rows: np.ndarray, count: int) -> list[int]:
    """The most typical row, then those that stand for most of the rest, and last the oddest."""
    if not (count and len(rows := rows[evenly_spaced(len(rows), _MOST_COMPARED)])):
        return []
    members = features[rows]
    likeness = members @ members.T
    covered = np.full(len(rows), -1.0)
    chosen: list[int] = []
    while len(chosen) < min(count, len(rows)):
        last = 0 < len(chosen) == count - 1
        gain = -covered if last else np.maximum(likeness, covered).sum(axis=1)
        gain[chosen] = -np.inf
        chosen.append(int(gain.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return rows[chosen].tolist()


def cards(
    project: Project, assignments: Assignments, samples: int, within: np.ndarray | None = None
) -> list[Card]:
    """New categories first, since they are what needs a look, and then by falling size.

    `within` masks the rows that the cards are about.
    """
    words, found = suggestions(project, assignments), []
    counts = category_sizes(project, assignments, True if within is None else within)
    for category in assignments.categories:
        rows = assignments.members[category.id]
        rows = rows if within is None else rows[within[rows]]
        shown = rows[~assignments.rejected[rows]]
        shown = shown if len(shown) else rows
        choose = partial(previews, project.target.features, shown, samples)
        found.append(
            Card(
                id=category.id,
                name=category.name,
                known=category.known,
                size=len(rows),
                count=counts.get(category.id, 0),
                colour=colour(category.id),
                suggestions=words.get(category.id, []),
                previews=project.remembered((Card, category.id, samples), stamp(shown), choose),
                group=category.group,
            )
        )
    return sorted(found, key=lambda card: (card.known, -card.count, card.id))


def data_url(jpeg: bytes) -> str:
    """Pictures travel inside the page's own replies, so there is no URL for anyone to guess."""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
