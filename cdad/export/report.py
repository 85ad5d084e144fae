"""A report in one HTML file, with no script and nothing to fetch."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from cdad.intake.metadata import CUT_COLUMNS
from cdad.model.geometry import evenly_spaced
from cdad.project.assignments import ASIDE, UNASSIGNED, Assignments, Placed
from cdad.project.edits.cleaning import KINDS
from cdad.project.edits.regrouping import Level, at_level
from cdad.project.store import Project
from cdad.project.table import counted_labels, counted_rows, rows_of_batch
from cdad.queries import overview, quality
from cdad.queries.census import category_quality
from cdad.queries.counts import counts
from cdad.queries.findings import findings, paths_in
from cdad.queries.levels import BATCH, levels_of

_MAP_SIZE = np.array([900, 520])
_MARGIN = 40
_LETTER, _LINE = 8.5, 16  # The room that a name on the map takes, in pixels.
_MOST_POINTS = 5000
_MOST_FINDINGS, _MOST_TABLES, _MOST_LEVELS = 48, 6, 24


def report(
    project: Project, assignments: Assignments, rows: np.ndarray, level: Level, batch: str | None
) -> str:
    """Shows these `rows`. The counts and the findings are those of `batch`, or of all batches."""
    within = rows_of_batch(project, batch)
    figures = _figures(project, assignments, level, batch)
    assignments = at_level(assignments, level)
    shown = np.isin(np.arange(len(assignments.labels)), rows)
    once = counted_rows(project, assignments)
    counted = np.where(shown & once, counted_labels(assignments), ASIDE)
    place = project.target.places[:]
    place = (place - place.min(axis=0)) / np.maximum(np.ptp(place, axis=0), 1e-9)
    place[:, 1] = 1 - place[:, 1]  # The same way up as in the page.
    place = (_MARGIN + place * (_MAP_SIZE - 2 * _MARGIN)).round(1)
    cards = overview.cards(project, assignments, 8, counted >= 0)
    source = Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True).render(
        summary=overview.summary(
            replace(assignments, labels=np.where(within & once, assignments.labels, ASIDE))
        ),
        manifest=project.manifest,
        **figures,
        batch=batch,
        images=int(within.sum()),
        batches=[b.name for b in project.target.batches if shown[project.target.rows(b)].any()],
        paths=project.target.paths,
        corrected=int(np.sum(assignments.placed[within] != Placed.BY_MODEL)),
        aside=int(np.sum(assignments.labels[within] == ASIDE)),
        size=_MAP_SIZE,
        points=[
            (*place[row], overview.colour(int(assignments.labels[row])), project.target.paths[row])
            for row in np.sort(rows)[evenly_spaced(len(rows), _MOST_POINTS)]
        ],
        labels=_labels(place, counted, cards),
        cards=cards,
        shown=int(shown.sum()),
        facts={card.id: _facts(assignments, counted == card.id) for card in cards if card.count},
        named={category.id for category in assignments.categories if category.named_by_user},
        unfit=np.flatnonzero(counted == UNASSIGNED).tolist(),
        picture=lambda row, side="target": overview.data_url(project.items[side].thumbnail(row)),
    )


def _figures(
    project: Project, assignments: Assignments, level: Level, batch: str | None
) -> dict[str, Any]:
    found, within = findings(project, assignments), rows_of_batch(project, batch)
    if batch is not None:
        found = [each for each in found if each.side == "target" and within[each.row]]
    by_kind = {kind: [each for each in found if each.kind == kind] for kind in KINDS}
    shown = {kind: own[:_MOST_FINDINGS] for kind, own in by_kind.items() if own}
    columns = [
        name
        for name in (BATCH, *project.column_names())
        if name not in CUT_COLUMNS[1:] and 1 < len(levels_of(project, name).values) <= _MOST_LEVELS
    ]
    tables = [
        counts(project, assignments, by, level, batch) for by in (None, *columns[:_MOST_TABLES])
    ]
    categories = category_quality(assignments, counted_rows(project, assignments), level, within)
    return {
        "quality": quality.review(project, assignments, level=level),
        "names": assignments.names(),
        "findings": [(kind, len(by_kind[kind]), own) for kind, own in shown.items()],
        "path_of": paths_in(project, [each for own in shown.values() for each in own]),
        "counts": [
            (table, table.changes()) for table in tables if not table.by or len(table.count) > 1
        ],
        "measured": categories.dropna().to_dict("records"),
    }


def _facts(assignments: Assignments, rows: np.ndarray) -> str:
    return (
        f"Mean confidence {assignments.confidence[rows].mean():.0%}. "
        f"{assignments.by_hand[rows].sum():,} checked by a person."
    )


def _labels(
    place: np.ndarray, counted: np.ndarray, cards: list[overview.Card]
) -> list[tuple[float, float, str]]:
    """Larger categories first. A name that would lie on an earlier one is left out."""
    labels: list[tuple[float, float, str]] = []
    for card in sorted((card for card in cards if card.count), key=lambda card: -card.count):
        x, y = np.median(place[counted == card.id], axis=0)
        half = min(_LETTER * len(card.name), _MAP_SIZE[0]) / 2
        x = np.clip(x, half, _MAP_SIZE[0] - half)
        if all(
            abs(y - other_y) > _LINE or abs(x - other_x) > half + _LETTER * len(other) / 2
            for other_x, other_y, other in labels
        ):
            labels.append((x, y, card.name))
    return labels
