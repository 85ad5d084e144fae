"""The errors among the unchecked images after three answers a category, and after `retrain`."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import cdad
from cdad.project.editor import Editor
from cdad.project.opening import open_project
from cdad.research.measures import asked, names_of, taught
from cdad.settings import parse_assignments

_ANSWERS = 3


def errors(task: Path, run: Path, settings: dict[str, object]) -> tuple[int, int, int]:
    """(unchecked images, those under a wrong name, those after training again)"""
    cdad.discover(task / "source", task / "target", run, settings)
    project = open_project(run)
    truth = np.array([path.split("/")[0] for path in project.target.paths])
    steps = taught(project, project.assignments(), truth, partial(asked, project))
    answered = next(assignments for each, assignments in steps if each == _ANSWERS)
    Editor(project).rearrange("edit", lambda *_: answered)
    cdad.Run.open(run).retrain()
    unchecked = ~answered.checked
    before, after = (
        int(np.sum((names_of(assignments) != truth)[unchecked]))
        for assignments in (answered, open_project(run).assignments())
    )
    return int(unchecked.sum()), before, after


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+", help="each has source/ and target/")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    print("| Task | Unchecked | Errors | After training again |\n|---|---|---|---|")
    for task in given.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            found = errors(task, Path(scratch) / "run", parse_assignments(given.set))
        print(f"| {task.name} | {' | '.join(map(str, found))} |", flush=True)
