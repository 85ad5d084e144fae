"""A task on which the untrained features fail: the class shows in one token of many.

The others are noise, drawn afresh for each view. A tail has to learn where to look.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from helpers import COLOURS

from cdad.common.progress import silent
from cdad.encode.backbones.backbone import STATISTICS, load_backbone
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import Runner
from cdad.intake.scan import Picture
from cdad.model.clustering import Clusterer
from cdad.model.geometry import nearest, unit
from cdad.settings import load_config
from cdad.train.data import Dataset, TrainingData
from cdad.train.objective import CdadNet
from cdad.train.trainer import train

LOSSES = ("alignment", "source_contrast", "target_contrast", "self_training", "inpainting")
KNOWN = 3
LABELS, TRUTH = np.tile(range(KNOWN), 30), np.tile(range(5), 24)
SETTINGS = {
    "train": {"warmup_steps": 0, "steps": 60, "epoch_steps": 20, "batch_size": 48},
    "train.learning_rate": 0.01,
    "train.source_share": 0.5,
    "train.token_share": 1,
    "train.view_share": 4,
    "train.changes": ["flip"],
}
_MARK, *_SIGNS = 4 * unit(np.random.default_rng(0).normal(size=(6, 24)))


class MadeUp(Runner):
    def packed(self, views, advance, fast=False):
        return torch.tensor(np.stack([self._tokens(view) for view in views])).half()

    def _tokens(self, view):
        kind, number = map(int, view.picture.digest.split("-"))
        rng = np.random.default_rng([kind, number, view.draw, len(view.changes)])
        tokens = rng.normal(size=(1 + 16 + STATISTICS, 24))
        tokens[0], tokens[-STATISTICS:] = 0, 0
        tokens[1 + rng.choice(16, 3, replace=False)] = _MARK + _SIGNS[kind]
        return tokens


def _picture(kind, number):
    colour = np.array(list(COLOURS.values())[kind], np.uint8)[:, None, None]
    return Picture(f"{kind}-{number}", "", lambda side: np.tile(colour, (1, side, side)))


def prepare(tiny, changes=None):
    config = load_config(tiny).updated(SETTINGS).updated(changes or {})
    runner = MadeUp(load_backbone(config.backbone), choose_hardware(config.device, "float32"), 0)
    source = [_picture(kind, number) for number, kind in enumerate(LABELS)]
    target = [_picture(kind, 1000 + number) for number, kind in enumerate(TRUTH)]
    data = TrainingData(Dataset(source, LABELS, target, TRUTH < 0), runner, config, bool)
    data.augment(silent)
    return data, config


def only(*losses):
    return {f"losses.{name}": float(name in losses) for name in LOSSES}


@dataclass(frozen=True)
class Told(Clusterer):
    """These target rows have their true category, and the others are in doubt."""

    told: np.ndarray | None = None

    def cluster(self, task, space=None):
        found = super().cluster(task, space)
        labels, sure = np.where(self.told, TRUTH, 5), self.told * 1.0
        vars(found)["predictions"] = replace(found.predictions, labels=labels, confidence=sure)
        return found


def trained(tiny, changes=None, told=None, report=silent):
    data, config = prepare(tiny, changes)
    clusterer = Clusterer() if told is None else Told(told=told)
    return data, train(CdadNet, data, clusterer, None, config, report)


def precision(embeddings, rows=slice(None)):
    """How often a target image's five nearest are of its class."""
    target = embeddings[len(LABELS) :][rows]
    target, truth = unit(target - target.mean(axis=0)), TRUTH[rows]
    return float(np.mean(truth[nearest(target, target, 6)[0][:, 1:]] == truth[:, None]))
