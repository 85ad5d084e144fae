"""The exported folder: the model, its labels, its card and an example."""

import json
from importlib.resources import files
from pathlib import Path

from cdad.export.onnx import graph
from cdad.export.onnx.card import card
from cdad.export.onnx.small import distilled
from cdad.export.onnx.whole import Whole
from cdad.project.sorting import Sorting
from cdad.project.store import Project
from cdad.project.table import NO_FIT
from cdad.queries.predict import standing_model


def write(root: Path, project: Project, sorting: Sorting, *, small: bool) -> list[str]:
    """Returns what the person should know about it."""
    fitted, file, student = standing_model(project, sorting), root / "model.onnx", None
    ids = fitted.labels.ids(fitted.categories.ids).tolist()
    root.mkdir()
    if small:
        student = distilled(project, sorting, ids, file)
    else:
        graph.save(Whole(project, fitted.for_further_images), file)
    names = [*map(sorting.names().__getitem__, ids), NO_FIT]
    texts = {
        "labels.json": json.dumps(names, indent=1),
        "README.md": card(project, sorting, ids, file.stat().st_size, student),
        "example.py": files(__package__).joinpath("example.py.txt").read_text(),
    }
    for name, text in texts.items():
        (root / name).write_text(text, encoding="utf-8")
    return [student.in_words()] if student else []
