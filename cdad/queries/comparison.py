"""A project's sorting beside another of the same images: another run's, or its own untrained."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import bdtr

from cdad.common.errors import CdadError
from cdad.model.geometry import sums, unit
from cdad.project.assignments import ASIDE, Assignments, new_names, stamp
from cdad.project.edits.resorting import UNKNOWN, Sorting, first_free, stored_sortings
from cdad.project.edits.spot_check import finished_sample
from cdad.project.store import Project
from cdad.queries import maps

_CHANCE = 0.05


@dataclass(frozen=True)
class Other:
    """Another sorting, with a row for each of this project's. It has this project's ids too."""

    labels: np.ndarray  # UNKNOWN where it lacks the image.
    names: dict[int, str]
    unanswered: np.ndarray  # The labels as they were without any answer about a single image.


@dataclass(frozen=True)
class Difference:
    """The images that are in one category here, and were in another there."""

    other: str
    category: str
    rows: np.ndarray


@dataclass(frozen=True)
class Verdict:
    """How many of some checked images each sorting had right before they were checked."""

    images: int
    own: int
    other: int
    is_random: bool  # Whether they are a spot check's. Only then can one sorting be called better.
    better: Literal["own", "other"] | None


def untrained_sorting(project: Project, assignments: Assignments) -> Other | None:
    """None if the project's model is untrained, or comes from a version that did not keep it."""

    def work_out() -> Other | None:
        if not (stored := stored_sortings(project)):
            return None
        labels, names = stored[0].in_ids(assignments), assignments.names()
        unmatched = np.unique(labels[labels >= first_free(assignments)]).tolist()
        names |= dict(zip(unmatched, new_names(names.values()), strict=False))
        return Other(labels, {id_: name for id_, name in names.items() if id_ != ASIDE}, labels)

    return project.remembered(Other, (stamp(assignments.labels), assignments.categories), work_out)


def sorting_of(other: Project, project: Project, assignments: Assignments) -> Other:
    """Images are matched by their content, so their paths may differ."""
    theirs, content = other.assignments(), project.target.content
    ranked = np.lexsort((theirs.labels == ASIDE, other.target.content))
    rows = ranked[other.target.content[ranked].searchsorted(content).clip(max=len(ranked) - 1)]
    if not (is_shared := (other.target.content[rows] == content) & (content != 0)).any():
        raise CdadError("The two runs have no image in common, so they cannot be compared.")
    claims = {
        category.id: own.id
        for category in theirs.categories
        if category.named and (own := assignments.namesake(category.name)) and own.named
    }
    now, first = (
        np.where(is_shared, labels[rows], UNKNOWN).clip(min=UNKNOWN)
        for labels in (theirs.labels, _unanswered(other, theirs))
    )
    labels, their_names = Sorting(now, claims).in_ids(assignments), theirs.names()
    pairs = zip(*np.unique(labels, return_index=True), strict=True)
    names = {int(id_): their_names[now[row]] for id_, row in pairs if id_ != UNKNOWN}
    return Other(labels, names, Sorting(first, claims).in_ids(assignments))


def _unanswered(project: Project, assignments: Assignments) -> np.ndarray:
    if stored := stored_sortings(project):
        ids = stored[1].in_ids(assignments)
        return np.where(ids >= first_free(assignments), ids + len(assignments.labels), ids)
    return assignments.follow_merges(assignments.groups)


def other_sorting(project: Project, assignments: Assignments, other: Project | None) -> Other:
    """Of `other`, or else the untrained one. A run that did not train is that already."""
    if other:
        return sorting_of(other, project, assignments)
    if found := untrained_sorting(project, assignments):
        return found
    if maps.has_before(project):
        raise CdadError("This run did not keep its untrained sorting. Give another run.")
    return Other(assignments.labels, assignments.names(), assignments.labels)


def comparison_table(project: Project, assignments: Assignments, other: Other) -> pd.DataFrame:
    own, theirs = pd.Series(assignments.labels), pd.Series(other.labels)
    columns = {"category": own.map(assignments.names()), "other": theirs.map(other.names)}
    table = pd.DataFrame({"path": project.target.paths} | columns).fillna("").astype(str)
    return table.sort_values("path", ignore_index=True)


def differences(assignments: Assignments, other: Other) -> list[Difference]:
    """Largest first. Categories that only have other names do not differ."""
    own, names = assignments.labels, assignments.names()
    rows = np.flatnonzero((own != other.labels) & (other.labels >= 0) & (own != ASIDE))
    groups = pd.Series(rows).groupby([other.labels[rows], own[rows]])
    found = [Difference(other.names[a], names[b], part.to_numpy()) for (a, b), part in groups]
    return sorted(found, key=lambda difference: -len(difference.rows))


def verdict(project: Project, assignments: Assignments, other: Other) -> Verdict | None:
    """By the spot check if there is one, and else by all answers that neither was trained on."""
    own = _unanswered(project, assignments)
    usable = assignments.checked & (own >= 0) & (other.unanswered >= 0)
    drawn = finished_sample(assignments)
    is_random = bool(usable[drawn].any())
    if not len(rows := drawn[usable[drawn]] if is_random else np.flatnonzero(usable)):
        return None
    ours, theirs = (labels[rows] == assignments.labels[rows] for labels in (own, other.unanswered))
    lead, split = int(np.sum(ours & ~theirs)), int(np.sum(ours != theirs))
    better: Literal["own", "other"] | None = None
    if is_random and split and 2 * bdtr(min(lead, split - lead), split, 0.5) < _CHANCE:
        better = "own" if 2 * lead > split else "other"
    return Verdict(len(rows), int(ours.sum()), int(theirs.sum()), is_random, better)


def in_words(found: Verdict | None, own: str, other: str) -> str:
    """`own` and `other` are what the two sortings are called."""
    if found is None:
        return "Nothing says yet which of the two is better. A spot check measures both."
    kind = "spot-checked" if found.is_random else "checked"
    counted = (
        f"Of {found.images:,} {kind} image{'' if found.images == 1 else 's'}, {own} had "
        f"{found.own:,} right, and {other} had {found.other:,}."
    )
    if not found.is_random:
        return f"{counted} They were not drawn at random, so a spot check is fairer."
    if found.better is None:
        return f"{counted} That does not tell them apart."
    return f"{counted} So {own if found.better == 'own' else other} is the better one."


def domain_likeness(project: Project, assignments: Assignments, when: maps.When) -> float | None:
    """The mean cosine between a class's centres in the source and in the target, on that map."""
    features, rows = maps.mapped_features(project, when), maps.shown_rows(project, when)
    labels = assignments.source[rows[0]], assignments.labels[rows[1]]
    if not len(shared := np.intersect1d(labels[0][labels[0] >= 0], labels[1])):
        return None
    source, target = (
        unit(sums(side, own, max(own.max(), shared.max()) + 1)[shared])
        for side, own in zip(features, labels, strict=True)
    )
    return float(np.sum(source * target) / len(shared))
