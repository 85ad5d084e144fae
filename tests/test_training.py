import copy

import numpy as np
import pytest
import torch
from helpers import KNOWN, blob

from cdad import CdadError
from cdad.config import load_config
from cdad.hardware import choose_hardware
from cdad.intake.decode import square
from cdad.intake.scan import Picture
from cdad.nets.backbone import load_backbone
from cdad.nets.decoder import Decoder
from cdad.progress import silent
from cdad.train.cdad_net import CdadNet
from cdad.train.data import Sample, TrainingData
from cdad.train.trainer import build_objective, schedule, train
from cdad.trunk.runner import TrunkRunner
from cdad.trunk.views import MASK_GREY, View

LOSSES = ("alignment", "source_contrast", "target_contrast", "self_training", "inpainting")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def picture(colour, number):
    return Picture(f"{colour}{number}", "", lambda side: square(blob(colour, number), side))


def prepare(settings):
    config = load_config(settings)
    backbone = load_backbone(config.backbone)
    runner = TrunkRunner(backbone, choose_hardware(config.device, config.precision), 0)
    source = [picture(colour, n) for colour in KNOWN for n in range(6)]
    target = [picture(colour, n) for n in range(10, 20) for colour in (*KNOWN, "yellow")]
    data = TrainingData(Sample(source, np.repeat([0, 1, 2], 6), target), runner, config, bool)
    return backbone, data, config


def objective_for(settings):
    backbone, data, config = prepare(settings)
    torch.manual_seed(0)
    objective = build_objective(backbone.tail, data, None, config)
    objective.start_epoch()
    return backbone, objective


def moved_by(loss, objective):
    loss.backward()
    parameters = objective.named_parameters()
    return {name.split(".")[0] for name, p in parameters if p.grad is not None and p.grad.any()}


@pytest.mark.parametrize(
    ("stage", "loss", "expected", "changes"),
    [
        ("warm_up", "warm_up", {"tail", "classifier"}, {}),
        ("alignment", "alignment", {"tail", "discriminator"}, {}),
        ("alignment", "discriminator", {"discriminator"}, {}),
        ("metric", "source_contrast", {"tail"}, {}),
        ("metric", "target_contrast", {"tail", "projector"}, {}),
        ("metric", "self_training", {"tail"}, {}),
        ("metric", "inpainting", {"tail", "decoder"}, {}),
        ("classic_alignment", "alignment", {"tail", "critic"}, {"losses.alignment_kind": "dann"}),
        ("classic_alignment", "alignment", {"tail", "critic"}, {"losses.alignment_kind": "osda"}),
        ("contrast", "gcd", {"tail", "projector"}, {"train.objective": "gcd"}),
        ("contrast", "simgcd", {"tail", "categories"}, {"train.objective": "simgcd"}),
    ],
)
def test_each_loss_moves_its_own_parameters_and_no_others(tiny, stage, loss, expected, changes):
    backbone, objective = objective_for(tiny | changes)
    assert moved_by(getattr(objective, stage)(16)[loss], objective) == expected
    assert all(parameter.grad is None for parameter in backbone.trunk.parameters())


@pytest.mark.parametrize(
    ("direction", "player", "falls"),
    [("equation", "tail", True), ("equation", "discriminator", False), ("reversed", "tail", False)],
)
def test_eq_2_is_minimised_by_the_tail_and_maximised_by_the_discriminator(
    tiny, direction, player, falls
):
    _, objective = objective_for(
        tiny | {"losses.alignment_direction": direction, "losses.alignment": 1}
    )

    def value():
        objective.rng = np.random.default_rng(0)
        return objective.alignment(16)["alignment"]

    before = value()
    before.backward()
    torch.optim.SGD(getattr(objective, player).parameters(), lr=1e-4).step()
    assert bool(value() < before) == falls


def test_the_schedule_warms_up_then_alternates_and_anneals(tiny):
    _, objective = objective_for(tiny | {"train.steps": 20, "train.epoch_steps": 10})
    stages, rates = zip(*schedule(objective), strict=True)
    epoch = ["alignment"] * 2 + ["metric"] * 8
    assert [stage.__name__ for stage in stages] == ["warm_up"] * 2 + epoch * 2
    assert rates[2:] == pytest.approx([(1 + np.cos(np.pi * n / 20)) / 2 for n in range(20)])


def test_default_training_uses_every_loss_and_leaves_the_backbone_alone(tiny):
    backbone, data, config = prepare(tiny)
    before = copy.deepcopy(backbone.tail.state_dict())
    trained = train(backbone.tail, data, None, config, silent)
    assert trained.losses.keys() >= {"warm_up", *LOSSES}
    assert all(torch.equal(value, before[key]) for key, value in backbone.tail.state_dict().items())
    assert not all(
        torch.equal(value, before[key]) for key, value in trained.tail.state_dict().items()
    )


def test_hidden_pixels_reach_neither_the_trunk_nor_the_decoder():
    view = View(picture("red", 0), "masked", cells=3)
    assert view.hole(32).sum() == 3 * 8 * 8
    assert (view.pixels(32)[:, view.hole(32)[0]] == MASK_GREY).all()
    decoder, hole, image = Decoder(4), view.hole(64)[None].float(), torch.rand(1, 3, 64, 64)
    masked, companions = torch.randn(1, 4), torch.randn(2, 1, 4)
    fills = decoder(image, hole, masked, companions)
    assert torch.equal(fills, decoder(image * (1 - hole), hole, masked, companions))
    assert not torch.equal(fills[0], fills[1])


def test_a_nan_loss_stops_with_a_message(tiny, monkeypatch):
    backbone, data, config = prepare(tiny)
    monkeypatch.setattr("cdad.train.cdad_net.neighbour_contrast", lambda x, *_: x.sum() * torch.nan)
    with pytest.raises(CdadError, match="loss is NaN"):
        train(backbone.tail, data, None, config, silent)


def test_running_out_of_memory_retries_with_a_smaller_batch(tiny, monkeypatch):
    backbone, data, config = prepare(tiny)
    sizes, metric, room = [], CdadNet.metric, 4

    def cramped(self, size):
        sizes.append(size)
        if size > room:
            raise torch.OutOfMemoryError
        return metric(self, size)

    monkeypatch.setattr(CdadNet, "metric", cramped)
    assert "inpainting" in train(backbone.tail, data, None, config, silent).losses
    assert sizes[:4] == [16, 8, 4, 4]
    room = 0
    with pytest.raises(CdadError, match="out of memory"):
        train(backbone.tail, data, None, config, silent)


def test_bfloat16_tokens_stay_close_to_float32(tiny):
    tokens = [
        prepare(tiny | {"precision": p})[1].tokens(np.arange(4)) for p in ("float32", "bfloat16")
    ]
    assert torch.cosine_similarity(*tokens, dim=-1).min() > 0.99


@needs_cuda
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_cuda_trains_in_mixed_precision_on_fresh_views(tiny, precision):
    backbone, data, config = prepare(tiny | {"device": "cuda", "precision": precision})
    rows, rng = np.arange(4), np.random.default_rng(0)
    assert data.tokens(rows).is_cuda
    assert not torch.equal(data.augmented(rows, rng), data.augmented(rows, rng))
    assert train(backbone.tail.cuda(), data, None, config, silent).losses.keys() >= set(LOSSES)


@needs_cuda
def test_a_cuda_step_never_waits_for_the_device(tiny):
    backbone, data, config = prepare(tiny | {"device": "cuda", "precision": "auto"})
    objective = build_objective(backbone.tail.cuda(), data, None, config).cuda()
    objective.start_epoch()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with data.hardware.autocast():
            losses = objective.alignment(16) | objective.metric(16)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(loss.isfinite() for loss in losses.values())
