"""The public data sets that the nets are fitted and scored on, embedded once."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.piles import READER, Side, Task, drawn, made_up, unrelated
from cdad.common.locations import VOCABULARY
from cdad.model.space import DEVIATION, EMBEDDING, MEAN, view_name
from cdad.model.vocabulary import Vocabulary
from cdad.settings.config import CANDIDATES, load_config

MADE_UP = "made up"
# Those of a fold are left out of a fit together. `field` and `leaves` share their source.
FOLDS = (
    ("plankton", "characters", "tissue", "office31"),
    ("cells", "clothes", "birds", "sketchy50", "eurosat"),
    ("aerial", "steel", "grocery", "cifar10"),
    ("logos", "glyphs", "pacs", "field", "leaves"),
)
# Of these, each domain's first so many images a class. The others have a `source` and a `target`.
_EVERYDAY = {
    "pacs": {"photo": 40, "sketch": 120, "cartoon": 35},
    "office31": {"amazon": 14, "webcam": 99},
    "sketchy50": {"photo": 8, "sketch": 18},
    "cifar10": {"all": 70},
}
_PAIRS = {
    "pacs": ("photo", "sketch", 4),
    "office31": ("amazon", "webcam", 20),
    "sketchy50": ("photo", "sketch", 30),
    "cifar10": ("all", "all", 5),
}
_ACROSS_STYLES = ("aerial", "characters", "clothes", "logos", "field", "grocery")
_WITH_MORE = ("aerial", "steel", "tissue", "eurosat", "leaves")
SETS = [name for fold in FOLDS for name in fold]


def fold_of(name: str) -> int:
    """A made-up task is in none, and so in every fit."""
    return next((number for number, fold in enumerate(FOLDS) if name in fold), len(FOLDS))


class DataSets:
    """`data` holds `<set>/<domain>/<class>/<image>`, and `work` keeps the features."""

    def __init__(self, data: Path, work: Path) -> None:
        self._data, self._work = data, work
        self._sides: dict[tuple[str, str], Side] = {}

    def given(self, name: str) -> Task:
        """The set's own task, without the words."""
        if name not in _PAIRS:
            source, pile = (self._domain(name, side) for side in ("source", "target"))
            later = self._domain(name, "more") if name in _WITH_MORE else pile.take(slice(0))
            return Task(source, pile, later)
        first, second, known = _PAIRS[name]
        source, pile = self._domain(name, first), self._domain(name, second)
        share = 0.5 if first == second else 1
        sizes = pd.Series(source.names).value_counts().sort_index()[:known] * share
        source, rest = source.split(sizes.to_dict())
        return Task(source, rest if first == second else pile, pile.take(slice(0)))

    def drawn(self, name: str, seed: int) -> Task:
        rng = np.random.default_rng([seed, *name.encode()])
        if name == MADE_UP:
            domains = made_up(rng)
            task = drawn(domains, unrelated(domains[-1], rng), rng)
            return replace(task, source=task.source.take(slice(0))) if seed % 8 == 0 else task
        stranger = rng.choice([other for other in FOLDS[fold_of(name)] if other != name])
        task = drawn(self._domains(name), self._domains(stranger)[-1], rng)
        backbones = rng.choice(["", *CANDIDATES], p=[0.68, 0.16, 0.16])
        task = task.only([backbones]) if backbones else task
        if backbones and rng.random() < 0.3:  # As a caller of the estimator has it.
            return task.only_view(view_name(backbones, EMBEDDING))
        return self.with_words(task, class_names=rng.random() < 0.7)

    def with_words(self, task: Task, *, class_names: bool = True) -> Task:
        return task.with_words(self._nouns, self._class_names if class_names else {})

    def _domains(self, name: str) -> Sequence[Side]:
        if name in _EVERYDAY:
            return [self._domain(name, domain) for domain in _EVERYDAY[name]]
        task = self.given(name)
        pile = task.pile + task.later
        return [task.source, pile] if name in _ACROSS_STYLES else [task.source + pile]

    def _domain(self, name: str, domain: str) -> Side:
        if (name, domain) not in self._sides:
            self._sides[name, domain] = self._embedded(name, domain)
        return self._sides[name, domain]

    def _embedded(self, name: str, domain: str) -> Side:
        views = {}
        for backbone in CANDIDATES:
            file = self._work / "feats" / backbone / f"{name}-{domain}.npz"
            if not file.exists():
                most = _EVERYDAY.get(name, {}).get(domain, np.inf)
                _embed(self._data / name / domain, most, backbone, file)
            with np.load(file) as stored:
                for key, kind in (("out", EMBEDDING), ("mean", MEAN), ("dev", DEVIATION)):
                    views[view_name(backbone, kind)] = stored[key].astype(np.float32)
                names = stored["names"]
        return Side(views, names)

    @cached_property
    def _nouns(self) -> Vocabulary:
        with np.load(next(VOCABULARY.glob("*.npz"))) as stored:
            vectors = (stored["mean"] + stored["steps"] * stored["scale"]).astype(np.float32)
        nouns = Vocabulary(vectors, np.zeros(len(vectors)))
        return Vocabulary(vectors, nouns.log_priors, directions=nouns.word_directions())

    @cached_property
    def _class_names(self) -> Mapping[str, np.ndarray]:
        if not (file := self._work / "names.npz").exists():
            _encode(sorted({path.name for path in self._data.glob("*/*/*") if path.is_dir()}), file)
        with np.load(file) as stored:
            found = zip(stored["names"].tolist(), stored["words"], stored["vectors"], strict=True)
            return {name: vector for name, words, vector in found if words}


def _embed(folder: Path, most: float, backbone: str, file: Path) -> None:
    from cdad.encode.backbones.backbone import load_backbone
    from cdad.encode.embedding import embed
    from cdad.encode.hardware import choose_hardware
    from cdad.encode.runner import TrunkRunner
    from cdad.intake.containers.listing import open_listing
    from cdad.intake.scan import Scanner

    limits = load_config().limits
    runner = TrunkRunner(load_backbone(backbone), choose_hardware(), limits.cache_gigabytes)
    with open_listing(folder, limits) as listing, tempfile.TemporaryDirectory() as scratch:
        pictures = Scanner(Path(scratch), lambda: None).target(listing).pictures
        names = pd.Series([picture.path.split("/")[0] for picture in pictures])
        rows = np.flatnonzero(names.groupby(names).cumcount() < most)
        found = embed([pictures[row] for row in rows], runner, None, lambda _: None)
    mean, deviation = np.hsplit(found.middle, 2)
    file.parent.mkdir(parents=True, exist_ok=True)
    out = found.before.astype(np.float16)
    np.savez(file, out=out, mean=mean, dev=deviation, names=names[rows].to_numpy(str))


def _encode(names: list[str], file: Path) -> None:
    from cdad.encode.backbones.backbone import load_backbone
    from cdad.encode.backbones.text import word_vectors
    from cdad.encode.hardware import choose_hardware
    from cdad.pipeline.vocabulary import in_words

    words = list(map(in_words, names))
    vectors = word_vectors(load_backbone(READER), words, choose_hardware().device)
    np.savez(file, names=names, words=words, vectors=vectors)
