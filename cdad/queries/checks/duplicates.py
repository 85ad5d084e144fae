"""Later copies of a picture: in a later batch, or after it by path. The source comes first."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cdad.project.sorting import ASIDE, Sorting
from cdad.project.store import Project
from cdad.queries.checks.found import Finding, Found
from cdad.queries.checks.twins import twins


def check(project: Project, sorting: Sorting) -> Found:
    source, target, pairs = project.source, project.target, twins(project)
    ids, places = np.unique(np.r_[pairs["one"], pairs["other"]], return_inverse=True)
    if not len(ids):
        return Found()
    links = sparse.coo_matrix((pairs["likeness"], places.reshape(2, -1)), (len(ids),) * 2).tocsr()
    table = pd.DataFrame({"picture": connected_components(links, directed=False)[1]})
    table["score"] = links.maximum(links.T).max(axis=1).toarray().ravel().clip(max=1)
    sides = []
    present = {"source": sorting.source >= 0, "target": sorting.labels != ASIDE}
    for side, items in (("source", source), ("target", target)):
        rows, there = items.find(ids)
        own = table[there].assign(side=side, row=rows, batch=items.batch_numbers(rows))
        sides.append(own.assign(path=items.paths_of(rows))[present[side][rows]])
    table = pd.concat(sides).sort_values(["side", "batch", "path"])
    firsts = table.groupby("picture").transform("first")
    # One folder may be both the source and the pile.
    is_itself = (table["path"] == firsts["path"]) & _share_a_place(project)
    later = ((table["side"] != firsts["side"]) | (table["row"] != firsts["row"])) & ~is_itself
    copies = zip(table[later].itertuples(), firsts[later].itertuples(), strict=True)
    return Found(
        [
            Finding(copy.side, copy.row, "duplicate", copy.score, twin=(first.side, first.row))
            for copy, first in copies
        ]
    )


def _share_a_place(project: Project) -> bool:
    sides = project.source.batches[:1], project.target.batches[:1]
    return len({batch.details.location for side in sides for batch in side}) == 1
