"""Images that do not belong: junk and novelties in the target, and mislabelled source rows."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from cdad.common import spill
from cdad.model.geometry import class_sample, evenly_spaced, nearest, quantile, sums, unit
from cdad.model.graph import MOST_POOLED, SourceClasses

REASONS = ("", "black", "blank", "empty", "noise", "blurred", "nothing like the rest")
BLURRED, FOREIGN = 5, 6  # Places among those, of which the first that holds is given.

_MOST = np.array([0.5, 0.5, 0.5, 0.5, 0.2])  # Of the target, for each flaw. More is how it looks.
_BLACK_PEAK = 24
_FLAT, _FAINT = 1, 8  # Contrasts. A faint picture is blank if all that it has is grain.
_PALE, _EVEN = 0.8, 6  # A bright one is empty if its light only slopes, and hardly bends.
_GRAIN, _NOISE, _COARSE_NOISE = 0.55, 0.4, 0.12  # Orders.
_SOFT, _SOFTER = 0.018, 2.5  # A blur must pass the first, and the usual one times the second.
_PLAIN_BLUR = 0.04  # A backbone may see through more, so likeness to sharp images is no excuse.

_COMPANY = 0.05  # The share of the target that a row should be near. Junk is near other junk.
_FEWEST_NEAR, _FEWEST_ROWS = 3, 20
_SMALLEST_SOFT_KIND = 6
_MOST_COMPARED, _MOST_FAR, _PART = 500, 4000, 8192
_FENCE = 1.5  # Far is beyond nine in ten, by so many times their own margin over the median.
_CLOSE, _FOREIGN = 2.2, 2.6  # Times the median distance. Odd real images came to 2.5.
_APART = 0.25  # Of the distance to the target. Unrelated images were at 0.69 of it, or more.
_SAME = 1e-3  # Nearer than this is the image itself, as stored in half precision, or a copy.
_NOVELTY_PENALTY, _NOVELTY_FENCE = 0.1, 2
_FEWEST_FOR_NOVELTY = 100  # With fewer, no limit can be set that only one in a hundred passes.
_NEIGHBOURS = 3
_SMALLEST_CLASS = 3  # Of two images that differ, either could be the odd one.
_CLEAR_LEAD = 0.3  # Of the usual distance between neighbouring classes.


class RowReader(Protocol):
    """Rows that are read on demand, as from a project's files."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: np.ndarray | slice, /) -> np.ndarray: ...


class Images(NamedTuple):
    """What junk is told by, a row for each image."""

    traits: np.ndarray  # Plain measures of each thumbnail, as in `intake.pixels.traits`.
    embeddings: RowReader | None = None  # Unit rows from the untrained backbone.


class JunkDetector:
    """Judges images against a target and its labelled examples, whose classes are `labels`.

    Each image is judged alone, and gets the same answer whether or not it is in the target.
    What much of the target or of a class looks like is no junk. Nor is an image that is close
    to one of the target's `checked` rows, which a caller may set at any time. If it is only a
    part of the images that are known, it is not `whole`, and none is called foreign.
    """

    def __init__(
        self, target: Images, source: Images, labels: np.ndarray, *, whole: bool = True
    ) -> None:
        self._target, self._source, self._whole = target, source, whole
        self.checked = np.zeros(0, int)
        self._usual_blur = float(np.nanmedian(np.append(target.traits["blur"], 0)))
        sizes, most = np.bincount(labels), _MOST * max(len(target.traits), 1)
        in_classes = [np.bincount(labels, sign) for sign in self._signs(source.traits)]
        is_usual = (3 * np.array(in_classes) > sizes + 1).any(axis=1)
        self._is_flaw = (self._signs(target.traits).sum(axis=1) < most) & ~is_usual

    def reasons(self, images: Images) -> np.ndarray:
        """Each image's place in REASONS, which is 0 if it is no junk.

        Without embeddings none is foreign, and a kind that is soft by nature is still blurred.
        """
        found, embeddings = self._flaws(images.traits), images.embeddings
        if embeddings is None or not len(self._sample):
            return found
        is_far = self._whole & (self.strangeness(embeddings) > self._plainly)
        for rows in _parts(np.flatnonzero(is_far & (found == 0))):
            found[rows] = np.where(self._is_of_a_rare_kind(embeddings[rows]), 0, FOREIGN)
        for rows in _parts(np.flatnonzero(found == BLURRED)):
            is_sound = self._is_soft_by_nature(embeddings[rows], images.traits["blur"][rows])
            found[rows] = np.where(is_sound, 0, BLURRED)
        return found

    def strangeness(self, embeddings: RowReader) -> np.ndarray:
        """How far each is from the target and from the labelled images. Over 1 is unusual."""
        found = np.zeros(len(embeddings), np.float32)
        for rows in _parts(np.arange(len(embeddings) if len(self._sample) else 0)):
            found[rows] = _distance(embeddings[rows], self._sample, self._company) / self._limit
            if len(far := rows[found[rows] > 1]) and len(self._examples):
                to_examples = _distance(embeddings[far], self._examples, _FEWEST_NEAR - 1)
                found[far] = np.minimum(found[far], to_examples / self._limit)
            spill.let_go(embeddings)
        return found

    def _flaws(self, traits: np.ndarray) -> np.ndarray:
        signs = self._signs(traits) & self._is_flaw[:, None]
        return np.where(signs.any(axis=0), signs.argmax(axis=0) + 1, 0)

    def _signs(self, traits: np.ndarray) -> np.ndarray:
        """[flaws, images]"""
        contrast, order, is_empty = (
            traits["contrast"],
            traits["order"],
            traits["brightness"] > _PALE,
        )
        sketches = traits["sketches"][is_empty, 0].astype(np.int16)
        bends = [np.abs(np.diff(sketches, 2, axis)).max(axis=(1, 2)) for axis in (1, 2)]
        is_empty[is_empty] = np.maximum(*bends) <= _EVEN
        return np.array(
            [
                traits["peak"] < _BLACK_PEAK,
                (contrast <= _FLAT) | (contrast <= _FAINT) & (order < _GRAIN),
                is_empty,
                (order < _NOISE) & (traits["coarse order"] < _COARSE_NOISE),
                traits["blur"] > max(_SOFT, _SOFTER * self._usual_blur),
            ]
        )

    def _is_of_a_rare_kind(self, rows: np.ndarray) -> np.ndarray:
        """A few that are far from the target but close to one another may be a category."""
        usual = quantile(_distance(self._sample, self._sample, _FEWEST_NEAR - 1))
        close = np.maximum(_CLOSE * usual, _APART * _distance(rows, self._sample, self._company))
        among_far = _distance(rows, self._far, _FEWEST_NEAR - 1)
        return np.minimum(among_far, self._to_checked(rows)) <= close

    def _is_soft_by_nature(self, rows: np.ndarray, blurs: np.ndarray) -> np.ndarray:
        """Blurred junk is of all kinds, while a soft kind is close-knit and stands apart.

        A slightly soft image may also lie among sharp ones of its kind.
        """
        sample, count = self._sample, max(len(self._soft) // 2, _SMALLEST_SOFT_KIND - 1)
        usual = quantile(_distance(sample, sample, count))
        close = np.minimum(_CLOSE * usual, _distance(rows, sample, count))
        to_sharp = np.minimum(_distance(rows, sample, _FEWEST_NEAR), self._to_checked(rows))
        is_like_sharp = to_sharp <= quantile(_distance(sample, sample, _FEWEST_NEAR))
        return (_distance(rows, self._soft, count) < close) | is_like_sharp & (blurs < _PLAIN_BLUR)

    def _to_checked(self, rows: np.ndarray) -> np.ndarray:
        checked = _some(self._target, self.checked, _MOST_FAR).reshape(-1, rows.shape[1])
        return 1 - (rows @ checked.T).max(axis=1, initial=-1)

    @cached_property
    def _flaws_of_target(self) -> np.ndarray:
        return self._flaws(self._target.traits)

    @cached_property
    def _sample(self) -> np.ndarray:
        """Of the target's images without a flaw. It is empty if they are too few to judge by."""
        sound = np.flatnonzero(self._flaws_of_target == 0)
        return _some(self._target, sound, _MOST_COMPARED if len(sound) >= _FEWEST_ROWS else 0)

    @cached_property
    def _soft(self) -> np.ndarray:
        return _some(self._target, np.flatnonzero(self._flaws_of_target == BLURRED), _MOST_COMPARED)

    @cached_property
    def _far(self) -> np.ndarray:
        assert self._target.embeddings is not None
        is_far = self.strangeness(self._target.embeddings) > self._plainly
        far = _some(self._target, np.flatnonzero(is_far & (self._flaws_of_target == 0)), _MOST_FAR)
        return np.unique(far, axis=0)  # Copies of a file are no company.

    @cached_property
    def _examples(self) -> np.ndarray:
        return _some(self._source, np.arange(len(self._source.traits)), _MOST_FAR)

    @property
    def _company(self) -> int:
        return max(round(_COMPANY * len(self._sample)), _FEWEST_NEAR)

    @cached_property
    def _usual(self) -> np.ndarray:
        return _distance(self._sample, self._sample, self._company)

    @property
    def _limit(self) -> float:
        most = quantile(self._usual, share=0.9)
        return max(most + _FENCE * (most - quantile(self._usual)), _SAME)

    @property
    def _plainly(self) -> float:
        """The strangeness beyond which an image is foreign."""
        return max(1, _FOREIGN * quantile(self._usual) / self._limit)


class NoveltyDetector:
    """Tells further images that are unlike all known ones, without calling them junk.

    An embedding's novelty is what a ridge regression on the known ones leaves of it, which is the
    variance of a Gaussian process there. The limit comes from the known target rows, each left out.
    """

    def __init__(self, target: np.ndarray, source: np.ndarray) -> None:
        rows = np.concatenate([np.unique(target, axis=0), source.reshape(-1, target.shape[1])])
        self._mean, self._limit = rows.mean(axis=0), np.inf
        centred = (rows - self._mean).astype(float)
        penalty = _NOVELTY_PENALTY * np.square(centred).sum(axis=1).mean() + 1e-9
        self._inverse = np.linalg.inv(centred.T @ centred + penalty * np.eye(rows.shape[1]))
        own = self._novelty(rows[: len(rows) - len(source)])
        if len(own) >= _FEWEST_FOR_NOVELTY:
            usual, most, nearly_all = np.quantile(own / (1 - own), [0.5, 0.9, 0.99])
            # Junk among the known rows would raise the last too far.
            self._limit = min(nearly_all, most + _NOVELTY_FENCE * (most - usual))

    def is_novel(self, embeddings: RowReader) -> np.ndarray:
        parts = (self._novelty(embeddings[rows]) for rows in _parts(np.arange(len(embeddings))))
        return np.concatenate([np.zeros(0), *parts]) > self._limit

    def _novelty(self, rows: np.ndarray) -> np.ndarray:
        centred = rows - self._mean
        return np.einsum("nd,nd->n", centred @ self._inverse, centred)


def _parts(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + _PART] for start in range(0, len(rows), _PART)]


def _some(images: Images, rows: np.ndarray, most: int) -> np.ndarray:
    """The embeddings of at most so many of these rows."""
    if images.embeddings is None or not (len(rows) and most):
        return np.zeros((0, 0), np.float32)
    return images.embeddings[rows[evenly_spaced(len(rows), most)]]


def _distance(rows: np.ndarray, pool: np.ndarray, count: int) -> np.ndarray:
    """To the `count`th nearest in `pool`, besides the row itself. It is 2 if there is none."""
    nearest = np.full((len(rows), max(len(pool), count + 1)), 2, np.float32)
    if len(pool):
        nearest[:, : len(pool)] = 1 - rows @ pool.T
    nearest = np.partition(nearest, [0, count - 1, count], axis=1)
    return np.where(nearest[:, 0] < _SAME, nearest[:, count], nearest[:, count - 1])


def mislabelled(
    features: np.ndarray, labels: np.ndarray, known: SourceClasses
) -> list[tuple[int, int]]:
    """(row, the class that it looks like), plainest first.

    That class must be clearly closer than the rest of the row's own, and hold its neighbours.
    """
    if len(labels) <= _NEIGHBOURS:
        return []
    totals = sums(features, labels)
    cosines = features @ unit(totals).T
    own = np.einsum("nd,nd->n", features, unit(totals[labels] - features))
    cosines[np.arange(len(labels)), labels] = -np.inf
    apart = max(1 - quantile(known.confusion), 1e-3)
    other, leads = cosines.argmax(axis=1), (cosines.max(axis=1) - own) / apart
    rows = np.flatnonzero((leads > _CLEAR_LEAD) & (np.bincount(labels)[labels] >= _SMALLEST_CLASS))
    pool = np.union1d(class_sample(labels, MOST_POOLED), rows)
    neighbours = pool[nearest(features[rows], features[pool], _NEIGHBOURS + 1)[0][:, 1:]]
    rows = rows[(labels[neighbours] == other[rows, None]).mean(axis=1) > 0.5]
    return [(int(row), int(other[row])) for row in rows[np.argsort(-leads[rows])]]
