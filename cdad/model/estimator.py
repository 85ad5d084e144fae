"""Category discovery as a scikit-learn estimator, on any embeddings."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state, column_or_1d, gen_batches
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from cdad.common.errors import CdadError
from cdad.model.clustering import balanced_space
from cdad.model.discovery import fit_classifier
from cdad.model.embeddings import OUTPUT, Embeddings, Task
from cdad.model.matching import without_absent_classes
from cdad.model.metric_learning import MOST_FITTED, MetricLearner
from cdad.model.space import Space

_UNLABELLED = (-1, "-1", "-1.0")  # An array that mixes names with -1 holds it as text.
_FLOATS = (np.float32, np.float64, np.float16)
_BATCH = 2048


class CategoryDiscovery(ClusterMixin, BaseEstimator):
    """Sort unlabelled rows into the labelled classes, and discover their other categories.

    Parameters
    ----------
    n_categories : int or None
        All categories among the unlabelled rows, known and new. None finds the number.
    random_state : int, RandomState or None
        Draws the sample that the space is fitted to, if more than 2,000 rows are unlabelled.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        A labelled row keeps its label. New categories are numbered on from the largest label, or
        called "new-1", "new-2", ... if the labels are text.
    classes_ : ndarray
        The label of each column of `predict_proba`: the known classes, then the new categories.
    """

    def __init__(self, n_categories: int | None = None, random_state: Any = 0) -> None:
        self.n_categories = n_categories
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """`y` is -1, None or pd.NA for the unlabelled rows, which may be from another domain."""
        rows = validate_data(self, X, dtype=_FLOATS)
        given = np.full(len(rows), -1) if y is None else _gaps_marked(y)
        check_consistent_length(rows, given)
        unlabelled = np.array([label in _UNLABELLED for label in given.tolist()], dtype=bool)
        known, labels = np.unique(given[~unlabelled], return_inverse=True)
        labelled, target = np.flatnonzero(~unlabelled), np.flatnonzero(unlabelled)
        self._check_count(len(target))

        if len(target) > MOST_FITTED:
            target = check_random_state(self.random_state).permutation(target)
        examples = {OUTPUT: rows[labelled]}

        def in_space(space: Space, some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            batches = np.split(some, range(_BATCH, len(some), _BATCH))
            parts = [space.transform({OUTPUT: rows[batch]}, "target") for batch in batches]
            return space.transform(examples, "source"), np.concatenate(parts)

        def fit_space(some: np.ndarray) -> Space:
            return MetricLearner(examples, labels, {OUTPUT: rows[some]}).space()

        self._space = balanced_space(target, labels, fit_space, in_space)
        source, features = in_space(self._space, target)
        classifier = fit_classifier(source, labels, features, self.n_categories)
        task = Task(
            Embeddings.of(rows[labelled]), labels, Embeddings.of(rows[target[:MOST_FITTED]])
        )
        self._classifier = without_absent_classes(classifier, task, features[:MOST_FITTED])
        self.classes_ = _with_new(known, int(np.sum(self._classifier.ids >= len(known))))
        found = np.empty(len(given), dtype=int)
        found[labelled], found[target] = labels, self._classifier.predict(features).labels
        self.labels_ = self.classes_[found]
        return self

    def fit_predict(self, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        return self.fit(X, y).labels_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The category of each row, which is taken to be from the unlabelled rows' domain."""
        found = self._each(X, lambda features: self._classifier.predict(features).labels)
        return self.classes_[found]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """[rows, classes_]. A row's largest is the probability that its prediction is right."""
        found = self._each(X, lambda features: self._classifier.probabilities(features))
        result = np.zeros((len(found), len(self.classes_)), np.float32)
        result[:, self._classifier.ids] = found
        return result

    def _each(self, X: ArrayLike, answer: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=_FLOATS, reset=False)
        # In an order of their own, since the last digits of a product depend on the row's place.
        order = np.lexsort(rows[:, :4].T)
        parts = [
            answer(self._in_space(rows[order[batch]])) for batch in gen_batches(len(rows), _BATCH)
        ]
        return np.concatenate(parts)[np.argsort(order)]

    def _in_space(self, rows: np.ndarray) -> np.ndarray:
        return self._space.transform({OUTPUT: rows}, "target")

    def _check_count(self, unlabelled: int) -> None:
        count = self.n_categories
        if count is not None and (not isinstance(count, Integral) or count < 1):
            raise CdadError(f"n_categories must be None or a whole number above 0, not {count!r}.")
        if count and count > unlabelled > 0:
            raise CdadError(
                f"n_categories is {count}, but only n_samples={unlabelled} are unlabelled."
            )


def _gaps_marked(y: ArrayLike) -> np.ndarray:
    """NaN is pandas' gap among text. Among numbers it is refused, as scikit-learn refuses it."""
    cells = column_or_1d(np.asarray(y, dtype=object))
    gaps = pd.isna(cells)
    if not gaps.any():
        return column_or_1d(y, warn=True)
    is_text = any(isinstance(label, str) for label in cells)
    if not is_text and any(isinstance(gap, float) for gap in cells[gaps]):
        raise CdadError("y has NaN among its numbers. Mark each unlabelled row with -1.")
    return np.array(np.where(gaps, -1, cells).tolist())


def _with_new(known: np.ndarray, count: int) -> np.ndarray:
    if any(isinstance(label, str) for label in known.tolist()):
        names = (f"new-{number}" for number in range(1, len(known) + count + 1))
        return np.array([*known.tolist(), *[n for n in names if n not in known][:count]], object)
    return np.array([*known.tolist(), *(int(known.max(initial=-1)) + 1 + np.arange(count))])
