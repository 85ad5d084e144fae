"""Counts and each category's quality, and whether their intervals tell the truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import target_files, write
from hypothesis import given
from hypothesis import strategies as st

import cdad
from cdad.project.assignments import Category, unedited
from cdad.project.edits import corrections as edits
from cdad.project.edits import spot_check
from cdad.queries.census import Census, category_quality
from cdad.queries.counts import Counts
from cdad.queries.levels import Levels

SIZES = [300, 120, 60, 30, 15, 8, 4]
TRUTH = np.repeat(np.arange(len(SIZES)), SIZES)
EVERY = np.ones(len(TRUTH), bool)
CATEGORIES = tuple(Category(id_, f"c{id_}", True) for id_ in range(len(SIZES)))


def sorted_with(labels):
    """By a model that is sure of everything, and whose runners-up say nothing."""
    return replace(unedited(CATEGORIES, labels), confidence=np.full(len(labels), 0.97, np.float32))


def checked(assignments, rows):
    for label in np.unique(TRUTH[rows]):
        assignments = edits.move(assignments, rows[TRUTH[rows] == label], f"c{label}")
    return assignments


def spot_checked(assignments, count, rng, spread=False):
    assignments = spot_check.draw(assignments, count, rng, spread)
    return checked(assignments, spot_check.waiting(assignments))


def totals(assignments):
    return [each[1:] for each in Census(assignments, EVERY).tally(np.flatnonzero(EVERY)).total()]


@pytest.mark.parametrize("spread", [False, True])
def test_the_intervals_hold_the_truth_and_beat_the_checks_alone(spread):
    rng, holds, widths, errors = np.random.default_rng(0), [], [], []
    for _ in range(60):
        labels = np.where(rng.random(len(TRUTH)) < 0.06, rng.integers(7, size=len(TRUTH)), TRUTH)
        labels[(TRUTH == 0) & (rng.random(len(TRUTH)) < 0.2)] = 1
        assignments = spot_checked(sorted_with(labels), 100, rng, spread)
        estimate, low, high = totals(assignments)
        quality = category_quality(assignments, EVERY).sort_index()
        right = np.bincount(TRUTH[assignments.labels == TRUTH], minlength=7)[quality.index]
        proven = spot_check.interval(assignments, 0.01)
        holds.append(
            [
                np.mean((low <= SIZES) & (high >= SIZES)),
                (right / quality["images"])
                .round(4)
                .between(quality["precision_low"], quality["precision_high"])
                .mean(),
                (right / pd.Series(SIZES)[quality.index])
                .round(4)
                .between(quality["recall_low"], quality["recall_high"])
                .mean(),
                proven.low <= np.mean(assignments.labels == TRUTH) <= proven.high,
            ]
        )
        widths.append(np.sum(high - low))
        errors.append(
            [
                np.abs(each - SIZES).sum()
                for each in (estimate, np.bincount(assignments.labels, minlength=7))
            ]
        )
    assert np.mean(holds, axis=0).min() >= 0.93
    shares = np.divide(SIZES, len(TRUTH))
    assert np.mean(widths) < len(TRUTH) * np.sum(2 * 1.96 * np.sqrt(shares * (1 - shares) / 100))
    corrected, raw = np.mean(errors, axis=0)
    assert corrected < 0.6 * raw


def test_errors_that_are_mended_after_the_check_are_not_taken_off_twice():
    rng, labels = np.random.default_rng(0), np.where(np.arange(len(TRUTH)) < 90, 1, TRUTH)
    assignments = checked(spot_checked(sorted_with(labels), 150, rng), np.arange(90))
    estimate, low, high = totals(assignments)
    assert (low <= SIZES).all() and (high >= SIZES).all() and abs(estimate[0] - 300) < 15


@given(st.integers(0, 1000), st.integers(1, len(TRUTH)), st.booleans())
def test_the_bounds_are_in_order_and_close_on_the_truth(seed, count, spread):
    rng = np.random.default_rng(seed)
    assignments = spot_checked(sorted_with(rng.permutation(TRUTH)), count, rng, spread)
    estimate, low, high = totals(assignments)
    sure = np.bincount(TRUTH[assignments.checked], minlength=7)
    assert (
        (sure <= low).all() and (low <= estimate + 0.05).all() and (estimate <= high + 0.05).all()
    )
    assert estimate.sum() <= len(TRUTH) + 1e-6
    assert np.array_equal(totals(checked(assignments, np.flatnonzero(EVERY))), [SIZES] * 3)


def test_a_spread_check_reaches_every_category():
    drawn = spot_check.draw(sorted_with(TRUTH), 30, np.random.default_rng(0), spread=True)
    sizes = np.bincount(TRUTH[spot_check.waiting(drawn)])
    assert sizes.sum() == 30 and sizes.min() >= 1 and sizes[0] < 12 and (np.diff(sizes) <= 0).all()


def changes(table, is_a_series=True):
    table, unknown = np.array(table), np.full(np.shape(table), np.nan)
    levels = Levels(pd.Series(range(len(table))), np.zeros(0, int), is_a_series)
    return Counts("batch", levels, [], [], table, unknown, unknown, unknown, "").changes()


def test_only_changes_beyond_the_noise_are_marked():
    assert changes([[100, 50, 50], [104, 47, 49], [60, 50, 90]]).tolist() == [
        [0] * 3,
        [0] * 3,
        [-1, 0, 1],
    ]
    assert changes([[60, 90], [100, 50], [104, 49], [99, 50]], False)[0].tolist() == [-1, 1]
    rng = np.random.default_rng(0)
    alarms = [changes(rng.multinomial(300, [0.6, 0.3, 0.09, 0.01], 5)).any() for _ in range(200)]
    assert np.mean(alarms) < 0.06


def test_counts_are_unchecked_until_a_spot_check_has_drawn_from_them(run, cli, caplog, tmp_path):
    table = run.counts()
    assert list(table) == ["category", "count", "estimate", "low", "high"]
    assert table["count"].tolist() == [12] * 5 and table["estimate"].isna().all()
    assert "unchecked" in caplog.text and "unchecked" in cli("counts", run.path)[2]
    assert run.quality()["categories"]["precision"].isna().all()

    run.merge(["green"], "red")
    for path in run.spot_check(30, spread=True):
        run.move(path, "green") if "green" in path else run.confirm(path)
    table = run.counts().set_index("category")
    assert table["count"]["green"] < 12 and table["low"]["green"] <= 12 <= table["high"]["green"]
    quality = run.quality()["categories"].set_index("category")
    assert quality["confused_with"]["red"] == "green" and quality["recall"]["green"] < 0.9
    assert quality["precision"]["red"] < quality["precision"]["blue"]
    assert "recall_low" in cli("quality", run.path)[1]
    assert "How right each category is" in run.export(tmp_path / "r", "report").read_text("utf-8")

    again = {"copy.png": target_files()["red/0.png"]}
    cdad.apply(run, write(tmp_path / "more", target_files(2, 600) | again))
    table = run.counts("batch")
    assert table.groupby("batch")["count"].sum().to_dict() == {"pile": 60, "more": 10}
    assert table["estimate"].isna().equals(table["batch"] == "more")
    assert "came after the spot check" in table.attrs["note"]
