"""Why one image is where it is: what the classifier weighed, and one sentence about it."""

import numpy as np
from typing_extensions import TypedDict

from cdad.project.assignments import ASIDE, Assignments, Placed
from cdad.project.fitted import ProjectClassifier, examples
from cdad.project.store import Project
from cdad.queries.comparison import untrained_sorting
from cdad.queries.history import listed

_EXAMPLES, _CANDIDATES = 5, 3
Images = list[tuple[int, int]]  # Rows, each with its category.


class Candidate(TypedDict):
    label: int
    share: float  # The classifier's probability, among the categories that it weighed.
    cosine: float  # To the category's centre.
    neighbours: int  # How many of the image's are in it.


class Evidence(TypedDict):
    reason: str
    candidates: list[Candidate]  # Its own category, and then the likeliest others.
    neighbours: Images  # In the target, closest first.
    examples: Images  # In the source.
    untrained: str | None  # Where it would be without training, if the run trained.


def evidence(project: Project, assignments: Assignments, row: int) -> Evidence:
    label, candidates, neighbours = int(assignments.labels[row]), list[Candidate](), Images()
    if label != ASIDE:
        weighed = ProjectClassifier(project, assignments, np.array([row])).weighed(row, label)
        ids, shares, cosines, near = weighed
        near = near[(near < len(assignments.labels)) & (near != row)]
        neighbours = list(zip(near.tolist(), assignments.labels[near].tolist(), strict=True))
        candidates = [
            Candidate(
                label=int(ids[n]),
                share=float(shares[n]),
                cosine=float(cosines[n]),
                neighbours=int(np.sum(assignments.labels[near] == ids[n])),
            )
            for n in np.lexsort((-shares, ids != label))
            if ids[n] != ASIDE
        ][:_CANDIDATES]
    nearest = nearest_examples(project, assignments, project.target.features[row])
    before = untrained_sorting(project, assignments)
    return Evidence(
        reason=_reason(assignments, row, candidates, len(neighbours), nearest),
        candidates=candidates,
        neighbours=neighbours,
        examples=nearest,
        untrained=before.names.get(before.labels[row]) if before else None,
    )


def nearest_examples(project: Project, assignments: Assignments, feature: np.ndarray) -> Images:
    rows, labels = examples(assignments)
    cosines = project.source.features[rows].reshape(-1, len(feature)) @ feature
    ids = assignments.classes.tolist()
    return [(int(rows[n]), ids[labels[n]]) for n in np.argsort(-cosines)[:_EXAMPLES]]


def _reason(
    assignments: Assignments, row: int, candidates: list[Candidate], among: int, nearest: Images
) -> str:
    if not candidates:
        return "It was set aside, so it is in no category."
    names, (own, *others) = assignments.names(), candidates
    name = names[own["label"]]
    if assignments.flawed[row]:
        return f"It seems to be junk, and {name} is only the nearest category."
    if assignments.rejected[row]:
        return f"It fits no category, and {name} is only the nearest."
    facts = [
        (own["neighbours"] * 2 > among, f"{own['neighbours']} of its {among} neighbours are there")
    ]
    facts = facts if among else []
    if others:
        rival = max(others, key=lambda other: other["cosine"])
        is_closer = own["cosine"] >= rival["cosine"]
        nearer = "nearest to that category's centre"
        facts += [
            (
                is_closer,
                f"it is {nearer}" if is_closer else f"{names[rival['label']]} has a nearer centre",
            )
        ]
    if len(labels := [label for _, label in nearest]):
        usual = max(labels, key=labels.count)
        if labels.count(usual) * 2 > len(labels) and (
            usual == own["label"] or own["label"] in assignments.classes
        ):
            facts += [(usual == own["label"], f"its nearest labelled images are {names[usual]}")]
    given = {Placed.BY_HAND: "a person put it there", Placed.WITH_GROUP: "of a merge or a split"}
    if cause := given.get(assignments.placed[row]):
        facts = [(True, cause), *(fact for fact in facts if not fact[0])]
    because, though = (
        listed([text for speaks, text in facts if speaks == side], "and") for side in (True, False)
    )
    because = f"because {because}" if because else "as the likeliest category on the whole"
    return f"It is in {name} {because}{f', although {though}' if though else ''}."
