"""What the nets' inputs mean, as their statistics on one fixed, made-up task.

A fit records them beside its nets. If the code later gives other values, the nets are being fed
something that they were not fitted to, and a test says so.
"""

import numpy as np
import pandas as pd

from cdad.model.answers import Answers
from cdad.model.classify import Classifier
from cdad.model.clusters import Clusters, close_classes, close_pairs, link_inputs, merge_inputs
from cdad.model.embeddings import DEVIATION, EMBEDDING, MEAN, block_name
from cdad.model.graph import ASIDE, UNASSIGNED, Graph, SourceClasses
from cdad.model.metric_learning import MetricLearner
from cdad.model.net import Inputs, Nets, stacked

RECORD = "inputs.csv"
_SIZES, _KNOWN, _WIDTH = (40, 25, 25, 18, 12, 9, 6), 4, 12


def summary(nets: Nets) -> pd.DataFrame:
    """The mean and the deviation of every input, by net and name."""
    rows = {}
    for net, cases in _inputs(nets).items():
        names = getattr(nets, net).names
        values = np.concatenate([stacked(case, names).reshape(-1, len(names)) for case in cases])
        for name, column in zip(names, values.astype(float).T, strict=True):
            rows[net, name] = column.mean(), column.std()
    table = pd.DataFrame(rows, ["mean", "deviation"]).T
    return table.rename_axis(["net", "input"]).round(4)


def _inputs(nets: Nets) -> dict[str, list[Inputs]]:
    """The clusters and answers are fixed here, so that no decision of a net shapes them."""
    rng = np.random.RandomState(0)  # Unlike a Generator's, this stream never changes.
    labels, truth = np.repeat(range(_KNOWN), 6), np.repeat(range(len(_SIZES)), _SIZES)
    source, target = {}, {}
    for number, kind in enumerate((EMBEDDING, MEAN, DEVIATION)):
        centres, noise = rng.randn(len(_SIZES), _WIDTH), 0.6 + 0.3 * number
        name = block_name("second" if number == 2 else "first", kind)
        source[name] = (centres[labels] + noise * rng.randn(len(labels), _WIDTH) + 0.8).astype("f4")
        target[name] = (centres[truth] + noise * rng.randn(len(truth), _WIDTH)).astype("f4")
        target[name][-3:] = target[name][-4]  # Near-duplicates.
    learner = MetricLearner(source, labels, target)
    space = learner.space(dict.fromkeys(target, 1 / len(target)))
    classes = SourceClasses.of(space.transform(source, "source"), labels)
    rows = np.arange(len(truth))
    graph = Graph.of(space.transform(target, "target"), classes, rows)

    halves = np.where((truth < 3) & (rows % 3 == 1), truth + len(_SIZES), truth)
    whole, first, later = (
        Clusters(graph, truth),
        Clusters(graph, halves),
        Clusters(graph, halves, settled=3),
    )
    assigned = np.select(
        [rows % 17 == 5, rows % 23 == 7, rows % 19 == 9], [UNASSIGNED, ASIDE, 1], truth
    )
    checked = (assigned != UNASSIGNED) & ((rows % 7 == 6) | (assigned != truth))
    homes = np.where(assigned == UNASSIGNED, UNASSIGNED, truth)
    answers = Answers(checked, checked & (rows % 2 == 0), homes, truth == 4)
    classifier = Classifier(graph, assigned, answers, nets)
    scores = classifier.scores(classifier.queries(rows, truth))
    merges = (whole, None), (first, None), (first, whole), (later, None)
    return {
        "merge": [merge_inputs(each, close_pairs(each), reference) for each, reference in merges],
        "link": [link_inputs(each, close_classes(each)) for each in (first, later)],
        "place": [scores.inputs],
        "trust": [classifier.trust_inputs(scores, truth)],
    }
