"""Clustering on made-up embeddings, where the right answer is known."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cdad.cluster import estimate
from cdad.cluster.discovery import Embedded, class_sample
from cdad.cluster.geometry import nearest, unit
from cdad.cluster.kmeans import semi_supervised_kmeans
from cdad.cluster.methods import sort_target
from cdad.cluster.refit import refit
from cdad.config import load_config
from cdad.scoring import scores

WIDTH, KNOWN = 96, 6
CONTENT, STYLES = unit(np.random.default_rng(0).normal(size=(2, 12, WIDTH)))


def draw(sizes, style, seed=0, noise=0.07):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    scatter = noise * np.random.default_rng([seed, style]).normal(size=(len(labels), WIDTH))
    return unit(CONTENT[labels] + 1.2 * STYLES[style] + scatter), labels


def sort(target, truth, shots=15, **settings):
    _, found = sort_target(Embedded(*draw([shots] * KNOWN, 0), target), None, load_config(settings))
    result = scores(truth.astype(str), found.labels.astype(str), [str(c) for c in range(KNOWN)])
    return result["named"], np.unique(found.labels)


@pytest.mark.parametrize(
    "sizes",
    [
        [25] * 10,
        [0, 25, 25, 0] + [25] * 6,
        [25] * KNOWN,
        [100, 10, 60, 15, 30, 12, 80, 10, 20],
        [40, 40],
    ],
    ids=["ordinary", "absent", "nothing new", "long tail", "two classes"],
)
@pytest.mark.parametrize("shots", [15, 5])
def test_finds_the_categories_and_leaves_absent_classes_empty(sizes, shots):
    named, found = sort(*draw(sizes, 1), shots)
    assert named > 99
    assert len(found) == np.count_nonzero(sizes)
    assert found[found < KNOWN].tolist() == np.flatnonzero(sizes[:KNOWN]).tolist()


def test_two_styles_in_one_target_follow_content():
    target, truth = map(np.concatenate, zip(draw([20] * 10, 1), draw([20] * 10, 2), strict=True))
    named, found = sort(target, truth)
    assert (named, len(found)) == (100, 10)


def test_a_burst_is_not_a_category():
    target, truth = draw([25] * 10, 1)
    odd, _ = draw([1], 1, seed=5, noise=0.16)
    burst = unit(odd + 0.005 * np.random.default_rng(0).normal(size=(25, WIDTH)))
    named, found = sort(np.concatenate([target, burst]), np.concatenate([truth, [0] * 25]))
    assert (named, len(found)) == (100, 10)


@pytest.mark.parametrize("loose", [0, 9])
def test_a_category_of_near_identical_images_is_still_one(loose):
    tight = draw([0] * loose + [15] * (10 - loose), 1, noise=0.005)
    target, truth = map(np.concatenate, zip(draw([25] * loose + [0], 1), tight, strict=True))
    named, found = sort(target, truth)
    assert (named, len(found)) == (100, 10)


@pytest.mark.parametrize("count", [1, 4, 10, 17])
def test_a_given_number_is_kept(count):
    assert len(sort(*draw([20] * 10, 1), clusters=count)[1]) == count


@given(
    st.integers(1, 30), st.integers(0, 99), st.sampled_from(["graph", "semi_supervised", "kmeans"])
)
def test_any_small_target_gets_a_valid_result(size, seed, method):
    target = unit(np.random.default_rng(seed).normal(size=(size, WIDTH)))
    embedded = Embedded(*draw([1 + seed % 3] * 2, 0), target)
    _, found = sort_target(embedded, None, load_config({"cluster.method": method}))
    assert len(found.labels) == size
    assert ((found.confidence >= 0) & (found.confidence <= 1)).all()


def test_pinned_images_stay_with_their_class():
    def at(*degrees):
        return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1)

    source, labels, target = at(*[0] * 50, 180), np.array([0] * 50 + [1]), at(22, 33, 34, 35)
    assert semi_supervised_kmeans(source, labels, target, 3, 0.9, 0)[0].tolist() == [0, 2, 2, 2]
    assert semi_supervised_kmeans(source, labels, target, 3, 1.0, 0)[0].tolist() == [2, 2, 2, 2]


def test_brent_and_elbow_land_near_the_truth_within_one_domain():
    (source, labels), (target, _) = draw([20] * KNOWN, 0), draw([20] * 12, 0, seed=1)
    assert 8 <= estimate.brent(source, labels, target, 0) <= 18
    assert 11 <= estimate.elbow(target, KNOWN, 0) <= 13


def test_refit_spreads_a_few_corrections_and_keeps_them():
    features, truth = draw([30] * 3, 1)
    labels, corrected = np.minimum(truth, 1), np.zeros(90, bool)
    labels[[60, 61, 0]], corrected[[60, 61, 0]] = (2, 2, 1), True
    found = refit(unit(features - features.mean(axis=0)), labels, corrected, corrected).labels
    assert found[0] == 1
    assert (found[1:] == truth[1:]).all()


@given(st.lists(st.integers(1, 60), min_size=1, max_size=12), st.integers(24, 200))
def test_a_sample_keeps_every_class_within_its_bound(sizes, most):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rows = class_sample(labels, most)
    assert len(set(labels[rows])) == len(sizes)
    assert len(rows) <= most
    assert len(rows) == len(labels) or len(labels) > most


def test_chunked_neighbours_are_exact():
    points = unit(np.random.default_rng(0).normal(size=(1500, 8)))
    _, cosines = nearest(points, points[:200], 3)
    np.testing.assert_allclose(cosines, -np.sort(-points @ points[:200].T)[:, :3], atol=1e-6)


def test_named_wants_the_right_name_where_all_does_not():
    truth = ["dog", "dog", "cat", "cat", "owl", "owl", "fox", "fox"]
    found = ["cat", "cat", "dog", "dog", "new-1", "new-1", "new-2", "new-1"]
    assert scores(truth, found, ["cat", "dog"]) == {
        "all": 87.5,
        "old": 100,
        "new": 75,
        "named": 37.5,
    }


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("abxy")), min_size=1))
def test_all_is_the_best_of_every_matching(pairs):
    matchings = [dict(zip("abxy", order, strict=True)) for order in itertools.permutations("abcd")]
    best = max(np.mean([m[found] == truth for truth, found in pairs]) for m in matchings)
    result = scores(*zip(*pairs, strict=True), ["a", "b"])
    assert result["all"] == pytest.approx(100 * best)
    assert result["named"] <= result["all"] + 1e-9
