"""Draw many tasks from a few data sets, score them untrained, and fit the confidence's weights.

    python -m benchmarks.calibrate TASK[:BACKBONE] ... [--report TASK[:BACKBONE] ...]

A TASK is a folder with `source` and `target`, each with class folders. Those after --report are
scored and not fitted on. Each other row's confidence comes from a fit without its own data set.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from cdad.cluster import teaching
from cdad.cluster.categories import Categories
from cdad.cluster.confidence import WEIGHTS
from cdad.cluster.embeddings import Embeddings
from cdad.cluster.methods import sort_pile
from cdad.config import load_config
from cdad.hardware import choose_hardware
from cdad.intake.listing import open_listing
from cdad.intake.scan import Scanner
from cdad.nets.backbone import load_backbone
from cdad.pipeline.naming import guiding_words
from cdad.scoring import named_right
from cdad.train.embedding import embed
from cdad.trunk.runner import TrunkRunner

WHOLE = "as given"
_WHOLE_WEIGHT = 6
_TAUGHT = (0.5, 1.5, 3)  # Answers for each true category.
_CONFIG = load_config()
Side = tuple[Embeddings, np.ndarray]


def embedded(folder: Path, runner: TrunkRunner) -> Side:
    with open_listing(folder, _CONFIG.limits) as listing, tempfile.TemporaryDirectory() as scratch:
        pictures = Scanner(Path(scratch), Path(scratch), lambda: None).target(listing).pictures
        names = np.array([picture.path.split("/")[0] for picture in pictures])
        return embed(pictures, runner, None, lambda _: None), names


def at_most(side: Side, size: Callable[[str], float]) -> Side:
    embeddings, names = side
    kept = pd.Series(names).groupby(names).cumcount().to_numpy() < [size(n) for n in names]
    return Embeddings(*(part[kept] for part in vars(embeddings).values())), names[kept]


def scrambled(side: Side) -> Side:
    """Each column in an order of its own, which leaves nothing to find."""
    parts = (
        np.random.default_rng(0).permuted(part[:300], axis=0) for part in vars(side[0]).values()
    )
    return Embeddings(*parts), side[1][:300]


def drawn(source: Side, pile: Side) -> Iterator[tuple[str, Side, Side]]:
    order = np.random.default_rng(0).permutation(np.unique(pile[1])).tolist()
    known, every = [name for name in order if name in source[1]], np.inf
    usual = len(pile[1]) / len(order)
    tail = dict(zip(order, np.geomspace(usual, usual / 10, len(order)), strict=True))
    yield WHOLE, source, pile
    yield "three labelled a class", at_most(source, lambda _: 3), pile
    yield "one labelled a class", at_most(source, lambda _: 1), pile
    yield "two labelled classes", at_most(source, lambda n: every if n in known[:2] else 0), pile
    yield "half of them labelled", at_most(source, lambda n: every if n in known[::2] else 0), pile
    yield "a third of the pile", source, at_most(pile, lambda _: max(usual / 3, 6))
    yield "half the known absent", source, at_most(pile, lambda n: 0 if n in known[::2] else every)
    yield "nothing known", source, at_most(pile, lambda n: 0 if n in known else every)
    yield "nothing new", source, at_most(pile, lambda n: every if n in known else 0)
    yield "four categories", source, at_most(pile, lambda n: every if n in order[:4] else 0)
    yield "10:1 long tail", source, at_most(pile, tail.__getitem__)
    yield "scrambled features", source, scrambled(pile)


def taught(start: Categories, truth: np.ndarray) -> Iterator[tuple[str, Categories]]:
    now = start
    for each in _TAUGHT:
        count = round(each * len(set(truth))) - now.checked.sum()
        doubt, named = 1 - now.place_members().confidence, np.isin(now.labels, truth)
        checked = now.checked.copy()
        checked[teaching.questions(now, doubt, named, np.flatnonzero(~checked), count)] = True
        now = replace(now, labels=np.where(checked, truth, now.labels), checked=checked)
        labels = teaching.spread(now, teaching.Answers(start.labels, checked, checked))
        yield f"{each} answers a category", (now := replace(now, labels=labels))


def cues_of(task: str) -> Iterator[pd.DataFrame]:
    folder, _, backbone = task.partition(":")
    runner = TrunkRunner(load_backbone(backbone or "dinov2-small"), choose_hardware(), np.inf)
    sides = (embedded(Path(folder, side), runner) for side in ("source", "target"))
    words = guiding_words(runner, [], _CONFIG)
    for kind, (source, names), (pile, true_names) in drawn(*sides):
        classes, labels = np.unique(names, return_inverse=True)
        learned, found = sort_pile(source, labels, pile, words, _CONFIG)
        unused = len(classes) + len(pile) + np.unique(true_names, return_inverse=True)[1]
        truth = np.where(np.isin(true_names, classes), np.searchsorted(classes, true_names), unused)
        first = Categories.of(learned.pile(pile), found.labels, learned.known)
        for state, now in [(kind, first), *(taught(first, truth) if kind == WHOLE else ())]:
            right = named_right(truth, now.labels, [*range(len(classes)), *now.labels[now.checked]])
            facts = {"data": Path(folder).name, "task": state, "right": right}
            yield pd.DataFrame(now.members_cues() | facts)[~now.checked]


def fitted(rows: pd.DataFrame) -> LogisticRegression:
    """Each task counts alike whatever its size, and one as it was given counts more."""
    sizes = rows.groupby(["data", "task"])["right"].transform("size")
    weights = np.where(rows["task"] == WHOLE, _WHOLE_WEIGHT, 1) / sizes
    model = LogisticRegression(C=2000, fit_intercept=False, max_iter=1000)
    return model.fit(rows[list(WEIGHTS)], rows["right"], weights / weights.sum())


def summary(rows: pd.DataFrame) -> pd.Series:
    right, sure = rows["right"], rows["confidence"]
    auroc = roc_auc_score(right, sure) if right.nunique() > 1 else np.nan
    return pd.Series({"named": 100 * right.mean(), "expected": 100 * sure.mean(), "auroc": auroc})


def main(tasks: list[str], report: list[str]) -> None:
    rows = pd.concat([part for task in tasks + report for part in cues_of(task)], ignore_index=True)
    usable = ~rows["data"].isin([Path(task.partition(":")[0]).name for task in report])
    for _, own in rows.groupby("data"):
        model = fitted(rows[usable].drop(own.index, errors="ignore"))
        rows.loc[own.index, "confidence"] = model.predict_proba(own[list(WEIGHTS)])[:, 1]
    table = rows.groupby(["task", "data"], sort=False).apply(summary, include_groups=False)
    for column in table:
        wide = table[column].unstack(sort=False)
        print(f"\n{column}\n{wide.assign(mean=wide.mean(axis=1)).round(2).to_string()}")
    print("\n", dict(zip(WEIGHTS, fitted(rows[usable]).coef_[0].round(2).tolist(), strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--report", nargs="*", default=[])
    main(**vars(parser.parse_args()))
