"""Simulate spot checks on finished runs, and see whether the intervals hold the truth.

    python -m benchmarks.counting RUN... [--checks 100] [--repeats 200]

Each run's pile must have class subfolders. A new category stands for the class that it is matched
to, as in Named. Each class is dealt unevenly to four made-up stations.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from cdad.project.assignments import Assignments, Placed
from cdad.project.edits import spot_check
from cdad.project.opening import open_project
from cdad.queries.census import Census, category_quality

_STATIONS = 4
_Z = 1.96


def with_truth(run: Path) -> tuple[Assignments, np.ndarray]:
    """Every class has a category, which is empty if none was found for it."""
    project = open_project(run)
    assignments, classes = (
        project.assignments(),
        np.array([p.split("/")[0] for p in project.target.paths]),
    )
    ids = {category.name: category.id for category in assignments.categories if category.known}
    table = pd.crosstab(classes, assignments.labels)
    table = table.drop(index=list(ids), columns=list(ids.values()), errors="ignore")
    for row, column in zip(*linear_sum_assignment(table, maximize=True), strict=True):
        ids[table.index[row]] = table.columns[column]
    for name in sorted(set(classes) - ids.keys()):
        assignments, made = assignments.with_category(name)
        ids[name] = made.id
    named = tuple(replace(category, named_by_user=True) for category in assignments.categories)
    return replace(assignments, categories=named), np.array(
        [ids[name] for name in classes], np.int32
    )


def answered(assignments: Assignments, truth: np.ndarray) -> Assignments:
    drawn = np.isin(np.arange(len(truth)), spot_check.waiting(assignments))
    return replace(
        assignments,
        labels=np.where(drawn, truth, assignments.labels),
        placed=np.where(drawn, Placed.BY_HAND.value, assignments.placed),
        confidence=np.where(drawn, 1, assignments.confidence),
    )


def wilson_width(found: np.ndarray, checks: int, images: int) -> np.ndarray:
    """In images, of what a random sample of this size would give without any model."""
    size = max(checks, 1) * images / max(images - checks, 1)
    share = found / max(checks, 1)
    return images * 2 * _Z * np.sqrt(share * (1 - share) * size + _Z**2 / 4) / (size + _Z**2)


def simulate(run: Path, checks: int, repeats: int, spread: bool) -> dict[str, float]:
    start, truth = with_truth(run)
    rng, every, seen = np.random.default_rng(0), np.ones(len(truth), bool), defaultdict(list)
    for _ in range(repeats):
        mix = rng.dirichlet(np.ones(_STATIONS), truth.max() + 1).cumsum(axis=1)
        stations = (rng.random(len(truth))[:, None] > mix[truth]).sum(axis=1)
        assignments = answered(spot_check.draw(start, checks, rng, spread), truth)
        census, plain = Census(assignments, every), rng.permutation(len(truth)) < checks
        true = census.places(truth)
        present = np.bincount(true, minlength=len(census.labels)) > 0
        for by, parts in (
            ("", [every]),
            (" by station", [stations == n for n in range(_STATIONS)]),
        ):
            for rows in map(np.flatnonzero, parts):
                tally = census.tally(rows)
                assert tally
                (estimate, low, high), real = tally.total(), census.sizes(rows, true)
                holds, sample = (low <= real) & (real <= high), rows[plain[rows]]
                alone = wilson_width(census.sizes(sample, true), len(sample), len(rows))
                seen[f"holds{by}"].append(holds[present].mean())
                seen[f"width{by}"].append((high - low)[present].sum() / alone[present].sum())
                if not by:
                    seen["rare holds"].append(holds[present & (real <= np.median(real))].mean())
                    seen["error"].append(np.abs(estimate - real).sum() / len(rows))
                    seen["raw error"].append(np.abs(census.sizes(rows) - real).sum() / len(rows))
        quality = category_quality(assignments, every)
        right = np.bincount(truth[truth == assignments.labels], minlength=quality.index.max() + 1)
        sizes = {"precision": assignments.labels, "recall": truth}
        for name, labels in sizes.items():
            size = np.bincount(labels, minlength=len(right))[quality.index]
            share = (right[quality.index] / size.clip(min=1)).round(4)
            holds = (quality[f"{name}_low"] <= share) & (share <= quality[f"{name}_high"])
            seen[f"{name} holds"].append(holds[size > 0].mean())
        proven = spot_check.interval(assignments, 0.01)
        assert proven
        seen["whole holds"].append(
            proven.low <= np.mean(truth == assignments.labels) <= proven.high
        )
    return {name: 100 * float(np.mean(values)) for name, values in seen.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--checks", type=int, nargs="+", default=[100])
    parser.add_argument("--repeats", type=int, default=200)
    given = parser.parse_args()
    results = {
        (run.parent.name, checks, draw): simulate(run, checks, given.repeats, draw == "spread")
        for run in given.runs
        for checks in given.checks
        for draw in ("plain", "spread")
    }
    print(pd.DataFrame(results).T.round(1).to_string())
