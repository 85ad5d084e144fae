"""Questions about whole categories: are these two the same?"""

import numpy as np
from scipy.special import expit

from cdad.model.clusters import Clusters, close_classes, close_pairs, link_inputs, merge_inputs
from cdad.project.assignments import Assignments, Placed
from cdad.project.fitted import ProjectClassifier
from cdad.project.store import Project

_LEAST_CHANCE = 0.2
_MOST = 5


def likely_pairs(project: Project, assignments: Assignments) -> list[tuple[int, int]]:
    """The ids of a nameless category and of one that it may be, by the images at stake.

    A person has not touched the first. They have seen the others, and kept them apart.
    """
    touched = set(np.unique(assignments.labels[assignments.placed != Placed.BY_MODEL]).tolist())
    nameless = {c.id for c in assignments.categories if not c.named} - touched
    if not nameless & assignments.sizes.keys():
        return []
    fitted = ProjectClassifier(project, assignments)
    model = fitted.classifier
    labels = np.unique(model.labels[model.labels >= 0])
    groups = np.where(model.labels >= 0, np.searchsorted(labels, model.labels), -1)
    clusters, found = Clusters(model.graph, groups), []
    if (pairs := close_pairs(clusters)).size:
        logits = model.nets.merge(merge_inputs(clusters, pairs))
        found += [(*labels[pairs], logits), (*labels[pairs[::-1]], logits)]
    if len(clusters.classes):
        classes = close_classes(clusters)
        logits = model.nets.link(link_inputs(clusters, classes))
        found.append((labels.repeat(classes.shape[1]), classes.ravel(), logits.ravel()))

    sizes, worth = assignments.sizes, dict[tuple[int, int], float]()
    for own, others, logits in found:
        ids = (fitted.labels.ids(each).tolist() for each in (own, others))
        for first, second, chance in zip(*ids, expit(logits).tolist(), strict=True):
            is_smaller = (sizes.get(first, 0), first) < (sizes.get(second, 0), second)
            is_open = first in nameless and (is_smaller or second not in nameless)
            if is_open and chance > _LEAST_CHANCE and second not in assignments.merged:
                at_stake = chance * sizes.get(first, 0)
                worth[first, second] = max(worth.get((first, second), 0), at_stake)
    return sorted(worth, key=lambda pair: -worth[pair])[:_MOST]
