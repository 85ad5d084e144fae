"""The paper's own inference and its competitors, for settings that name one.

They replace the default's clustering, its training objective or both, and nothing else.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize_scalar
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from cdad.encode.encoder import Encoder
from cdad.model.clustering import Clusterer, Clustering
from cdad.model.embeddings import OUTPUT, Task
from cdad.model.geometry import (
    centroids,
    class_sample,
    evenly_spaced,
    partition,
    renumber,
    sums,
    unit,
)
from cdad.model.graph import FEWEST_TO_CLUSTER
from cdad.model.scoring import matched
from cdad.model.space import Space, Transform
from cdad.pipeline.model import Model
from cdad.research.competitors import CdadVariant, Gcd, SimGcd, semi_supervised_kmeans
from cdad.settings import Config
from cdad.train.objective import MakeObjective
from cdad.train.trainer import Trainer

_MOST_ESTIMATED = 8000
_PAPER_MOST = 1000
_ELBOW_POINTS = 16


class Baseline(Model):
    """A model whose settings name another objective or another clustering."""

    def __init__(self, config: Config, encoder: Encoder, clusterer: Clusterer) -> None:
        if config.cluster.method != "graph":  # `auto` goes by the default clustering's confidence.
            config = config.updated({"train.steps": config.train.step_count})
        super().__init__(
            config, encoder, BaselineClusterer(clusterer.words, clusterer.count, config=config)
        )
        simgcd = partial(SimGcd, count=BaselineClusterer(config=config).category_count)
        objectives: dict[str, MakeObjective] = {"cdad": CdadVariant, "gcd": Gcd, "simgcd": simgcd}
        self.objective = objectives[config.train.objective]

    def _first_clustering(self, task: Task) -> Clustering | None:
        is_default = self.config.cluster.method == "graph"
        return super()._first_clustering(task) if is_default else None

    def _note(self, trainer: Trainer) -> None:
        super()._note(trainer)
        if isinstance(trainer.objective, SimGcd) and isinstance(self.clusterer, BaselineClusterer):
            weights = trainer.objective.categories.numpy(force=True)
            self.clusterer = replace(self.clusterer, weights=weights)


@dataclass(frozen=True, kw_only=True)
class BaselineClusterer(Clusterer):
    config: Config
    weights: np.ndarray | None = None  # Of SimGCD's classifier, once that is trained.

    def cluster(
        self, task: Task, space: Space | None = None, excluded: np.ndarray | None = None
    ) -> Clustering:
        """As the settings under `cluster` say. The baselines exclude no row."""
        settings, seed, target = self.config.cluster, self.config.seed, task.target.after
        if self.assigned or len(target) < FEWEST_TO_CLUSTER:
            return super().cluster(task, space, excluded)
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            if settings.method == "classifier" and self.weights is not None:
                space = _centring(task, self.config.train.centre_domains)
                found = (space.features(task.target, "target") @ unit(self.weights).T).argmax(
                    axis=1
                )
                return Clustering.of_labels(task, space, found)
            if settings.method == "graph":
                count = self.count if settings.estimate == "auto" else self.category_count(task)
                return Clusterer(self.words, count and min(count, len(target))).cluster(
                    task, space, excluded
                )
            count = self.category_count(task)
            if settings.method == "kmeans":
                return named_groups(task, partition(target, count, seed))
            space, pin = _centring(task, self.config.train.centre_domains), settings.pin_threshold
            source, labels = space.features(task.source, "source"), task.labels
            if is_seeded := settings.method == "seeded":  # A class counts as one image.
                source, labels = centroids(source, labels), np.unique(labels)
            target = space.features(task.target, "target")
            found, _ = semi_supervised_kmeans(source, labels, target, count, pin, seed)
            if is_seeded:  # A cluster may have drifted from its seed.
                return named_groups(task, found)
            return Clustering.of_labels(task, space, found)

    def category_count(self, task: Task) -> int:
        config, labels = self.config, task.labels
        if config.clusters:
            return config.clusters
        if config.cluster.estimate == "auto":
            return len(np.unique(Clusterer(self.words).cluster(task).predictions.labels))
        target = task.target.after[evenly_spaced(len(task.target), _MOST_ESTIMATED)]
        if config.cluster.estimate == "elbow":
            return elbow(target, int(labels.max()) + 1, config.seed)
        rows = class_sample(labels, _MOST_ESTIMATED)
        return brent(task.source.after[rows], labels[rows], target, config.seed)


def named_groups(task: Task, groups: np.ndarray) -> Clustering:
    """Give every source class the group that matches it best, once both domains are centred."""
    space, groups = _centring(task, True), renumber(groups)
    classes = unit(sums(space.features(task.source, "source"), task.labels))
    cosines = unit(sums(space.features(task.target, "target"), groups)) @ classes.T
    linked, names = linear_sum_assignment(cosines, maximize=True)
    label_of = len(classes) + np.cumsum(~np.isin(np.arange(len(cosines)), linked)) - 1
    label_of[linked] = names
    return Clustering.of_labels(task, space, label_of[groups])


def _centring(task: Task, centred: bool) -> Space:
    """The baselines learn no space. At most, each domain's mean is subtracted."""
    source, target = (side.after.mean(axis=0) * centred for side in (task.source, task.target))
    identity = np.eye(len(target), dtype=np.float32)
    return Space({OUTPUT: Transform(identity, source, target[None])}, target[None])


def brent(source: np.ndarray, labels: np.ndarray, target: np.ndarray, seed: int) -> int:
    """The K at which plain k-means on all images clusters the labelled ones best."""
    everything = np.concatenate([source, target])
    known = int(labels.max()) + 1

    @cache
    def error(clusters: int) -> float:
        found = KMeans(clusters, n_init=1, random_state=seed).fit_predict(everything)
        return 1 - float(matched(labels, found[: len(source)]).mean())

    most = max(known, min(_PAPER_MOST, len(everything) // 2))
    options = {"xatol": 0.5}
    search = minimize_scalar(lambda k: error(round(k)), bounds=(known, most), options=options)
    return round(search.x)


def elbow(target: np.ndarray, known: int, seed: int) -> int:
    """The K where the target's k-means inertia lies farthest below the chord between its ends."""
    most = min(max(5 * known, 30), _PAPER_MOST, len(target) // 2)
    if most <= known + 1:
        return known
    counts = np.unique(np.geomspace(known, most, _ELBOW_POINTS).round().astype(int))
    inertia = [KMeans(k, n_init=1, random_state=seed).fit(target).inertia_ for k in counts]
    chord = np.interp(counts, counts[[0, -1]], [inertia[0], inertia[-1]])
    return int(counts[np.argmax(chord - inertia)])
