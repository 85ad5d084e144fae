"""A report in one HTML file, with no script and nothing to fetch."""

from pathlib import Path

import jinja2
import numpy as np

from cdad.runs import overview
from cdad.runs.folder import MAPS, RunFolder
from cdad.runs.sorting import ASIDE, Placed, Sorting

_MAP_SIZE = np.array([900, 520])
_MARGIN = 40
_MOST_POINTS = 5000  # Rows are in order of content hash, so the first are a random sample.


def report(folder: RunFolder, sorting: Sorting) -> str:
    place = folder.array(MAPS, "target_after")
    place = (place - place.min(axis=0)) / np.maximum(np.ptp(place, axis=0), 1e-9)
    place = (_MARGIN + place * (_MAP_SIZE - 2 * _MARGIN)).round(1)
    cards = overview.cards(folder, sorting, samples=8)
    source = Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True).render(
        summary=overview.summary(sorting),
        manifest=folder.manifest,
        paths=folder.paths,
        corrected=int(np.sum(sorting.placed != Placed.BY_MODEL)),
        aside=int(np.sum(sorting.labels == ASIDE)),
        size=_MAP_SIZE,
        points=[
            (*place[row], overview.colour(int(sorting.labels[row])), folder.paths[row])
            for row in range(min(len(place), _MOST_POINTS))
        ],
        labels=[
            (*np.median(place[sorting.labels == card.id], axis=0), card.name)
            for card in cards
            if card.size
        ],
        cards=cards,
        picture=lambda row: overview.data_url(folder.thumbnail("target", row)),
    )
