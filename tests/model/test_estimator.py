"""cdad.CategoryDiscovery, as a scikit-learn user meets it."""

import numpy as np
import pandas as pd
import pytest
from clusters import draw
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from cdad import CategoryDiscovery, CdadError
from cdad.model.scoring import named_right


def task(noise=0.05, size=20):
    (rows, labels), (pile, truth) = draw([8] * 3, 0, noise=noise), draw([size] * 6, 1, noise=noise)
    return np.r_[rows, pile], np.r_[labels, [-1] * len(pile)], np.r_[labels, truth]


X, Y, TRUTH = task()


@parametrize_with_checks([CategoryDiscovery()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("noise", [0.05, 0.2])
def test_labels_predictions_and_probabilities_agree(noise):
    rows, y, _ = task(noise)
    model, pile = CategoryDiscovery().fit(rows, y), y == -1
    shares = model.predict_proba(rows[pile])
    assert model.labels_[~pile].tolist() == y[~pile].tolist()
    assert model.labels_[pile].tolist() == model.predict(rows[pile]).tolist()
    assert model.labels_[pile].tolist() == model.classes_[shares.argmax(axis=1)].tolist()
    assert shares.min() >= 0 and shares.sum(axis=1) == pytest.approx(1)


def test_new_rows_are_predicted():
    model, (rows, truth) = CategoryDiscovery().fit(X, Y), draw([5] * 6, 1, seed=9)
    assert named_right(truth, model.predict(rows), [0, 1, 2]).all()


@settings(max_examples=8)
@given(st.floats(-20, 20), st.sampled_from([np.float32, np.float64]))
def test_rescaling_changes_nothing(power, dtype):
    rows, y, _ = task(noise=0.1)
    plain, scaled = CategoryDiscovery().fit(rows, y), rows.astype(dtype) * 10**power
    model = CategoryDiscovery().fit(scaled, y)
    assert model.labels_.tolist() == plain.labels_.tolist()
    np.testing.assert_allclose(model.predict_proba(scaled), plain.predict_proba(rows), atol=0.01)


def judged(noise):
    """(whether each row of the pile is right, its confidence)"""
    rows, y, truth = task(noise, size=50)
    model, pile = CategoryDiscovery().fit(rows, y), y == -1
    right = named_right(truth[pile], model.labels_[pile], [0, 1, 2])
    return right, model.predict_proba(rows[pile]).max(axis=1)


@pytest.mark.parametrize("noise", [0.05, 0.2, 0.25, 0.3])
def test_confidence_falls_with_accuracy_and_ranks_the_wrong_last(noise):
    right, sure = judged(noise)
    assert sure.mean() == pytest.approx(right.mean(), abs=0.12)
    assert right.all() or roc_auc_score(right, sure) > 0.65


def test_rows_that_are_mostly_noise_are_likelier_wrong_than_right():
    assert judged(0.5)[1].mean() < 0.5


@pytest.mark.parametrize(
    ("names", "new"),
    [([5, 70, 9], [71, 72, 73]), (["cat", "new-1", "007"], ["new-2", "new-3", "new-4"])],
)
@pytest.mark.parametrize("container", [list, pd.Series])
def test_labels_may_be_any_numbers_or_text(names, new, container):
    found = CategoryDiscovery().fit_predict(X, container([[*names, -1][label] for label in Y]))
    assert found[TRUTH < 3].tolist() == [names[label] for label in TRUTH[TRUTH < 3]]
    assert sorted(set(found[TRUTH >= 3].tolist())) == new


@pytest.mark.parametrize(
    ("names", "mark", "container"),
    [
        *((["a", "b", "c"], mark, list) for mark in (-1.0, None, np.nan, pd.NA)),
        (["a", "b", "c"], -1.0, np.array),
        (["a", "b", "c"], pd.NA, lambda y: pd.Series(y, dtype="string")),
        (["a", "b", "c"], None, lambda y: pd.Series(y, dtype="category")),
        ([4, 5, 6], pd.NA, lambda y: pd.Series(y, dtype="Int64")),
    ],
)
def test_a_mark_for_no_label_is_no_class(names, mark, container):
    model = CategoryDiscovery().fit(X, container([[*names, mark][label] for label in Y]))
    plain = CategoryDiscovery().fit(X, [[*names, -1][label] for label in Y])
    assert model.classes_[:3].tolist() == names
    assert model.labels_.tolist() == plain.labels_.tolist()


def test_without_labels_and_without_a_pile():
    pile = Y == -1
    assert adjusted_rand_score(TRUTH[pile], CategoryDiscovery().fit_predict(X[pile])) == 1
    model = CategoryDiscovery().fit(X[~pile], Y[~pile])
    assert model.predict(X[~pile]).tolist() == Y[~pile].tolist()


def test_in_a_pipeline_on_a_data_frame():
    found = make_pipeline(StandardScaler(), CategoryDiscovery(6)).fit_predict(pd.DataFrame(X), Y)
    assert adjusted_rand_score(TRUTH, found) == 1


def test_a_pile_past_the_sample_is_placed_whole(monkeypatch):
    monkeypatch.setattr("cdad.model.estimator.MOST_FITTED", 70)
    monkeypatch.setattr("cdad.model.graph.MOST_POOLED", 70)
    monkeypatch.setattr("cdad.model.estimator._BATCH", 50)
    assert adjusted_rand_score(TRUTH, CategoryDiscovery().fit_predict(X, Y)) == 1


@pytest.mark.parametrize(
    ("count", "y", "message"),
    [(0, Y, "above 0"), (2.5, Y, "whole"), (500, Y, "only"), (None, np.r_[np.nan, Y[1:]], "-1")],
)
def test_refusals(count, y, message):
    with pytest.raises(CdadError, match=message):
        CategoryDiscovery(count).fit(X, y)


def test_further_rows_are_as_sure_as_they_are_right():
    (source, known), (pile, truth) = draw([6] * 4, 0, noise=0.1), draw([30] * 7, 1, noise=0.1)
    model = CategoryDiscovery().fit(np.r_[source, pile], np.r_[known, np.full(len(pile), -1)])
    more = draw([30] * 7, 1, seed=1, noise=0.1)[0]
    meanings = pd.crosstab(model.predict(pile), truth).idxmax(axis=1)
    right = np.mean(meanings[model.predict(more)] == truth)
    assert model.predict_proba(more).max(axis=1).mean() == pytest.approx(right, abs=0.1)
