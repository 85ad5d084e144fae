"""The parts of training: what each loss reaches, the schedule, the cut and the views."""

import re

import numpy as np
import pytest
import torch
from apple_gpu import apple_gpu
from helpers import KNOWN, blob, make_backbone, needs_cuda
from needles import LOSSES
from PIL import Image, ImageDraw

from cdad import CdadError
from cdad.common.progress import silent
from cdad.encode.augment import CHANGES, Augmentation
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.backbones.trainable import BlockStack, merged_copy, run_trainable, trainable_copy
from cdad.encode.encoder import embed
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import Runner
from cdad.intake.pixels.decode import square
from cdad.intake.scan import Picture
from cdad.model.clustering import Clusterer
from cdad.pipeline.discover import run_discovery
from cdad.project.opening import open_project
from cdad.research.baselines import Baseline
from cdad.settings import load_config
from cdad.train import trainer
from cdad.train.data import Dataset, TrainingData
from cdad.train.objective import CdadNet
from cdad.train.stepper import rate_share, schedule

VIEWS = {"train.view_share": 2}


def picture(colour, number):
    return Picture(f"{colour}{number}", "", lambda side: square(blob(colour, number), side))


def prepare(settings, draw=picture, kinds=KNOWN):
    config = load_config(settings)
    backbone = load_backbone(config.backbone, config.train.tail_blocks)
    runner = Runner(backbone, choose_hardware(config.device, config.precision), 0)
    source = [draw(kind, n) for kind in kinds for n in range(6)]
    target = [draw(kind, n) for n in range(10, 20) for kind in (*kinds, "yellow")]
    sample = Dataset(source, np.repeat([0, 1, 2], 6), target, np.zeros(len(target), bool))
    data = TrainingData(sample, runner, config, bool)
    data.augment(silent)
    return backbone, data, config


def train(data, config):
    return trainer.train(CdadNet, data, Clusterer(), None, config, silent)


def objective_for(settings):
    backbone, data, config = prepare(settings)
    kind = Baseline(config, None, Clusterer()).objective if config.is_baseline else CdadNet
    training = trainer.Trainer(kind, data, Clusterer(), None, config, 16)
    training.objective.refresh(data.untrained.after, training.first)
    return backbone, training.objective


def moved_by(loss, objective):
    loss.backward()
    parameters = objective.named_parameters()
    return {name.split(".")[0] for name, p in parameters if p.grad is not None and p.grad.any()}


@pytest.mark.parametrize(
    ("stage", "loss", "expected", "changes"),
    [
        ("warm_up", "warm_up", {"trainable", "classifier"}, {}),
        ("alignment", "alignment", {"trainable", "discriminator"}, {}),
        ("alignment", "discriminator", {"discriminator"}, {}),
        ("metric", "source_contrast", {"trainable"}, {}),
        ("metric", "target_contrast", {"trainable"}, {}),
        ("metric", "target_contrast", {"trainable", "projector"}, {"losses.mining": "batch"}),
        ("metric", "self_training", {"trainable"}, {}),
        ("metric", "inpainting", {"trainable", "decoder"}, {}),
        (
            "classic_alignment",
            "alignment",
            {"trainable", "critic"},
            {"losses.alignment_kind": "dann"},
        ),
        (
            "classic_alignment",
            "alignment",
            {"trainable", "critic"},
            {"losses.alignment_kind": "osda"},
        ),
        ("contrast", "gcd", {"trainable", "projector"}, {"train.objective": "gcd"}),
        ("contrast", "simgcd", {"trainable", "categories"}, {"train.objective": "simgcd"}),
    ],
)
def test_each_loss_moves_its_own_parameters_and_no_others(tiny, stage, loss, expected, changes):
    backbone, objective = objective_for(tiny | changes)
    assert moved_by(getattr(objective, stage)(16)[loss], objective) == expected
    assert all(parameter.grad is None for parameter in backbone.frozen.parameters())


@pytest.mark.parametrize(
    ("direction", "player", "falls"),
    [
        ("equation", "trainable", True),
        ("equation", "discriminator", False),
        ("reversed", "trainable", False),
    ],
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
    warm_up, *epochs = schedule(objective)
    assert [stage.__name__ for stage, _ in warm_up] == ["warm_up"] * 2
    for epoch in epochs:
        assert [stage.__name__ for stage, _ in epoch] == ["alignment"] * 2 + ["metric"] * 8
    rates = [rate_share(progress) for epoch in epochs for _, progress in epoch]
    assert 0 < rates[0] < rates[2] and rates[2:] == sorted(rates[2:], reverse=True)
    assert len(rates) == 20 and max(rates) > 0.9 and rates[-1] < 0.01


@pytest.mark.parametrize("architecture", ["vit_tiny_patch16_224", "vit_base_patch16_siglip_224"])
def test_the_cut_and_adapters_leave_the_function_as_it_was(tmp_path, architecture):
    whole = make_backbone(tmp_path / "deep", architecture, depth=4)
    pixels = torch.randint(256, (3, 3, 32, 32), generator=torch.Generator().manual_seed(0))
    cuts = [load_backbone(str(tmp_path / "deep"), blocks) for blocks in (1, 2, 3, 99)]
    assert len({backbone.fingerprint for backbone in cuts[:3]}) == 3
    for backbone in cuts:
        tokens, adapted = (
            backbone.frozen(pixels.byte()).float(),
            trainable_copy(backbone.trainable, 2),
        )
        torch.testing.assert_close(adapted(tokens), whole(pixels / 127.5 - 1), atol=0.01, rtol=0)
        trained = [p for p in adapted.parameters() if p.requires_grad]
        for parameter in trained:
            parameter.data += 0.1 * torch.randn_like(parameter)
        # An adapter that the one-query tail passed over would get no gradient.
        gradients = torch.autograd.grad(adapted(tokens)[:, 0].sum(), trained)
        assert all(gradient.any() for gradient in gradients)
        torch.testing.assert_close(merged_copy(adapted)(tokens), adapted(tokens), atol=1e-4, rtol=0)


def sided(kind, number):
    """The class is the side that the dark part is on."""
    image, reach = Image.new("RGB", (48, 48), "white"), 18 + number % 6
    boxes = {"left": (0, 0, reach, 48), "right": (48 - reach, 0, 48, 48), "top": (0, 0, 48, reach)}
    ImageDraw.Draw(image).rectangle(boxes.get(kind, (9, 9, reach, reach)), (30 + number,) * 3)
    return Picture(f"{kind}{number}", "", lambda side: square(image, side))


def test_the_labels_refuse_a_change_that_would_change_the_class(tiny):
    assert {"flip", "turn"} <= set(prepare(tiny | VIEWS)[1].changes)
    kept = set(prepare(tiny | VIEWS, sided, ("left", "right", "top"))[1].changes)
    assert "colour" in kept and not kept & {"flip", "turn"}


def test_views_are_real_repeatable_and_of_both_domains(tiny):
    views = [Augmentation.drawn(picture("red", 0), tuple(CHANGES), draw) for draw in range(8)]
    pixels = torch.from_numpy(views[0].picture.pixels(32))
    assert len({view.changed(pixels).numpy().tobytes() for view in views}) == 8
    assert all(torch.equal(view.changed(pixels), view.changed(pixels)) for view in views)
    _, data, _ = prepare(tiny | VIEWS | {"train.token_share": 1, "train.changes": ["crop"]})
    for row in (0, len(data) - 1):
        drawn = data.augmented(np.full(40, row), np.random.default_rng(0))
        assert len(drawn.double().sum(dim=(1, 2)).round(decimals=3).unique()) >= 3


def test_a_nan_loss_stops_with_a_message(tiny, monkeypatch):
    _, data, config = prepare(tiny)
    monkeypatch.setattr("cdad.train.objective.memory_contrast", lambda x, *_: x.sum() * torch.nan)
    with pytest.raises(CdadError, match="loss is NaN"):
        train(data, config)


def test_running_out_of_memory_retries_with_a_smaller_batch(tiny, monkeypatch):
    _, data, config = prepare(tiny)
    sizes, metric, room = [], CdadNet.metric, 4

    def cramped(self, size):
        sizes.append(size)
        if size > room:
            raise torch.OutOfMemoryError
        return metric(self, size)

    monkeypatch.setattr(CdadNet, "metric", cramped)
    assert "inpainting" in train(data, config).curves
    assert sizes[:4] == [16, 8, 4, 4]
    room = 0
    with pytest.raises(CdadError, match="out of memory"):
        train(data, config)


def test_a_deep_tail_that_runs_out_of_memory_is_given_fewer_images(tiny, tmp_path, monkeypatch):
    make_backbone(tmp_path / "deep", depth=4)
    settings = tiny | {"backbone": str(tmp_path / "deep"), "train.tail_blocks": 3}
    roomy, forward = prepare(settings)[1], BlockStack.forward
    assert isinstance(roomy.runner.backbone.trainable, BlockStack)

    def cramped(self, tokens):
        if len(tokens) > 5:
            raise torch.OutOfMemoryError
        return forward(self, tokens)

    monkeypatch.setattr(BlockStack, "forward", cramped)
    _, data, config = prepare(settings)
    streamed = embed(data.sample.pictures, data.runner, None, lambda _: None)
    for found in (data.untrained.after, streamed.after):
        np.testing.assert_allclose(found, roomy.untrained.after, atol=1e-5)
    assert train(data, config).summary.done > 0


def test_on_a_gpu_no_gradient_is_summed_in_an_order_left_to_chance(tiny, tmp_path):
    """By PyTorch's list of such operations. `gather`'s indices are all different here."""
    make_backbone(tmp_path / "deep", depth=4)
    deep = {"backbone": str(tmp_path / "deep"), "train.tail_blocks": 3, "device": "mps"}
    with apple_gpu():
        objective = objective_for(tiny | deep)[1]
        nodes = [sum(objective.metric(16).values()).grad_fn]
    for node in nodes:
        nodes += {earlier for earlier, _ in node.next_functions if earlier and earlier not in nodes}
    seen = {node.name() for node in nodes}
    assert {"GatherBackward0", "NativeLayerNormBackward0"} <= seen
    unsteady = "Upsample|Adaptive|ScaledDot|IndexSelect|RepeatInterleave|Pad[123]d|GridSampler"
    assert not [name for name in seen if re.search(unsteady, name)]


def test_bfloat16_tokens_stay_close_to_float32(tiny):
    tokens = [
        prepare(tiny | {"precision": p})[1]._tokens[:4].float() for p in ("float32", "bfloat16")
    ]
    assert torch.cosine_similarity(*tokens, dim=-1).min() > 0.99


@needs_cuda
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_cuda_trains_in_mixed_precision(tiny, precision):
    _, data, config = prepare(tiny | VIEWS | {"device": "cuda", "precision": precision})
    rows, rng = np.arange(4), np.random.default_rng(0)
    assert data.augmented(rows, np.random.default_rng(0)).is_cuda
    assert not torch.equal(data.augmented(rows, rng), data.augmented(rows, rng))
    assert train(data, config).curves.keys() >= set(LOSSES)


@needs_cuda
def test_a_cuda_step_never_waits_for_the_device(tiny):
    _, objective = objective_for(tiny | {"device": "cuda", "precision": "auto"})
    data = objective.data
    torch.cuda.set_sync_debug_mode("error")
    try:
        with data.hardware.autocast():
            losses = objective.alignment(16) | objective.metric(16)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(loss.isfinite() for loss in losses.values())


def test_a_deep_tail_follows_the_trunk_into_bfloat16_and_still_learns(tmp_path):
    make_backbone(tmp_path / "net", "vit_tiny_patch16_224", depth=4)
    trainable = trainable_copy(load_backbone(str(tmp_path / "net"), 3).trainable, rank=2)
    tokens = torch.randn(4, 17, 24, generator=torch.Generator().manual_seed(0))
    mixed, plain = (
        run_trainable(trainable, tokens, dtype) for dtype in (torch.bfloat16, torch.float32)
    )
    assert mixed.dtype == torch.float32 and torch.equal(plain, trainable(tokens))
    assert 0 < (mixed - plain).norm() < 0.05 * plain.norm()
    mixed[:, 0].sum().backward()
    assert trainable.blocks[0].mlp.fc1.up.grad.any()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_without_the_guard_all_of_the_training_is_kept(source, target, tiny, tmp_path, preset):
    config = load_config(preset).updated(tiny | {"train.guard": False})
    run_discovery(source, target, tmp_path / "run", config)
    project = open_project(tmp_path / "run")
    assert project.course["kept"] == project.course["done"] > 0
    assert not np.allclose(project.target.embeddings[:], project.target.of_model("before")[:])
