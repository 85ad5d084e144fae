"""Score the model on cached features, each data set by nets that were fitted without it.

    OMP_NUM_THREADS=1 python -m benchmarks.score DATA WORK [TABLE ...]

Run `benchmarks.fit` first. Nothing is trained here, and `cdad bench` scores whole runs.
"""

import argparse
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks import kernel_ridge, plain_methods, simulation
from benchmarks.data_sets import DataSets
from benchmarks.fit import in_parallel
from benchmarks.simulation import Episode
from benchmarks.tasks import READER, Side, Task, shuffled
from cdad.model import metric_learning
from cdad.model.classify import Classifier
from cdad.model.embeddings import EMBEDDING, LAYOUT, block_name
from cdad.model.matching import without_absent_classes
from cdad.model.naming import with_names
from cdad.model.net import Nets
from cdad.model.outliers import NoveltyDetector
from cdad.model.scoring import matched, named_right
from cdad.pipeline.words import reader
from cdad.settings import CANDIDATES

Row = dict[str, float]
_RARE, _DOUBTFUL = 15, 0.7
_UNTIDY = ("steel", "tissue", "eurosat", "leaves", "birds", "glyphs", "grocery", "sketchy50")
_ANSWERS = (1, 2, 3, 5)  # For each class.
_SPACES, _TASKS = 2, 8  # Drawn tasks for each ablation: of the space, and of what follows it.
_IN_THE_SPACE: dict[str, dict[str, Any]] = {
    "the whole space": {},
    "no fitted weights": {"metric_learning.fit_weights": lambda _, prior: prior / prior.sum()},
    "no whitening": {"whitening._ROW_WEIGHT": 0},
    "no source in the whitening": {"metric_learning._SOURCE_WEIGHT": 0},
    "no examples in the whitening": {"metric_learning._EXAMPLE_WEIGHT": 0},
    "no class names": {"metric_learning.reliability": lambda *_: 0},
    "no layout": {"metric_learning._PRIOR": metric_learning._PRIOR | {LAYOUT: 0}},
    "one origin for both sides": {"whitening._origins": lambda _, __, target: [target.mean(0)] * 2},
}
_AFTER_IT: dict[str, dict[str, Any]] = {
    "the whole clustering": {},
    "near-duplicates stay apart": {"graph._NEAR_DUPLICATE": 0},
    "single rows for small clusters": {"discovery._FIRST_SIZE": 1},
    "no favour for an unrivalled match": {"discovery._UNRIVALLED": 0},
    "no halving": {"discovery._HALVINGS": 0},
    "no k-means steps": {"discovery._REASSIGN": 0},
    "no placing": {"classify.Classifier.settled": lambda self, *_, **__: self},
}


@dataclass(frozen=True)
class Case:
    name: str
    sets: DataSets
    nets: Nets
    work: Path

    @property
    def given(self) -> Task:
        return self.sets.given(self.name)

    def episode(self, task: Task) -> Episode:
        return Episode.of(self.sets.with_words(task))

    def drawn(self) -> list[Episode]:
        return pickle.loads((self.work / "tasks" / f"{self.name}.pickle").read_bytes())[:_TASKS]

    def named(self, task: Task) -> float:
        return self.scores(self.episode(task), task)["named"]

    def first(self, episode: Episode, task: Task | None) -> Classifier:
        """A drawn episode has no task, and so gets the nets' own result."""
        found = episode.first(self.nets)
        if task is None:
            return found
        return without_absent_classes(found, task.first_embeddings(), episode.target)

    def scores(self, episode: Episode, task: Task | None = None) -> Row:
        first, truth = self.first(episode, task), episode.truth
        found, real = first.place(np.arange(len(truth))), truth >= 0
        right, sure = simulation.right(first, found.labels, truth), found.confidence
        rare = np.bincount(truth + 1)[truth + 1] <= _RARE
        return {
            "named": 100 * right[real].mean(),
            "all": 100 * matched(truth[real], found.labels[real]).mean(),
            "found": len(set(found.labels)),
            "true": len(set(truth[real])),
            "expected": 100 * sure.mean(),
            "auroc": roc_auc_score(right, sure) if 0 < right.mean() < 1 else np.nan,
            "doubtful": 100 * np.mean(sure < _DOUBTFUL),
            "of the errors": 100 * np.sum(~right & (sure < _DOUBTFUL)) / max(np.sum(~right), 1),
            "source disagrees": 100 * np.mean(np.not_equal(*first.classes_by_source())),
            "rare": 100 * right[rare].mean() if rare.any() else np.nan,
        }


def as_given(case: Case) -> Row:
    task = case.given
    other = replace(task, target=shuffled(task.target, np.random.default_rng(1)))
    return case.scores(case.episode(task), task) | {"in another order": case.named(other)}


def rivals(case: Case) -> Row:
    """k-means is told the number of categories, and zero-shot is told all their names."""
    task, block = case.given, block_name(READER, EMBEDDING)
    labels, truth = task.numbers(task.source), task.numbers(task.target)
    every = [*task.classes, *np.setdiff1d(task.target.names, task.classes).tolist()]
    cosines = task.target.blocks[block] @ case.sets.prompted(case.name, every).T
    result = {"zero-shot": 100 * np.mean(cosines.argmax(axis=1) == truth)}
    for used, seen in (("SigLIP", task.only([READER])), ("both", task)):
        source, target = map(kernel_ridge.centred_embeddings, (seen.source, seen.target))
        for name, clusters in (
            ("k-means", plain_methods.k_means(target, len(set(truth)))),
            ("UMAP and HDBSCAN", plain_methods.umap_and_hdbscan(target)),
        ):
            found = plain_methods.named(source, labels, target, clusters)
            result[f"{name}, {used}: named"] = 100 * named_right(truth, found, set(labels)).mean()
            result[f"{name}, {used}: all"] = 100 * matched(truth, found).mean()
    return result


def backbones(case: Case) -> Row:
    task = case.given
    source = task.source.split(dict.fromkeys(task.classes, 6))[0]
    small = Task(
        source, shuffled(task.target, np.random.default_rng(0)).take(slice(60)), task.later
    )
    return {
        f"{size}: {'both' if len(used) > 1 else CANDIDATES[used[0]]}": case.named(one.only(used))
        for size, one in (("whole", task), ("small", small))
        for used in (list(CANDIDATES), *([name] for name in CANDIDATES))
    }


def untidy(case: Case) -> Row:
    if case.name not in _UNTIDY:
        return {}
    return {kind: case.named(task) for kind, task in _untidied(case.given)}


def _untidied(task: Task) -> Iterator[tuple[str, Task]]:
    order = np.random.default_rng(0).permutation(np.unique(task.target.names)).tolist()
    known, usual = (
        [name for name in order if name in task.classes],
        len(task.target.names) / len(order),
    )

    def cut(side: Side, names: list[str], sizes: Any = np.inf) -> Side:
        return side.split(dict(zip(names, np.broadcast_to(sizes, len(names)), strict=True)))[0]

    sources = {
        "three labelled a class": cut(task.source, known, 3),
        "one labelled a class": cut(task.source, known, 1),
        "two labelled classes": cut(task.source, known[:2]),
    }
    tasks = {
        "a third of the pile": cut(task.target, order, max(usual / 3, 6)),
        "half the known absent": cut(task.target, [n for n in order if n not in known[::2]]),
        "all known absent": cut(task.target, [name for name in order if name not in known]),
        "nothing new": cut(task.target, known),
        "four categories": cut(task.target, order[:4]),
        "10:1 long tail": cut(task.target, order, np.geomspace(usual, usual / 10, len(order))),
    }
    yield from ((kind, replace(task, source=source)) for kind, source in sources.items())
    yield from ((kind, replace(task, target=target)) for kind, target in tasks.items())


def batches(case: Case) -> Row:
    """A corrected first batch, then three of 12 seen images and 3 of each of two unseen classes."""
    task, rng = case.given, np.random.default_rng(0)
    sizes = pd.Series(task.target.names).value_counts().sort_index()
    late = rng.permutation([n for n, size in sizes.items() if n not in task.classes and size >= 9])[
        :2
    ]
    episode = case.episode(
        Task(task.source, *task.target.split((0.75 * sizes.drop(late)).to_dict()))
    )
    truth, classes = episode.later_truth, len(episode.known)
    start = replace(episode.first(case.nets), labels=simulation.names_for(episode.truth, classes))
    seen = np.array_split(rng.permutation(np.flatnonzero(np.isin(truth, episode.truth)))[:36], 3)
    unseen = [np.flatnonzero(truth == label)[:9] for label in np.setdiff1d(truth, episode.truth)]
    result = {}
    for discover in (False, True):
        now, labels, rejected = start, np.zeros(len(truth), int), np.zeros(len(truth), bool)
        for turn in range(3):
            rows = np.concatenate([seen[turn], *(own[3 * turn :][:3] for own in unseen)])
            now = simulation.with_batch(now, episode.later[rows], discover=discover)
            found = now.place(len(now.labels) - len(rows) + np.arange(len(rows)))
            labels[rows], rejected[rows] = found.labels, found.rejected
        old, new = np.concatenate(seen), np.concatenate(unseen)
        right = labels[old] == simulation.names_for(truth[old], classes)
        result[f"seen, discovery {'on' if discover else 'off'}"] = 100 * right.mean()
    founded = new[(labels[new] > start.labels.max()) & ~rejected[new]]
    return result | {
        "seen, but no-fit": 100 * rejected[old].mean(),
        "unseen, grouped": 100 * matched(truth[founded], labels[founded]).sum() / len(new),
        "unseen, grouped or no-fit": 100 * (len(founded) + rejected[new].sum()) / len(new),
    }


def long_tail(case: Case) -> Row:
    """The largest class stays whole, and the others fall from a third of it to three images."""
    task, result = case.given, []
    sizes = pd.Series(task.target.names).value_counts().sort_index()
    for seed in range(3):
        order = sizes.sample(frac=1, random_state=seed)
        order = [order.idxmax(), *order.index.drop(order.idxmax())]
        kept = [sizes.max(), *np.geomspace(max(sizes.max() / 3, 3), 3, len(order) - 1)]
        target = task.target.split(dict(zip(order, kept, strict=True)))[0]
        result.append(case.named(replace(task, target=target)))
    return {"named": float(np.mean(result))}


def lines(case: Case) -> Row:
    """Each net in turn gives way to a logistic regression on the same inputs."""
    fitted = pickle.loads((case.work / "lines.pickle").read_bytes())[case.sets.fold_of(case.name)]
    episodes, result = [case.episode(case.given), *case.drawn()], Row()
    for name, changes in {"none": {}, **{n: {n: net} for n, net in vars(fitted).items()}}.items():
        found = pd.DataFrame(
            map(replace(case, nets=replace(case.nets, **changes)).scores, episodes)
        )
        result[f"{name}: named"] = found["named"].mean()
        result[f"{name}: expected is off by"] = (found["named"] - found["expected"]).abs().mean()
    return result


def names(case: Case) -> Row:
    """Every class's name is given, in the set's prompt."""
    task, embeddings = case.given, case.given.target.blocks[block_name(READER, EMBEDDING)]
    every = [*task.classes, *np.setdiff1d(task.target.names, task.classes).tolist()]
    ids, rows, labelled = np.arange(len(every)), np.arange(len(embeddings)), len(task.classes)
    vectors = partial(case.sets.prompted, case.name)
    cosines = reader(vectors, embeddings)(every, rows)
    result = {
        "zero-shot": 100 * np.mean(cosines[:, :-1].argmax(axis=1) == task.numbers(task.target)),
        "labels": case.named(task),
    }
    for kind, known in (("labels and names", labelled), ("names alone", 0)):
        own = task if known else replace(task, source=task.source.take(slice(0)))
        episode = Episode.of(own.with_words(case.sets.nouns, list(vectors(every))))
        found, truth = episode.first(case.nets).place(rows).labels, task.numbers(task.target)
        found = np.where(found < known, found, found + len(every))
        found = with_names(episode.target, found, cosines, ids, ids >= known, rows >= 0)
        taken = np.union1d(ids[:known], np.intersect1d(ids, found))
        result[kind] = 100 * named_right(truth, found, taken).mean()
        result[f"{kind}, under their names"] = 100 * np.mean(found == truth)
    return result


def teaching(case: Case) -> Row:
    episode = case.episode(case.given)
    first, rows = case.first(episode, case.given), np.arange(len(episode.truth))
    named, steps = simulation.names_for(episode.truth, len(episode.known)), np.arange(1, 21) / 4
    result = Row()
    for each, now in zip(
        steps, simulation.taught(first, episode.truth, [*steps], None), strict=False
    ):
        if each in _ANSWERS:
            found = now.place(rows)
            result[f"cdad {each:.0f}"] = 100 * np.mean(found.labels == named)
            result[f"expected {each:.0f}"] = 100 * np.mean(
                found.confidence.clip(now.answers.checked)
            )
    for each, labels in zip(_ANSWERS, kernel_ridge.taught(case.given, _ANSWERS), strict=True):
        result[f"kernel ridge {each}"] = 100 * np.mean(labels == episode.truth)
    return dict(sorted(result.items()))


def foreign(case: Case) -> Row:
    """How many are no-fit: of further images like the pile's, and of other folds' sets."""
    task, rng, sets = case.given, np.random.default_rng(0), case.sets
    pile, good = task.target.split((0.75 * pd.Series(task.target.names).value_counts()).to_dict())
    others = [name for name in sets.names if sets.fold_of(name) != sets.fold_of(case.name)]
    later = sum((shuffled(sets.given(name).target, rng).take(slice(10)) for name in others), good)
    episode, block = case.episode(Task(task.source, pile, later)), block_name(READER, EMBEDDING)
    detector = NoveltyDetector(pile.blocks[block], task.source.blocks[block])
    rejected = episode.first(case.nets).predict(episode.later).rejected
    own, strange = np.split(rejected | detector.is_novel(later.blocks[block]), [len(good.names)])
    return {"foreign": 100 * strange.mean(), "good": 100 * own.mean()}


def ablations(case: Case) -> Row:
    """The given task's Named, and the mean of some drawn ones'."""
    given = case.sets.with_words(case.given)
    tasks = [given, *(case.sets.drawn(case.name, seed) for seed in range(_SPACES))]
    episodes, result = [Episode.of(given), *case.drawn()], Row()
    for name, changes in (_IN_THE_SPACE | _AFTER_IT).items():
        with ExitStack() as stack:
            for place, value in changes.items():
                stack.enter_context(patch(f"cdad.model.{place}", value))
            used = episodes if name in _AFTER_IT else map(Episode.of, tasks)
            named = [case.scores(episode)["named"] for episode in used]
        result |= {f"{name}: given": named[0], f"{name}: drawn": float(np.mean(named[1:]))}
    return result


TABLES: dict[str, Callable[[Case], Row]] = {
    table.__name__: table
    for table in (
        as_given,
        rivals,
        names,
        teaching,
        foreign,
        batches,
        untidy,
        long_tail,
        backbones,
        lines,
        ablations,
    )
}


def main(data: Path, work: Path, tables: list[str]) -> None:
    nets, sets = pickle.loads((work / "nets.pickle").read_bytes()), DataSets(data, work)
    cases = [Case(name, sets, nets[sets.fold_of(name)], work) for name in sets.names]
    for name in tables or TABLES:
        table = pd.DataFrame(in_parallel(TABLES[name], cases), sets.names).dropna(how="all")
        table.loc["mean"] = table.mean()
        print(f"\n{name}\n{table.T.round(2).to_string()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    main(**vars(parser.parse_args()))
