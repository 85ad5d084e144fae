"""The kinds of image inside one category, so that a stray few can leave together."""

from typing import Any

import numpy as np

from cdad.model.splitting import best_split
from cdad.project.arrays import Rows
from cdad.queries.overview import previews

_MOST = 4
_FEWEST_TO_CUT, _MOST_TO_CUT = 6, 20_000  # A sub-group travels in the address.
_PREVIEWS = 3


def subgroups(features: Rows, rows: np.ndarray) -> list[dict[str, Any]]:
    """Largest first. Empty if the rows do not come apart."""
    if len(rows) > _MOST_TO_CUT:
        return []
    members, groups = features[rows], [np.arange(len(rows))]
    while len(groups) < _MOST:
        cuts = [
            (*best_split(members, group), index)
            for index, group in enumerate(groups)
            if len(group) >= _FEWEST_TO_CUT
        ]
        if not (cuts := [cut for cut in cuts if len(cut[1])]):
            break
        _, leaving, index = max(cuts, key=lambda cut: cut[0])
        groups[index : index + 1] = [np.setdiff1d(groups[index], leaving), leaving]
    return [
        {"rows": rows[group].tolist(), "previews": previews(features, rows[group], _PREVIEWS)}
        for group in sorted(groups, key=len, reverse=True)
        if len(groups) > 1
    ]
