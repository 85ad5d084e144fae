"""Plant faults in ready tasks, and score what `findings` and `search` make of them.

    python -m benchmarks.checks WORK TASK... --foreign FOLDER

Each task has class folders in `source` and `target`. WORK keeps the planted folders and the runs.
cleanlab is scored beside the check of labels, if it is installed.
"""

import argparse
import importlib.util
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import cdad
from benchmarks import planting
from benchmarks.counting import with_truth
from cdad.project.assignments import ASIDE, Placed
from cdad.project.opening import open_project
from cdad.queries.checks import answers
from cdad.queries.evaluate import evaluate

_ANSWERS, _SLIPS, _REPEATS = 100, 5, 10


def run_on(source: Path, pile: Path, out: Path) -> cdad.Run:
    return cdad.Run.open(out) if out.exists() else cdad.discover(source, pile, out)


def shares(reported: set[object], planted: set[object]) -> tuple[float, float]:
    """(found, true), in percent."""
    hits = 100 * len(reported & planted)
    return hits / len(planted) if planted else np.nan, hits / len(reported) if reported else np.nan


def junk(task: Path, work: Path, foreign: Path) -> dict[str, float]:
    if not (work / "junk").exists():
        planting.with_junk(task / "target", foreign, work / "junk", 0.1)
    run = run_on(task / "source", work / "junk", work / "run-junk")
    project, found = open_project(run.path), run.findings().query("kind == 'junk'")
    is_junk = pd.Series(project.target.paths).str.startswith(planting.JUNK).to_numpy()
    flagged = np.isin(project.target.paths, found.query("side == 'target'")["path"])
    rest = replace(
        project.assignments(), labels=np.where(is_junk, ASIDE, project.assignments().labels)
    )
    clean = run_on(task / "source", task / "target", work / "run-clean")
    return {
        "junk found": 100 * flagged[is_junk].mean(),
        "good flagged": 100 * flagged[~is_junk].mean(),
        "Named falls": clean.evaluate()["named"] - evaluate(project, rest)["named"],
    }


def duplicates(task: Path, work: Path) -> dict[str, float]:
    if not (work / "copies").exists():
        planting.with_copies(task / "source", task / "target", work / "copies", 0.1)
    run = run_on(task / "source", work / "copies", work / "run-copies")
    paths, found = run.assignments()["path"], run.findings().query("kind == 'duplicate'")
    planted = {frozenset((p, p.split("/", 3)[3])) for p in paths if p.startswith(planting.COPY)}
    reported = set(map(frozenset, zip(found["path"], found["other"], strict=True)))
    return dict(zip(("copies found", "true"), shares({*reported}, {*planted}), strict=True))


def labels(task: Path, work: Path) -> dict[str, float]:
    if not (work / "swaps").exists():
        planting.with_swaps(task / "source", work / "swaps", 0.05)
    run = run_on(work / "swaps", task / "target", work / "run-swaps")
    project = open_project(run.path)
    paths = np.array(project.source.paths)
    found = {"cdad": run.findings().query("kind == 'label'")["path"]}
    given = project.assignments().source
    if importlib.util.find_spec("cleanlab") and np.bincount(given).min() > 1:
        found["cleanlab"] = paths[by_cleanlab(project.source.features[:], given)]
    planted = {path for path in paths.tolist() if planting.SWAPPED in path}
    result = {"swaps": float(len(planted))}
    for name, reported in found.items():
        result |= {f"{name} found": len(planted & {*reported}), f"{name} reported": len(reported)}
    return result


def by_cleanlab(features: np.ndarray, given: np.ndarray) -> np.ndarray:
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import LeaveOneOut, cross_val_predict

    model = LogisticRegression(C=10)
    odds = cross_val_predict(model, features, given, cv=LeaveOneOut(), method="predict_proba")
    return find_label_issues(given, odds, n_jobs=1)


def slips(run: Path) -> dict[str, float]:
    """A person checks random images, and puts a few of them in a random other category."""
    project, (start, truth), rng = open_project(run), with_truth(run), np.random.default_rng(0)
    reported, planted = set[object](), set[object]()
    for repeat in range(_REPEATS):
        rows, said, placed = (
            rng.permutation(len(truth))[:_ANSWERS],
            start.labels.copy(),
            start.placed.copy(),
        )
        said[rows], placed[rows] = truth[rows], Placed.BY_HAND
        said[rows[:_SLIPS]] = [rng.choice(np.setdiff1d(truth, truth[n])) for n in rows[:_SLIPS]]
        found = answers.check(project, replace(start, labels=said, placed=placed)).findings
        reported |= {(repeat, finding.row) for finding in found}
        planted |= {(repeat, row) for row in rows[:_SLIPS].tolist()}
    return dict(zip(("slips found", "slips true"), shares(reported, planted), strict=True))


def searches(task: Path, run: cdad.Run) -> dict[str, float]:
    """Precision at 10: by each class's name, and by one labelled image of each known class."""

    def precision(query: str | Path, name: str) -> float:
        return 100 * run.search(query, 10)["path"].str.startswith(f"{name}/").mean()

    names = sorted(folder.name for folder in (task / "target").iterdir())
    examples = [planting.images_in(folder)[0] for folder in sorted((task / "source").iterdir())]
    return {
        "by words": float(np.mean([precision(re.sub("[-_]", " ", n), n) for n in names])),
        "by picture": float(np.mean([precision(file, file.parent.name) for file in examples])),
    }


def main(work: Path, tasks: list[Path], foreign: Path) -> None:
    rows = {}
    for task in tasks:
        own = work / task.name
        found = junk(task, own, foreign) | duplicates(task, own) | labels(task, own)
        clean = cdad.Run.open(own / "run-clean")
        rows[task.name] = found | slips(clean.path) | searches(task, clean)
    print(pd.DataFrame(rows).round(1).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--foreign", type=Path, required=True, help="Images of something else.")
    given = parser.parse_args()
    main(given.work, given.tasks, given.foreign)
