"""The exported folder: the model as one ONNX file, its labels, its card and an example."""

import json
import platform
import re
from importlib.resources import files
from pathlib import Path

import jinja2
import joblib
import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

import cdad
from cdad.encode.backbones.backbone import Backbone, unpack
from cdad.encode.backbones.weights import LICENCES
from cdad.encode.hardware import choose_hardware
from cdad.export.onnx import graph, testing
from cdad.export.onnx.small import Student, distilled
from cdad.export.pictures import example_program
from cdad.model.embeddings import Embeddings
from cdad.pipeline.model import Model
from cdad.project.arrays import SEEKS
from cdad.project.assignments import ASIDE, Assignments
from cdad.project.fitted import ModelLabels, standing_classifier
from cdad.project.store import Project
from cdad.project.table import NO_FIT, category_sizes
from cdad.queries import quality

_MOST_IN_A_MATRIX, _MOST_CONFUSIONS = 20, 30


def card(
    project: Project, assignments: Assignments, ids: list[int], file: Path, student: Student | None
) -> str:
    rows, is_random = testing.rows_to_test(project, assignments)
    trial = student.trial if student else testing.cross_validated(project, assignments, rows)
    names, confusion = assignments.names() | {ASIDE: NO_FIT}, trial.confusion()
    confused = confusion.stack().sort_values(ascending=False, kind="stable")
    sizes = category_sizes(project, assignments)
    own = filter(None, map(project.manifest.get, ("backbone", "companion")))
    template = files(__package__).joinpath("card.md.j2").read_text(encoding="utf-8")
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"text": _as_text, "percent": "{:.0%}".format, "count": "{:,}".format}
    return environment.from_string(template).render(
        version=cdad.__version__,
        megabytes=round(file.stat().st_size / 1e6),
        milliseconds=max(round(testing.milliseconds(file, project.target.thumbnail(0))), 1),
        machine=f"{platform.machine()} machine with {joblib.cpu_count()} cores",
        tested=len(trial.truth),
        accuracy=trial.accuracy(),
        is_random=is_random,
        is_spread=is_random and assignments.spot_check and assignments.spot_check.is_spread,
        folds=testing.FOLDS,
        names=names,
        matrix=confusion if max(confusion.shape) <= _MOST_IN_A_MATRIX else None,
        confused=[(*pair, n) for pair, n in confused.items() if n and pair[0] != pair[1]][
            :_MOST_CONFUSIONS
        ],
        student=student,
        categories=[
            {
                "name": assignments.category(id_).name,
                "labelled": int(np.sum(assignments.source == id_)),
                "sorted": sizes.get(id_, 0),
                "tested": int(np.sum(trial.truth == id_)),
                "precision": trial.accuracy(trial.answers == id_),
                "recall": trial.accuracy(trial.truth == id_),
            }
            for id_ in ids
        ],
        labelled=int(np.sum(assignments.source >= 0)),
        sorted=len(assignments.labels) + len(project.inherited),
        checked=int(assignments.checked.sum()),
        quality=quality.review(project, assignments),
        backbones={
            Path(name).name if Path(name).is_absolute() else name: LICENCES.get(name)
            for name in ([student.backbone] if student else own)
        },
        seeks_subjects=project.manifest.get(SEEKS),
    )


def _as_text(name: str) -> str:
    """So that Markdown shows it as it is."""
    return re.sub(r"([\\`*_\[\]<>|&~!$])", r"\\\1", " ".join(name.split()))


def write(root: Path, project: Project, assignments: Assignments, *, small: bool) -> list[str]:
    """Returns what the person should know about it."""
    file, student = root / "model.onnx", None
    ids = ModelLabels(assignments).ids(standing_classifier(project, assignments).ids).tolist()
    root.mkdir()
    if small:
        student = distilled(
            project, assignments, ids, testing.rows_to_test(project, assignments)[0], file
        )
    else:
        model = Model.load(project, choose_hardware("cpu", "float32")).taught(project, assignments)
        graph.save(Traceable(model), file)
    names = [*map(assignments.names().__getitem__, ids), NO_FIT]
    texts = {
        "labels.json": json.dumps(names, indent=1),
        "README.md": card(project, assignments, ids, file, student),
        "example.py": example_program(project.scales() or ()),
    }
    for name, text in texts.items():
        (root / name).write_text(text, encoding="utf-8")
    return [student.in_words()] if student else []


class Traceable(nn.Module):
    """An image's bytes -> a probability for each category, and last for no-fit.

    It calls the model's own space and classifier, which also take tensors.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._space, self._classifier, encoder = model.space, model.classifier, model.encoder
        self.primary = _Embedder(encoder.primary.backbone, encoder.trained)
        self.auxiliary = encoder.auxiliary and _Embedder(encoder.auxiliary.backbone, None)

    def forward(self, image: Tensor) -> Tensor:
        embeddings = Embeddings(*self.primary(image))
        if self.auxiliary:
            embeddings = embeddings.with_auxiliary(Embeddings(*self.auxiliary(image)))
        features = self._space.of_batch(embeddings, "target")
        return self._classifier.probabilities(features, rejecting=True)[0]


class _Embedder(nn.Module):
    """An image -> its embedding before and after training, and a middle block's statistics."""

    def __init__(self, backbone: Backbone, trained: nn.Module | None) -> None:
        super().__init__()
        self.frozen, self.untrained, self.trained = backbone.frozen, backbone.trainable, trained
        self._side = backbone.side

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens, statistics = unpack(self.frozen.packed(graph.squared(image, self._side)).float())
        before = F.normalize(self.untrained(tokens))
        after = F.normalize(self.trained(tokens)) if self.trained else before
        return before, after, statistics.flatten(1)
