"""The evidence for how much each view should count."""

from collections.abc import Mapping

import numpy as np

from cdad.model.geometry import centroids, evenly_spaced, middle, nearest
from cdad.model.known import average_precision
from cdad.model.net import Cues
from cdad.model.pile import agreement
from cdad.model.space import DIRECTIONS, KINDS, Views, backbone_of, kind_of, view_name

_MOST_ASKED = 300
_NEIGHBOURS = 3


def weigh_cues(
    labelled: Views, labels: np.ndarray, pile: Views, shifts: Mapping[str, float]
) -> Cues:
    """An entry for each view. They are unit features that were not learned from the labels."""
    asked = evenly_spaced(len(next(iter(pile.values()))), _MOST_ASKED)
    cosines = {name: rows[asked] @ rows.T for name, rows in pile.items()}
    standard = {name: (c - c.mean()) / (c.std() + 1e-6) for name, c in cosines.items()}
    near = {
        name: nearest(rows[asked], rows, _NEIGHBOURS + 1)[0][:, -_NEIGHBOURS:]
        for name, rows in pile.items()
    }

    def support(judge: str, name: str) -> float:
        return float(np.take_along_axis(standard[judge], near[name], axis=1).mean())

    def evidence(name: str) -> dict[str, float]:
        rows, classes = pile[name], centroids(labelled[name], labels)
        others = [other for other in pile if other != name] or [name]
        return {
            "precision": float(np.nan_to_num(average_precision(labelled[name], labels))),
            # Labels alone cannot show what survives a change of style. The pile can.
            "agreement": agreement(rows[asked], rows[near[name]], classes),
            "match": middle((rows[asked] @ classes.T).max(axis=0), share=0.7),
            "shift": np.log(shifts[name] + 0.02),
            "closeness": float(np.take_along_axis(cosines[name], near[name], axis=1).mean()),
            "spread": float(cosines[name].std()),
            "others like its neighbours": float(np.mean([support(o, name) for o in others])),
            "it likes others' neighbours": float(np.mean([support(name, o) for o in others])),
        }

    found = [evidence(name) for name in pile]
    cues: dict[str, np.ndarray | float] = {}
    for cue in found[0]:
        values = np.array([one[cue] for one in found])
        cues |= {f"mean {cue}": values.mean(), cue: values - values.mean()}
    kinds = np.array([kind_of(name) for name in pile])
    return (
        cues
        | {f"is {kind}": kinds == kind for kind in KINDS}
        | {
            "reads words": np.array([view_name(backbone_of(n), DIRECTIONS) in pile for n in pile]),
            "examples": np.log1p(middle(np.bincount(labels))),
            "classes": np.log1p(labels.max(initial=-1) + 1),
            "rows": np.log(len(asked)),
        }
    )
