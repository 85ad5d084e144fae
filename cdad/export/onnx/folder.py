"""The exported folder: the model as one ONNX file, its labels, its card and an example."""

import json
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.encode.backbones.backbone import Backbone, unpack
from cdad.encode.hardware import choose_hardware
from cdad.export.onnx import graph
from cdad.export.onnx.card import card
from cdad.export.onnx.small import distilled
from cdad.export.pictures import example_program
from cdad.model.embeddings import Embeddings
from cdad.pipeline.model import Model
from cdad.project.fitted import ModelLabels, standing_classifier
from cdad.project.sorting import Sorting
from cdad.project.store import Project
from cdad.project.table import NO_FIT


def write(root: Path, project: Project, sorting: Sorting, *, small: bool) -> list[str]:
    """Returns what the person should know about it."""
    file, student = root / "model.onnx", None
    ids = ModelLabels(sorting).ids(standing_classifier(project, sorting).ids).tolist()
    root.mkdir()
    if small:
        student = distilled(project, sorting, ids, file)
    else:
        model = Model.load(project, choose_hardware("cpu", "float32")).taught(project, sorting)
        graph.save(Traceable(model), file)
    names = [*map(sorting.names().__getitem__, ids), NO_FIT]
    texts = {
        "labels.json": json.dumps(names, indent=1),
        "README.md": card(project, sorting, ids, file.stat().st_size, student),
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
        space, auxiliary = self._space, None
        if self.auxiliary:
            auxiliary = torch.cat(self.auxiliary(image)[1:], dim=1)
        before, after, middle = self.primary(image)
        blocks = Embeddings(before, after, middle, auxiliary).blocks(space.vocabulary, "target")
        features = space.transform(blocks, "target")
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
