"""Sign-off: the sample, and whether its interval tells the truth."""

from dataclasses import replace

import numpy as np
import pytest

from cdad import CdadError, Run
from cdad.runs.operations import edits, spot_check
from cdad.runs.store.sorting import Category, Placed, unedited

CATEGORIES = tuple(Category(id_, name, True) for id_, name in enumerate("abc"))


def test_the_interval_comes_once_the_sample_is_answered(run, tmp_path):
    run.confirm("red/0.png")
    paths = run.spot_check(20)
    assert len(set(paths)) == 20 and "red/0.png" not in paths
    assert run.spot_check(20) == paths
    run.confirm(paths[:-1])
    assert "low" not in run.quality()
    run.move(paths[-1], "other")
    quality = Run.open(run.path).quality()
    assert 0.7 < quality["low"] <= quality["expected"] <= quality["high"] <= 1
    assert quality["checks_needed"] > run.quality(goal=0.7)["checks_needed"] == 0
    assert f"{quality['low']:.1%}" in run.export(tmp_path / "r.html", "report").read_text("utf-8")

    more = run.spot_check(quality["checks_needed"])
    assert not set(more) & set(paths) and run.quality()["low"] == quality["low"]
    run.confirm(more)
    assert run.quality()["low"] >= 0.95
    run.confirm(run.spot_check(1000))
    assert run.spot_check(5) == [] and run.quality()["low"] == 1
    with pytest.raises(CdadError, match="such as"):
        run.quality(goal=95)


def answered(sorting, truth):
    rows = spot_check.waiting(sorting)
    for label in np.unique(truth[rows]):
        sorting = edits.move(sorting, rows[truth[rows] == label], "abc"[label])
    return sorting


@pytest.mark.parametrize("accuracy", [0.6, 0.9, 0.98])
@pytest.mark.parametrize("refit", ["none", "mends", "breaks"])
def test_it_covers_the_truth_95_times_in_100(accuracy, refit):
    rng, covered, widths = np.random.default_rng(0), 0, []
    truth = rng.integers(3, size=500)
    start = unedited(CATEGORIES, (truth + (rng.random(500) > accuracy)) % 3)
    for _ in range(100):
        sorting = answered(spot_check.draw(start, 80, rng), truth)
        free, right = sorting.placed == Placed.BY_MODEL, sorting.labels == truth
        moving = (
            free & (right == (refit == "breaks")) & (rng.random(500) < 0.05 * (refit != "none"))
        )
        sorting = replace(sorting, labels=np.where(moving, (truth + right) % 3, sorting.labels))
        found = spot_check.interval(sorting, goal=0.01)
        covered += found.low <= np.mean(sorting.labels == truth) <= found.high
        widths.append(found.high - found.low)
    assert covered >= 94 and np.mean(widths) < 0.3


def test_after_a_refit_a_new_sample_begins():
    rng, truth = np.random.default_rng(0), np.zeros(400, int)
    sorting = answered(spot_check.draw(unedited(CATEGORIES, np.arange(400) % 2), 30, rng), truth)
    sorting = replace(sorting, labels=truth)
    assert spot_check.interval(sorting, 0.95).low < 0.5
    found = spot_check.interval(answered(spot_check.draw(sorting, 80, rng), truth), 0.95)
    assert (found.checked, found.wrong, found.checks_needed) == (80, 0, 0)
