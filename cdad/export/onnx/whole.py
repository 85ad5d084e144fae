"""All of a project's model as one module, from an image's bytes to its probabilities."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.encode.backbones.backbone import Backbone, load_backbone, unpack
from cdad.export.onnx.graph import squared
from cdad.export.onnx.rule import Rule, constant
from cdad.model.categories import Categories
from cdad.model.embeddings import COMPANION, LEAD
from cdad.model.learned import Learned
from cdad.model.space import KINDS, view_name
from cdad.model.vocabulary import TEMPERATURE
from cdad.project.learned import load_learned
from cdad.project.store import Project
from cdad.project.weights import load_model


class Whole(nn.Module):
    def __init__(self, project: Project, categories: Categories) -> None:
        super().__init__()
        model, companion = load_model(project), project.manifest.get("companion")
        self.lead = Eyes(model.backbone, model.tail)
        self.companion = Eyes(load_backbone(companion)) if companion else None
        self.space = _Space(load_learned(project.model_folder))
        self.rule = Rule(categories)

    def forward(self, image: Tensor) -> Tensor:
        seen = {LEAD: self.lead(image)} | (
            {COMPANION: self.companion(image)} if self.companion else {}
        )
        return self.rule(self.space(seen))


class Eyes(nn.Module):
    """An image -> its embedding before and after training, and a middle block's two statistics."""

    def __init__(self, backbone: Backbone, trained: nn.Module | None = None) -> None:
        super().__init__()
        self.trunk, self.untrained, self.trained = backbone.trunk, backbone.tail, trained
        self._side = backbone.side

    def forward(self, image: Tensor) -> list[Tensor]:
        tokens, statistics = unpack(self.trunk.packed(squared(image, self._side)).float())
        before = F.normalize(self.untrained(tokens))[0]
        after = F.normalize(self.trained(tokens))[0] if self.trained else before
        return [before, after, statistics[0, 0], statistics[0, 1]]


class _Space(nn.Module):
    """As `Learned.pile`, for one image."""

    def __init__(self, learned: Learned) -> None:
        super().__init__()
        self._space, self._words = learned.space, learned.vocabulary

    def forward(self, seen: dict[str, list[Tensor]]) -> Tensor:
        space, views = self._space, self._views(seen)
        centre = space.styles.mean(axis=0)
        offsets = space.styles - centre
        nearness = constant(offsets) @ (views[next(iter(space.blocks))] - constant(centre))
        style = (nearness - constant(np.square(offsets).sum(axis=1) / 2)).argmax(
            dim=0, keepdim=True
        )
        parts = []
        for name, block in space.blocks.items():
            if block.weight:
                part = (
                    views[name] @ constant(block.projection)
                    - constant(block.pile_origins)[style][0]
                )
                part = F.pad(part, (0, int(block.lift > 0)), value=block.lift)
                parts.append(F.normalize(part, dim=0) * block.weight**0.5)
        joined = torch.cat(parts)
        return (
            joined
            if space.reduction is None
            else F.normalize(joined @ constant(space.reduction), dim=0)
        )

    def _views(self, seen: dict[str, list[Tensor]]) -> dict[str, Tensor]:
        parts = {backbone: own[1:] for backbone, own in seen.items()}
        if words := self._words:
            before, after = seen[LEAD][:2]
            logits = (
                constant(words.vectors) @ (before - constant(words.styles[1] / 2)) / TEMPERATURE
            )
            shares = (logits + constant(words.log_priors)).softmax(dim=0)
            parts[LEAD] += [
                after @ constant(words.directions),
                shares.sqrt() @ constant(words.axes),
            ]
        return {
            view_name(backbone, kind): view
            for backbone, views in parts.items()
            for kind, view in zip(KINDS, views, strict=False)
        }
