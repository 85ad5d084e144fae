"""Merged tokens, and a large job that spares most of its images a full pass."""

import numpy as np
import pytest
import torch
from helpers import blob, encoded, make_backbone, source_files, target_files, write
from hypothesis import given
from hypothesis import strategies as st

import cdad
from cdad.encode.backbones import token_merging as merging
from cdad.encode.backbones.backbone import FrozenBlocks, load_backbone
from cdad.encode.runner import Runner
from cdad.model.clustering import Clusterer
from cdad.model.embeddings import Embeddings
from cdad.pipeline.discover import run_discovery
from cdad.project.opening import open_project
from cdad.settings import load_config

LARGE = {"train.max_images": 200}


@pytest.fixture(scope="module", params=["vit_tiny_patch16_224", "vit_base_patch16_siglip_224"])
def frozen(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights") / "deep"
    make_backbone(folder, request.param, depth=4)
    return load_backbone(str(folder)).frozen


def test_a_fast_pass_that_leaves_nothing_out_is_a_full_pass(frozen, monkeypatch):
    monkeypatch.setattr("cdad.encode.backbones.backbone.FAST_KEEPS", 1)
    monkeypatch.setattr("cdad.encode.backbones.backbone._FAST_SIDE", 1)
    pixels = torch.randint(256, (3, 3, 32, 32), generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        frozen.packed(pixels, True), frozen.packed(pixels), atol=0.01, rtol=0
    )


@given(st.integers(0, 999), st.integers(1, 8))
def test_merging_copies_of_a_token_loses_nothing(frozen, seed, distinct):
    blocks, generator = frozen.model.blocks[:1], torch.Generator().manual_seed(seed)
    kinds = torch.randn(2, distinct, 24, generator=generator)
    tokens = kinds[:, [*range(distinct)] + [0] * 40]
    ((fewer, owners),) = merging.merging_blocks(blocks, tokens, depth=12)
    assert fewer.shape[1] < tokens.shape[1]
    torch.testing.assert_close(merging.spread(fewer, owners), blocks(tokens), atol=1e-3, rtol=1e-3)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Labelled images beyond the sample too, and a category that the sample can hardly hold."""
    root, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    rare = {
        f"night/{n}.png": encoded(blob("red", n).convert("L").point(lambda v, top=top: v % top))
        for n, top in enumerate(rng.integers(20, 40, 6).tolist())
    }
    return write(root / "s", source_files(40)), write(root / "t", target_files(140) | rare)


@pytest.fixture
def passes(monkeypatch, home):
    seen, compute = {False: 0, True: 0}, Runner.compute

    def counting(runner, pixels, fast):
        seen[fast] += len(pixels)
        return compute(runner, pixels, fast)

    monkeypatch.setattr(Runner, "compute", counting)
    return seen


def test_most_get_a_fast_pass_and_are_sorted_as_by_a_full_pass(large, tiny, tmp_path, passes):
    updates = []
    run_discovery(*large, tmp_path / "run", load_config(tiny | LARGE), updates.append)
    glanced = open_project(tmp_path / "run").training_facts["glanced"]
    assert glanced > 450 and passes[False] == 120 + 706 - glanced

    (at,) = [number for number, update in enumerate(updates) if update.first_look]
    look = updates[at].first_look
    assert "train" not in {update.stage for update in updates[:at]}
    assert (look.images, look.known, look.new >= 2) == (100, 3, True)
    assert {group.name for group in look.groups} == {"blue", "green", "red", None}

    passes.update({False: 0, True: 0})
    exact = cdad.discover(*large, tmp_path / "exact", tiny | LARGE | {"exact": True})
    assert passes[True] == 0 and glanced <= passes[False] <= 120 + 706
    ours = cdad.Run.open(tmp_path / "run")
    assert ours.evaluate()["named"] == pytest.approx(exact.evaluate()["named"], abs=0.5)
    again = cdad.discover(*large, tmp_path / "again", tiny | LARGE)
    assert again.assignments().equals(ours.assignments()) and passes[True] == 0


def test_fast_passes_that_mislead_are_given_up(large, tiny, tmp_path, passes, monkeypatch):
    fast = FrozenBlocks._fast
    monkeypatch.setattr(FrozenBlocks, "_fast", lambda self, x: fast(self, torch.randn_like(x)))
    run = cdad.discover(*large, tmp_path / "run", tiny | LARGE)
    assert passes[False] == 120 + 706 and 0 < passes[True] < 200
    assert run.evaluate()["named"] > 99


def test_the_sample_s_space_is_kept_if_the_whole_pile_s_is_far_worse(
    large, tiny, tmp_path, monkeypatch
):
    cluster = Clusterer.cluster

    def blind_beyond_the_sample(clusterer, task, space=None, excluded=None):
        if space is None and len(task.target) > 300:
            rng = np.random.default_rng(0)
            parts = (rng.permuted(part, axis=0) for part in vars(task.target).values())
            task = task._replace(target=Embeddings(*parts)).untrained()
        return cluster(clusterer, task, space, excluded)

    monkeypatch.setattr(Clusterer, "cluster", blind_beyond_the_sample)
    settings = tiny | LARGE | {"train.steps": 0, "train.warmup_steps": 0}
    run = cdad.discover(*large, tmp_path / "run", settings)
    assert run.evaluate()["named"] > 98
    monkeypatch.setattr("cdad.pipeline.model._FAR_WORSE", 1)
    assert cdad.discover(*large, tmp_path / "other", settings).evaluate()["named"] < 90


def test_a_pile_of_many_small_categories_gets_no_fast_pass(large, tiny, tmp_path, passes):
    cdad.discover(*large, tmp_path / "run", tiny | LARGE | {"clusters": 12})
    assert passes == {False: 120 + 706, True: 0}


def test_tokens_that_are_nan_are_refused_and_never_cached(
    source, target, tiny, tmp_path, home, monkeypatch
):
    packed = FrozenBlocks.packed
    monkeypatch.setattr(FrozenBlocks, "packed", lambda *given: packed(*given) * torch.nan)
    with pytest.raises(cdad.CdadError, match="precision=float32"):
        cdad.discover(source, target, tmp_path / "run", tiny)
    assert not list(home.rglob("*.npz"))
