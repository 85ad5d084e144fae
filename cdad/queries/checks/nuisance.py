"""Categories that follow how the pictures were taken, more than what they show."""

import numpy as np

from cdad.model.geometry import evenly_spaced, means, renumber
from cdad.project.assignments import ASIDE, Assignments
from cdad.project.batches import Items
from cdad.project.store import Project
from cdad.queries.checks.found import Found, is_too_small

_MOST_MEASURED = 400
_FOLLOWED = 0.85  # The share of a trait's variance that the categories explain,
_BEYOND_THE_CLASSES = 0.4  # and by how much more than the labelled classes do.
# Each cause's traits, and a difference in them that a person would not notice.
_CAUSES = {
    "lighting": (["brightness"], 0.03),
    "background": (["border"], 0.03),
    "camera": (["shape", "detail"], 0.02),
}


def check(project: Project, assignments: Assignments) -> Found:
    if is_too_small(assignments):
        return Found()
    labels, followed = np.where(assignments.flawed, ASIDE, assignments.labels), []
    for cause, (traits, unnoticed) in _CAUSES.items():
        share = _explained(project.target, traits, labels, unnoticed)
        usual = _explained(project.source, traits, assignments.source, unnoticed=0)
        if share > _FOLLOWED and share - usual > _BEYOND_THE_CLASSES:
            followed.append(cause)
    if not followed:
        return Found()
    return Found(
        warning=f"The categories follow the {' and '.join(followed)} much more than the labelled "
        "classes do. Merge those that show the same thing, or sort each camera's or setting's "
        "images on their own."
    )


def _explained(items: Items, traits: list[str], labels: np.ndarray, unnoticed: float) -> float:
    """The adjusted share of the variance that lies between the groups."""
    rows = evenly_spaced(len(items), _MOST_MEASURED)
    rows = rows[labels[rows] >= 0]
    groups = renumber(labels[rows])
    spare = len(groups) - groups.max(initial=-1) - 1
    if spare < 2:
        return 0
    values = np.column_stack([items.traits[rows][name] for name in traits]).astype(np.float32)
    within = np.square(values - means(values, groups)[groups]).sum() / spare
    return 1 - (within + unnoticed**2 + 1e-9) / (values.var(axis=0, ddof=1).sum() + 1e-9)
