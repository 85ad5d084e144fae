"""The time left, on a simulated machine with a clock of its own."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

import cdad
from cdad.common.progress import STAGES, counter
from cdad.encode.cache import TokenCache
from cdad.pipeline import progress
from cdad.settings import load_config

CONFIG, SOURCE, TARGET = load_config(backbone="siglip-base", exact=True), 500, 1500


@pytest.fixture(autouse=True)
def clock(home, monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "umap_is_compiled", lambda: True)
    return clock


def simulate(clock, slowness):
    """Returns the run's seconds, and each estimate over the truth while the sample is embedded."""
    told, started = [], clock.now
    run = progress.Progress(lambda update: told.append((clock.now, update)), CONFIG)
    run.expect(source=SOURCE, target=TARGET)
    work = progress.Workload(SOURCE, TARGET).by_stage(CONFIG)
    for stage in STAGES:
        advance = counter(run, stage, 10)
        for _ in range(10):
            clock.now += slowness * progress._FIRST_RATES[progress._kind(stage)] * work[stage] / 10
            advance()
    run.remember("tokens")
    during = [(at, u) for at, u in told if u.stage == "trunk" and 0 < u.done <= 7]
    return clock.now - started, [u.seconds_left / (clock.now - at) for at, u in during]


def before_run(digests=()):
    return progress.seconds_for(CONFIG, SOURCE, TARGET, digests)


@pytest.mark.parametrize("slowness", [0.5, 1, 3])
def test_a_wrong_first_guess_is_mended_during_the_run_and_for_the_next(clock, slowness):
    seconds, ratios = simulate(clock, slowness)
    assert ratios == pytest.approx([1] * 7, abs=0.3)
    assert before_run() == pytest.approx(seconds, rel=0.15)


def test_cached_images_are_not_counted(clock):
    simulate(clock, 1)
    TokenCache("tokens", 1).put(["seen"], np.zeros((1, 1)))
    cold, half, warm = before_run(["new"]), before_run(["new", "seen"]), before_run(["seen"])
    assert warm < cold / 5
    assert half == pytest.approx((cold + warm) / 2)


def test_compiling_umap_is_counted_and_not_learnt_from(clock, monkeypatch):
    usual = before_run()
    with monkeypatch.context() as patch:
        patch.setattr(progress, "umap_is_compiled", lambda: False)
        assert before_run() > usual
        simulate(clock, 3)
    assert before_run() == usual


def test_damaged_rates_are_ignored(clock, home):
    usual = before_run()
    simulate(clock, 3)
    assert before_run() > 2 * usual
    (home / "cache" / "rates.json").write_text("{")
    assert before_run() == usual


def test_auto_expects_an_auxiliary_backbone_in_some_runs():
    auto = progress.seconds_for(load_config(exact=True), SOURCE, TARGET, [])
    assert 1.05 * before_run() < auto < 1.36 * before_run()


def test_a_real_run_leaves_rates_that_the_next_one_uses(
    source, target, tiny, tmp_path, monkeypatch
):
    monkeypatch.setattr(progress, "time", time)
    guess = progress.seconds_for(load_config(tiny), 10_000, 10_000, [])
    cdad.discover(source, target, tmp_path / "run", tiny)
    assert 0 < progress.seconds_for(load_config(tiny), 10_000, 10_000, []) < guess
