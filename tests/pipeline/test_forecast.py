"""The time left, on a simulated machine with a clock of its own."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

import cdad
from cdad.common.progress import STAGES, counter
from cdad.encode.cache import TokenCache
from cdad.pipeline import forecast
from cdad.settings.config import load_config

CONFIG, SOURCE, TARGET = load_config(backbone="siglip-base", exact=True), 500, 1500


@pytest.fixture(autouse=True)
def clock(home, monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(forecast, "time", clock)
    monkeypatch.setattr(forecast, "_heavy_rates", lambda *_: {})
    monkeypatch.setattr(forecast, "umap_is_compiled", lambda: True)
    return clock


def simulate(clock, slowness):
    """Returns the run's seconds, and each forecast over the truth while the trunk works."""
    told, started = [], clock.now
    forecaster = forecast.Forecaster(CONFIG, lambda update: told.append((clock.now, update)), "")
    forecaster.expect(job := forecast.Job(SOURCE, TARGET, 800, SOURCE + TARGET - 800))
    work = forecast.work_of(CONFIG, job)
    for stage in STAGES:
        advance = counter(forecaster, stage, 10)
        tenth = slowness * forecast._FIRST_GUESS[stage] * work[stage] / 10
        for _ in range(10):
            clock.now += tenth
            if stage == "trunk":
                forecaster.trunk_did(work[stage] / 10, tenth)
            advance()
    forecaster.remember("tokens")
    during = [(at, u) for at, u in told if u.stage == "trunk" and 0 < u.done <= 7]
    return clock.now - started, [u.seconds_left / (clock.now - at) for at, u in during]


def before_run(digests=()):
    return forecast.forecast_before_run(CONFIG, SOURCE, TARGET, digests)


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
        patch.setattr(forecast, "umap_is_compiled", lambda: False)
        assert before_run() > usual
        simulate(clock, 3)
    assert before_run() == usual


def test_damaged_speeds_are_ignored(clock, home):
    usual = before_run()
    simulate(clock, 3)
    assert before_run() > 2 * usual
    (home / "cache" / "speeds.json").write_text("{")
    assert before_run() == usual


def test_auto_expects_a_companion_in_some_runs():
    auto = forecast.forecast_before_run(load_config(exact=True), SOURCE, TARGET, [])
    assert 1.05 * before_run() < auto < (1 + forecast.COMPANION_COST) * before_run()


def test_a_real_run_leaves_speeds_that_the_next_one_uses(
    source, target, tiny, tmp_path, monkeypatch
):
    monkeypatch.setattr(forecast, "time", time)
    cdad.discover(source, target, tmp_path / "run", tiny)
    monkeypatch.setattr(forecast, "_heavy_rates", None)
    assert forecast.forecast_before_run(load_config(tiny), 24, 60, []) > 0


def test_a_companion_that_leaves_after_training_is_counted_for_the_sample_alone():
    def passes(**decided):
        return forecast.work_of(CONFIG, forecast.Job(SOURCE, TARGET, 800, 3000, **decided))["trunk"]

    extra = passes(companion=True, companion_stays=False) - passes(companion=False)
    assert extra == pytest.approx(800 * forecast.COMPANION_COST)
