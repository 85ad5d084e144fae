"""A run's project, as the package itself opens it."""

import json

from cdad.project.editor import Editor
from cdad.project.folder import BATCHES, MANIFEST, MODELS, WORDS, record
from cdad.project.opening import open_project


def opened(run):
    return open_project(run.path)


def categories(run):
    return run.assignments().set_index("path")["category"]


def verdict(run):
    """Its quality, without the table."""
    return {name: value for name, value in run.quality().items() if name != "categories"}


def apply_edit(run, edit, *arguments, kind="edit"):
    """Returns the log's entry."""
    return Editor(opened(run)).edit(lambda assignments: edit(assignments, *arguments), kind)


def last_entry(run):
    return opened(run).log.entries(most=1)[0]


def amend_manifest(run, **changes):
    file = run.path / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    accept_changes(run)


def accept_changes(run):
    """After a test has altered a project's files, so that this does not count as damage."""
    record(run.path, [run.path / name for name in (MANIFEST, WORDS, BATCHES, MODELS)])
