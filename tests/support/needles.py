"""A task on which the untrained features fail: the class shows in one token of many.

The others are noise, drawn afresh for each view. A tail has to learn where to look.
"""

from dataclasses import replace

import numpy as np
import torch
from helpers import COLOURS

from cdad.common.progress import silent
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import TrunkRunner
from cdad.intake.scan import Picture
from cdad.model.geometry import nearest, unit
from cdad.model.methods import sort_pile
from cdad.settings.config import load_config
from cdad.train.data import Sample, TrainingData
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


class Runner(TrunkRunner):
    def packed(self, views, advance, glance=False):
        return torch.tensor(np.stack([self._tokens(view) for view in views])).half()

    def _tokens(self, view):
        kind, number = map(int, view.picture.digest.split("-"))
        rng = np.random.default_rng([kind, number, view.draw, len(view.changes)])
        tokens = rng.normal(size=(1 + 16 + 2, 24))
        tokens[0], tokens[-2:] = 0, 0
        tokens[1 + rng.choice(16, 3, replace=False)] = _MARK + _SIGNS[kind]
        return tokens


def _picture(kind, number):
    colour = np.array(list(COLOURS.values())[kind], np.uint8)[:, None, None]
    return Picture(f"{kind}-{number}", "", lambda side: np.tile(colour, (1, side, side)))


def prepare(tiny, changes=None):
    config = load_config(tiny).updated(SETTINGS).updated(changes or {})
    runner = Runner(load_backbone(config.backbone), choose_hardware(config.device, "float32"), 0)
    source = [_picture(kind, number) for number, kind in enumerate(LABELS)]
    target = [_picture(kind, 1000 + number) for number, kind in enumerate(TRUTH)]
    data = TrainingData(Sample(source, LABELS, target), runner, config, bool)
    data.add_views(config.train.changes, [], bool)
    return data, config


def only(*losses):
    return {f"losses.{name}": float(name in losses) for name in LOSSES}


def sorter_for(config, told=None):
    """With `told`, those target rows have their true category, and the others are in doubt."""

    def sorter(source, labels, pile, learned=None):
        result = sort_pile(source, labels, pile, None, config, learned)
        if told is None:
            return result
        found = replace(result.placement, labels=np.where(told, TRUTH, 5), confidence=told * 1.0)
        return result._replace(placement=found)

    return sorter


def trained(tiny, changes=None, told=None, report=silent):
    data, config = prepare(tiny, changes)
    return data, train(data, sorter_for(config, told), config, report)


def precision(embeddings, rows=slice(None)):
    """How often a target image's five nearest are of its class."""
    target = embeddings[len(LABELS) :][rows]
    target, truth = unit(target - target.mean(axis=0)), TRUTH[rows]
    return float(np.mean(truth[nearest(target, target, 6)[0][:, 1:]] == truth[:, None]))
