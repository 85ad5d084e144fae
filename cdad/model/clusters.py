"""Statistics of clusters, and the inputs that the nets `merge`, `link` and `trust` get of them."""

from functools import cached_property

import numpy as np
from scipy.special import expit

from cdad.model.arrays import best_other, largest, membership
from cdad.model.geometry import (
    SMALLEST_CATEGORY,
    debiased_length,
    halved,
    log_ratio,
    quantile,
    unit,
)
from cdad.model.graph import Graph
from cdad.model.net import Inputs, Net, Nets

_EVEN = 0.25  # The deviation of the log sizes in an even target, beside 1 in a long tail.
_ODD_SHARE = 0.15  # Of the clusters found in an even target, which are fragments or doubles.
_MERGE_CANDIDATES, _LINK_CANDIDATES = 2, 3
_OF_THE_WHOLE = (
    "rows",
    "unevenness",
    "usual rival",
    "confusion",
    "cohesion",
    "examples",
    "agreement",
)
_MOST_HALVED = 20  # The largest categories. Each takes time in every edit.
_SURE = 8  # A logit that stands in where there is nothing to ask.


class Clusters:
    """Clusters of a graph's rows, summed up so that decisions about them need no row.

    `labels` number them. A row with a negative one is in none, and a cluster may be empty.
    The first `settled` are categories of earlier batches.
    """

    def __init__(
        self, graph: Graph, labels: np.ndarray, count: int | None = None, settled: int = 0
    ):
        self.settled = settled
        self.graph, self.classes, self.labels = graph, graph.classes, labels
        # The row that stands for each one: its representative, if that is in the same cluster.
        rows = np.arange(len(labels))
        self.counted = np.where(
            labels[graph.representatives] == labels, graph.representatives, rows
        )
        self.members = membership(np.where(self.counted == rows, labels, -1), count)
        self.totals = self.members @ graph.features
        self.sizes = self.members.getnnz(axis=1).astype(np.float32)
        self.squares = np.square(self.totals).sum(axis=1)
        self.lengths = debiased_length(self.squares, self.sizes)
        self.centres = self.totals / self.lengths[:, None]

    def __len__(self) -> int:
        return len(self.sizes)

    def mean_of(self, values: np.ndarray) -> np.ndarray:
        return self.members @ values / self.sizes.clip(min=1)

    def usual(self, values: np.ndarray) -> float:
        """The median, over rows, of their clusters' values."""
        return quantile(np.repeat(values, self.sizes.astype(int)))

    @cached_property
    def cohesion(self) -> np.ndarray:
        """The mean cosine between two members. A lone row's is that to its neighbours."""
        pairs = self.sizes * (self.sizes - 1)
        alone = self.mean_of(self.graph.closeness)
        return np.where(pairs > 0, (self.squares - self.sizes) / pairs.clip(min=1), alone)

    @cached_property
    def between(self) -> np.ndarray:
        """[clusters, clusters] cosines, and -1 to itself or an empty one."""
        cosines = np.where(self.sizes > 0, self.centres @ self.centres.T, -1)
        np.fill_diagonal(cosines, -1)
        return cosines

    @cached_property
    def to_classes(self) -> np.ndarray:
        """A class of one row has a member's cosine to its centre, which is made up for."""
        alone = np.sqrt(np.clip(self.usual(self.cohesion), 0.3, 1), dtype=np.float32)
        return self.centres @ self.classes.centroids.T / np.where(self.classes.sizes > 1, 1, alone)

    @cached_property
    def standard_scores(self) -> np.ndarray:
        """[clusters, classes]: the mean of the members' standard scores."""
        return self.graph.standard_scores(self.totals / self._at_least_one)

    @cached_property
    def edges(self) -> np.ndarray:
        """[clusters, clusters]: the share of a cluster's neighbours that is in each."""
        return (self.members @ self.graph.adjacency @ self.members.T).toarray() / self._at_least_one

    @cached_property
    def member_counts(self) -> np.ndarray:
        """The sizes, with every near-duplicate."""
        labels = self.labels[self.graph.representatives]
        return np.bincount(labels[labels >= 0], minlength=len(self))

    @cached_property
    def log_sizes(self) -> np.ndarray:
        return np.log(self.sizes.clip(min=1))

    @cached_property
    def usual_size(self) -> float:
        return self.usual(self.log_sizes)

    def oddness(self, sizes: np.ndarray) -> np.ndarray:
        """How much less likely each size is in an even target than in one with a long tail."""
        squares = np.square(np.log(sizes) - self.usual_size)
        narrow = np.exp(-squares / (2 * _EVEN**2) + squares / 2) / _EVEN
        return -np.log((1 - _ODD_SHARE) * narrow + _ODD_SHARE)

    @cached_property
    def evenness(self) -> float:
        """The evidence that the categories are of a size. Then fragments and doubles stand out."""
        return -float(self.oddness(self.sizes[self.sizes > 2]).sum())

    @cached_property
    def inputs(self) -> dict[str, float]:
        """What the nets are told of the clustering as a whole."""
        return self.graph.inputs | {
            "rows": np.log(len(self.graph.pool)),
            "evenness": np.arcsinh(self.evenness),
            "unevenness": self.usual(np.abs(self.log_sizes - self.usual_size)),
            "usual cohesion": self.usual(self.cohesion),
            "usual rival": self.usual(self.between.max(axis=1)),
            "usual isolation": self.usual(self.edges.diagonal()),
            "usual match": quantile(self.to_classes.max(axis=0), share=0.7),
        }

    @property
    def _at_least_one(self) -> np.ndarray:
        return self.sizes.clip(min=1)[:, None]


def close_pairs(clusters: Clusters, allowed: np.ndarray | bool = True) -> np.ndarray:
    """[2, pairs]: each cluster with its closest few. `allowed` is [clusters, clusters]."""
    possible = allowed & np.outer(clusters.sizes, clusters.sizes).astype(bool)
    np.fill_diagonal(possible, False)
    closest = largest(np.where(possible, clusters.between, -np.inf), _MERGE_CANDIDATES)
    chosen = np.zeros_like(possible)
    np.put_along_axis(chosen, closest, True, axis=1)
    chosen &= possible
    return np.stack(np.nonzero(np.triu(chosen | chosen.T)))


def likeliest_pair(clusters: Clusters, merge: Net, allowed: np.ndarray | bool = True) -> list[int]:
    """The two clusters that it is best to merge, if two must be."""
    pairs = close_pairs(clusters, allowed)
    # By the rows at stake, or two large categories would join before a sliver does.
    logits = merge(merge_inputs(clusters, pairs))
    return pairs[:, (-np.tanh(logits / 2) * clusters.sizes[pairs].min(axis=0)).argmin()].tolist()


def merge_inputs(
    clusters: Clusters, pairs: np.ndarray, reference: Clusters | None = None
) -> Inputs:
    """The evidence that the two clusters of each pair are one category.

    Most cosines count beside other cosines, since some targets lie far tighter than others.
    `reference` says what is usual, where `clusters` are halves of it.
    """
    reference = reference or clusters
    small, large = np.where(
        clusters.sizes[pairs[0]] <= clusters.sizes[pairs[1]], pairs, pairs[::-1]
    )
    sizes, cosine, whole = clusters.sizes, clusters.between[small, large], reference.inputs
    product = cosine * clusters.lengths[small] * clusters.lengths[large]
    across, joint = product / (sizes[small] * sizes[large]), sizes[small] + sizes[large]
    is_first = not clusters.settled  # A later batch is no sample of the sizes before it.
    evener = is_first * (
        reference.oddness(sizes[small]) + reference.oddness(sizes[large]) - reference.oddness(joint)
    )
    rivals = best_other(clusters.between, floor=0)
    inputs: dict[str, np.ndarray | float] = {
        "beside classes": log_ratio(cosine, whole["confusion"]),
        "beside clusters": log_ratio(cosine, whole["usual rival"]),
        "across, beside classes": log_ratio(across, whole["cohesion"]),
        "across, beside clusters": log_ratio(across, whole["usual cohesion"]),
        "later": not is_first,
        "one is settled": pairs[0] < clusters.settled,
        "keeps to itself": (pairs[0] < clusters.settled) * clusters.edges[pairs[1], pairs[1]],
        "is settled's neighbour": (pairs[0] < clusters.settled)
        * clusters.edges[pairs[1], pairs[0]],
        "joint size": is_first * (np.log(joint) - reference.usual_size),
        "evener": evener,
        "evener, if even": evener * expit(reference.evenness - 2),
        "evenness": whole["evenness"] * is_first,
        "duplicates": np.log(clusters.member_counts[small].clip(min=1) / sizes[small]),
        "cosine": cosine,
        "classes": np.log1p(len(clusters.classes)),
        "halves": reference is not clusters,
    }
    inputs |= {name: whole[name] for name in _OF_THE_WHOLE}
    for side, own, other in (("small", small, large), ("large", large, small)):
        inputs |= {
            f"{side} size": clusters.log_sizes[own],
            f"{side} size, beside the usual": is_first
            * (clusters.log_sizes[own] - reference.usual_size),
            f"{side} gap": log_ratio(across, clusters.cohesion[own]),
            f"{side} margin": log_ratio(cosine, rivals[own, other]),
            f"{side} neighbours across": np.sqrt(clusters.edges[own, other]),
            f"{side} share of those outside": clusters.edges[own, other]
            / (1.05 - clusters.edges[own, own]),
            f"{side} neighbours within": clusters.edges[own, own],
        }
    squares = clusters.squares[small] + clusters.squares[large] + 2 * product
    return inputs | _class_inputs(clusters, small, large, debiased_length(squares, joint))


def _class_inputs(
    clusters: Clusters, small: np.ndarray, large: np.ndarray, joint_length: np.ndarray
) -> dict[str, np.ndarray]:
    """Two parts of a source class resemble it more together, and another category dilutes it."""
    cosines = np.pad(clusters.to_classes, ((0, 0), (0, 1)))  # A class that nothing resembles.
    best, fit = cosines.argmax(axis=1), cosines.max(axis=1)
    better, worse = np.where(fit[small] > fit[large], (small, large), (large, small))
    theirs, lengths = best[better], clusters.lengths
    together = (
        fit[better] * lengths[better] + cosines[worse, theirs] * lengths[worse]
    ) / joint_length
    share = clusters.sizes[worse] / (clusters.sizes[small] + clusters.sizes[large])
    shortfall = fit - cosines.max(axis=0)[best]
    standard = np.pad(clusters.standard_scores, ((0, 0), (0, 1)))
    first, second = standard[better], standard[worse]
    return {
        "likeness of scores": np.sum(unit(first) * unit(second), axis=1),
        "largest gap in scores": np.abs(first - second).max(axis=1),
        "same best score": first.argmax(axis=1) == second.argmax(axis=1),
        "lower best score": np.minimum(first.max(axis=1), second.max(axis=1)),
        "better fit": fit[better],
        "better fit, beside a match": fit[better] - clusters.inputs["usual match"],
        "owners of two classes": (shortfall[small] == 0) & (shortfall[large] == 0),
        "worse fit": fit[worse],
        "worse fit to the better's class": cosines[worse, theirs],
        "same class": best[small] == best[large],
        "gain in fit": together - fit[better],
        "gain for each row": (together - fit[better]) / np.minimum(3 * share, 1),
        "better shortfall": shortfall[better],
        "worse shortfall": shortfall[worse],
        "its class's confusion": np.append(clusters.classes.confusion, 0)[theirs],
    }


def judged_halves(
    whole: Clusters, labels: np.ndarray, groups: np.ndarray, merge: Net
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut `groups` in two: (each row's half, [2, pairs] of halves, the logits that they merge).

    `labels` are those of `whole`, for all of its rows or only for some.
    """
    halves = halved(whole.graph.features, labels, groups, len(whole))
    numbers, rows = np.unique(halves, return_index=True)
    pairs = np.stack([labels[rows], numbers])[:, numbers >= len(whole)]
    if not pairs.size:
        return halves, pairs, np.zeros(0)
    return halves, pairs, merge(merge_inputs(Clusters(whole.graph, halves), pairs, whole))


def close_classes(clusters: Clusters) -> np.ndarray:
    """[clusters, few]: each cluster's closest source classes."""
    return largest(clusters.to_classes, _LINK_CANDIDATES)


def link_inputs(clusters: Clusters, classes: np.ndarray) -> Inputs:
    """The evidence that each cluster is each of its `classes`, [clusters, few]."""
    known, own = clusters.classes, np.arange(len(clusters))[:, None]
    # A sliver's cosines are mostly noise, so it is nobody's rival.
    counts = (clusters.sizes >= min(3, clusters.sizes.max()))[:, None]
    cosines = clusters.to_classes
    owners = np.where(counts, cosines, -1).argmax(axis=0)
    matched = np.flatnonzero(cosines.argmax(axis=1)[owners] == np.arange(len(known)))
    matches = cosines[owners[matched], matched]
    match = quantile(matches, share=0.6)

    next_class, next_group = best_other(cosines), best_other(np.where(counts, cosines, 0).T).T
    next_best = np.maximum(next_class, next_group)[own, classes]
    cosine, is_owner = cosines[own, classes], owners[classes] == own
    standard = clusters.standard_scores
    return {
        "score": standard[own, classes],
        "score over classes": (standard - best_other(standard))[own, classes],
        "score over clusters": (standard - best_other((standard * counts).T).T)[own, classes],
        "agreement": clusters.inputs["agreement"],
        "cosine": cosine,
        "margin over classes": cosine - next_class[own, classes],
        "margin over clusters": cosine - next_group[own, classes],
        "beside the next best": np.log((cosine + 0.1).clip(min=0.02) / (next_best + 0.1)),
        "examples": np.log(known.sizes[classes]),
        "keeps to itself": clusters.edges.diagonal()[own] * (clusters.settled > 0),
        "share of a match": cosine / max(match, 0.05),
        "beside a match": log_ratio(cosine, match),
        "beside its confusion": log_ratio(cosine, known.confusion[classes]),
        "its confusion": known.confusion[classes],
        "to the owner": np.where(is_owner, 1, clusters.between[own, owners[classes]]),
        "rival": clusters.between.max(axis=1)[own],
        "size": clusters.log_sizes[own],
        "size, beside the usual": (clusters.log_sizes[own] - clusters.usual_size)
        * (not clusters.settled),
        "its cohesion": clusters.cohesion[own],
        "match": match,
        "classes": np.log(len(known)),
        "classes for each cluster": np.log(len(known) / counts.sum()),
        "choose each other": is_owner & (cosines.argmax(axis=1)[own] == classes),
        "later": clusters.settled > 0,
        "spread of matches": match - quantile(matches, share=0.2),
        "classes matched": np.sum(matches > 0.6 * match) / len(known),
    }


def category_inputs(clusters: Clusters, classes: np.ndarray, nets: Nets) -> dict[str, np.ndarray]:
    """What speaks for each cluster as a whole. `classes` is the class it is taken for, or -1."""
    own, other = np.zeros(len(clusters)), np.full(len(clusters), -_SURE, float)
    if len(clusters.classes):
        candidates = np.column_stack([classes.clip(min=0), close_classes(clusters)])
        logits = nets.link(link_inputs(clusters, candidates))
        own = logits[:, 0] * (classes >= 0)
        other = np.max(logits, axis=1, where=candidates != classes[:, None], initial=-_SURE)
    naming = own - np.logaddexp(other, np.where(classes >= 0, 0, -np.inf))

    pairs, joining = close_pairs(clusters), np.full((2, len(clusters)), -_SURE, float)
    if pairs.size:
        logits = nets.merge(merge_inputs(clusters, pairs))
        for row, other_row in (pairs, pairs[::-1]):
            is_larger = clusters.sizes[row] > clusters.sizes[other_row]
            np.maximum.at(joining, (is_larger.astype(int), row), logits)

    one_kind = _holds_one_kind(clusters, nets.merge)

    def overall(values: np.ndarray) -> np.ndarray:
        return np.full(len(clusters), values @ clusters.sizes / max(clusters.sizes.sum(), 1))

    return {
        "rightly named": naming,
        "another's name": other,
        "part of a larger": joining[0],
        "lacks a part": joining[1],
        "holds one kind": one_kind,
        "size, beside the usual": clusters.log_sizes - clusters.usual_size,
        "its cohesion": clusters.cohesion,
        "its isolation": clusters.edges.diagonal(),
        "its rival": clusters.between.max(axis=1),
        "all rightly named": overall(expit(naming)),
        "all in pieces": overall(expit(joining.max(axis=0))),
        "all hold one kind": overall(expit(one_kind)),
        "all in classes": overall(classes >= 0),
    }


def _holds_one_kind(clusters: Clusters, merge: Net) -> np.ndarray:
    """For each cluster, the logit that its halves merge. That shows joined look-alikes."""
    pool, labels = clusters.graph.pool, np.full(len(clusters.labels), -1)
    labels[pool] = clusters.labels[pool]
    sizes = np.bincount(labels[labels >= 0], minlength=len(clusters))
    groups = np.argsort(-sizes, kind="stable")[:_MOST_HALVED]
    groups = groups[sizes[groups] >= 2 * SMALLEST_CATEGORY]
    _, pairs, logits = judged_halves(clusters, labels, groups, merge)
    result = np.full(len(clusters), _SURE / 2)
    result[pairs[0]] = logits
    return result
