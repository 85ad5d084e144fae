"""The log against a plain model of it, which keeps each reviewer's answers in lists."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
from helpers import target_files
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from cdad import CdadError, Run
from cdad.project import log

PATHS = sorted(target_files())
reviewers = st.sampled_from(["lab-1", "lab-2", "lab-3"])
names = st.sampled_from(["red", "blue", "green", "new-1", "fox", "owl"])
paths = st.lists(st.sampled_from(PATHS[::9]), min_size=1, max_size=3, unique=True)


def replayed(start, edits):
    """(category, checked_by) of each path, after the edits that stand."""
    state = {path: (category, "") for path, category in start.items()}
    for reviewer, kind, what, to in edits:
        if kind == "move":
            state |= dict.fromkeys(what, (to, reviewer))
        else:
            state = {p: (to if c == what else c, by) for p, (c, by) in state.items()}
    return state


def test_the_sorting_follows_from_the_edits_that_stand(finished, monkeypatch):
    monkeypatch.setattr(log, "_SNAPSHOT_EVERY", 4)
    start = finished.assignments().set_index("path")["category"].to_dict()

    class Lab(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = Path(tempfile.mkdtemp())
            self.path = shutil.copytree(finished.path, self.folder / "run")
            self.runs, self.standing, self.said = {}, [], []

        def teardown(self):
            shutil.rmtree(self.folder)

        def run(self, reviewer):
            if reviewer not in self.runs:
                self.runs[reviewer] = Run.open(self.path, reviewer)
            return self.runs[reviewer]

        def acknowledged(self, *edit):
            self.standing.append(edit)
            self.said.append(edit[0])

        @rule(reviewer=reviewers, images=paths, to=names)
        def move(self, reviewer, images, to):
            self.run(reviewer).move(images, to)
            self.acknowledged(reviewer, "move", images, to)

        @rule(reviewer=reviewers, images=paths)
        def set_aside(self, reviewer, images):
            self.run(reviewer).set_aside(images)
            self.acknowledged(reviewer, "move", images, "set-aside")

        @rule(reviewer=reviewers, old=names, new=names, merging=st.booleans())
        def rename_or_merge(self, reviewer, old, new, merging):
            run = self.run(reviewer)
            with suppress(CdadError):
                run.merge([old], new) if merging else run.rename(old, new)
                self.acknowledged(reviewer, "rename", old, new)

        @rule(reviewer=reviewers)
        def undo(self, reviewer):
            own = [n for n, edit in enumerate(self.standing) if edit[0] == reviewer]
            try:
                self.run(reviewer).undo()
            except CdadError as error:
                later = self.said[len(self.said) - self.said[::-1].index(reviewer) :] if own else []
                others = {edit[0] for edit in self.standing[own[-1] :]} if own else set()
                blamed = [name for name in {*later, *others} - {reviewer} if name in str(error)]
                assert blamed or (not own and "nothing to undo" in str(error))
            else:
                del self.standing[own[-1]]
                self.said.append(reviewer)

        @rule(reviewer=reviewers)
        def reopen(self, reviewer):
            self.runs.pop(reviewer, None)

        @invariant()
        def agrees(self):
            table = pd.read_csv(self.path / "assignments.csv", keep_default_na=False)
            found = {row.path: (row.category, row.checked_by) for row in table.itertuples()}
            assert found == replayed(start, self.standing)
            for run in (Run.open(self.path), *self.runs.values()):
                assert run.assignments()["category"].tolist() == table["category"].tolist()
            assert run.history()["reviewer"].tolist() == self.said

    run_state_machine_as_test(Lab, settings=settings(max_examples=20, stateful_step_count=20))
