"""The model's small parts, each against its definition or the plainest rival."""

import numpy as np
import pytest
from clusters import CENTRES, draw
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn import linear_model

from cdad.model.block_weights import Comparison, fit_weights
from cdad.model.geometry import nearest_others, sums, unit
from cdad.model.naming import parts_by_words, with_names
from cdad.model.outliers import NoveltyDetector
from cdad.model.pseudo_classes import likeliest_examples, reliability
from cdad.model.ridge import Ridge
from cdad.model.whitening import shared_scatter

seeds = st.integers(0, 999)


def pile(sizes, seed=0):
    rows, truth = draw(sizes, 0, seed)
    return unit(rows - rows.mean(axis=0)), truth


@given(seeds)
def test_ridge_scores_a_row_as_a_fit_without_it_would(seed):
    rng = np.random.default_rng(seed)
    rows, labels = unit(rng.normal(size=(20, 6))), np.arange(20) % 3
    ridge, targets = Ridge.of(rows, 0.5), np.eye(3)[labels]
    rival = linear_model.Ridge(0.5, fit_intercept=False).fit(rows[1:], targets[1:])
    for found in (ridge.scores(rows, sums(rows, labels), labels), ridge.left_out(rows, targets)):
        np.testing.assert_allclose(found[:1], rival.predict(rows[:1]), atol=1e-4)


@given(seeds)
def test_the_block_that_holds_the_classes_gets_the_weight(seed):
    rows, labels = pile([8] * 4, seed)
    blocks = [unit(np.random.default_rng(seed).normal(size=rows.shape)), rows]
    comparison, at = Comparison.of(blocks, labels, blocks, labels), np.array([2.0, 1.0])
    numerical = approx_fprime(at, lambda weights: comparison.loss(weights)[0], 1e-2)
    np.testing.assert_allclose(comparison.loss(at)[1], numerical, atol=5e-3)
    assert fit_weights([comparison], np.array([0.7, 0.3]))[1] > 0.6
    assert fit_weights([], np.array([0.7, 0.3])) == pytest.approx([0.7, 0.3])


def test_a_direction_in_which_only_one_class_varies_is_no_nuisance():
    labels, rows = np.arange(400) % 4, np.random.default_rng(0).normal(size=(400, 2))
    rows[:, 1] *= 2 * (labels == 0)
    shared, own = np.diag(shared_scatter(rows, labels))
    assert rows[:, 1].var() > 0.7 * rows[:, 0].var() and own < 0.15 * shared


@given(seeds, st.floats(0, 1))
def test_a_class_gets_examples_where_it_scores_highest_unless_it_is_absent(seed, share):
    scores = np.random.default_rng(seed).normal(size=(200, 4)) * [1, 1, 1, 0.05]
    rows, labels = likeliest_examples(scores, share)
    assert labels.tolist() == scores[rows].argmax(axis=1).tolist()
    assert set(labels) == {0, 1, 2} and len(set(rows)) == len(rows)


def cosines_of(rows, names, noise=0.0):
    """With the last column for unrelated words."""
    found = rows @ CENTRES[names].T
    found += noise * np.random.default_rng(0).normal(size=found.shape)
    return np.column_stack([found, np.full(len(rows), 0.3 * (noise < 1))]).astype(np.float32)


def named(rows, labels, cosines, movable=True):
    names = np.arange(cosines.shape[1] - 1)
    movable = np.broadcast_to(movable, len(rows))
    return with_names(rows, labels, cosines, names, names >= 0, movable)


def test_names_take_their_categories_and_mend_a_cut_and_a_join():
    rows, truth = pile([20] * 6)
    labels = 100 + np.where(truth == 1, 0, truth)  # Two kinds are joined, and one is cut in two.
    labels[np.flatnonzero(truth == 2)[:10]] = 110
    found = named(rows, labels, cosines_of(rows, [0, 1, 2, 3, 50]))
    assert found.tolist() == np.where(truth < 4, truth, labels).tolist()


def test_names_that_mean_nothing_change_nothing():
    rows, truth = pile([20] * 6)
    cosines = cosines_of(rows, [0, 1, 2, 3], noise=9)
    assert reliability(cosines[:, :-1], nearest_others(rows, 6)[0]) == 0
    assert named(rows, 100 + truth, cosines).tolist() == (100 + truth).tolist()


@given(seeds)
def test_names_never_move_what_a_person_has_placed(seed):
    (rows, truth), rng = pile([10] * 4, seed), np.random.default_rng(seed)
    labels, movable = 100 + rng.permutation(4)[truth // 2], rng.random(len(rows)) < 0.7
    found = named(rows, labels, cosines_of(rows, [0, 1, 2]), movable)
    assert found[~movable].tolist() == labels[~movable].tolist()


def test_a_split_by_words_finds_uneven_parts_though_one_word_always_scores_higher():
    rows, truth = pile([50, 8])
    cosines = cosines_of(rows, [0, 1])[:, :2] + [0, 3]
    assert parts_by_words(cosines, rows).tolist() == truth.tolist()


def test_rows_of_an_unseen_kind_are_novel_and_further_ones_are_not():
    known, further = (unit(draw([60] * 6, 0, seed)[0]) for seed in (0, 1))
    strange = unit(draw([0] * 10 + [5] * 20, 0)[0])
    detector = NoveltyDetector(known, known[:0])
    assert detector.is_novel(strange).mean() >= 0.9 and detector.is_novel(further).mean() < 0.03
    assert not NoveltyDetector(known[:30], known[:0]).is_novel(strange).any()
