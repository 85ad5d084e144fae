"""The data sets of a manifest, such as `data_sets.yaml`: sampled by its rule, and embedded once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
import yaml

from benchmarks.simulation import Episode
from benchmarks.tasks import READER, Side, Task, drawn, made_up, unrelated
from cdad.common.locations import VOCABULARY
from cdad.common.progress import silent
from cdad.intake.containers.listing import open_listing
from cdad.intake.scan import Picture, Scanner
from cdad.model.embeddings import DEVIATION, EMBEDDING, LAYOUT, MEAN, block_name, kind_of
from cdad.model.vocabulary import Vocabulary
from cdad.settings import AUTO_STEPS, load_config

MANIFEST = Path(__file__).with_suffix(".yaml")
MADE_UP = "made up"


class DataSets:
    """`data` holds the downloaded sets, and `work` keeps their features."""

    def __init__(self, data: Path, work: Path, manifest: Path = MANIFEST) -> None:
        listed = yaml.safe_load(manifest.read_bytes())
        self._data, self._work, self._sets = data, work, listed["sets"]
        self.backbones, self.names = listed["backbones"], list(self._sets)
        self.folds = 1 + max(each["fold"] for each in self._sets.values())
        self._sides: dict[tuple[str, str], Side] = {}

    def fold_of(self, name: str) -> int:
        """A made-up task is in none, and so in every fit."""
        return self.folds if name == MADE_UP else self._sets[name]["fold"]

    def embed_all(self) -> None:
        for name, listed in self._sets.items():
            for part in listed["parts"]:
                self._embedded(name, part)

    def counts(self, name: str, part: str) -> dict[str, range]:
        """For each class, the places of the part's images in the order of their SHA-256."""
        listed, taken = self._sets[name], 0
        for other, each in listed["parts"].items():
            count = np.broadcast_to(each["images"], len(listed["classes"]))
            if other == part:
                break
            if each["folder"] == listed["parts"][part]["folder"]:
                taken = taken + count
        return dict(
            zip(listed["classes"], map(range, taken + 0 * count, taken + count), strict=True)
        )

    def given(self, name: str) -> Task:
        """The set's own task, without the words."""
        listed = self._sets[name]
        if "task" not in listed:
            source, target = (self._part(name, side) for side in ("source", "target"))
            return Task(source, target, target.take(slice(0)))
        first, second, known = (listed["task"][key] for key in ("source", "target", "known"))
        source, target = self._part(name, first), self._part(name, second)
        share = 0.5 if first == second else 1
        sizes = pd.Series(source.names).value_counts().sort_index()[:known] * share
        source, rest = source.split(sizes.to_dict())
        return Task(source, rest if first == second else target, target.take(slice(0)))

    def trained(self, name: str) -> list[Episode]:
        """The set's own task in the space that training leaves, if it goes across domains.

        Training draws an image towards its category, right or wrong, and `trust` must know that.
        """
        from cdad.encode.hardware import choose_hardware
        from cdad.pipeline.model import Model
        from cdad.pipeline.progress import Progress
        from cdad.train.data import Dataset

        parts, task = self._sets[name]["parts"], self.given(name)
        if len({part["folder"] for part in parts.values()}) == 1:
            return []
        config = load_config({"backbone": self.backbones[0], "train.steps": AUTO_STEPS})
        first, second = (
            _pictures(self._data / name / listed["folder"], self.counts(name, part))
            for part, listed in parts.items()
        )
        with first as (source, names), second as (target, _):
            source = list(compress(source, np.isin(names, task.classes)))
            data = Dataset(source, task.numbers(task.source), target, np.zeros(len(target), bool))
            model = Model.untrained(config, choose_hardware(), task.classes)
            model.fit(data, Progress(silent, config))
        features, truth = model.target.features, task.numbers(task.target)
        return [Episode(model.classifier.graph.classes, features, truth, features[:0], truth[:0])]

    def drawn(self, name: str, seed: int) -> Task:
        rng = np.random.default_rng([seed, *name.encode()])
        if name == MADE_UP:
            domains = made_up(rng)
            task = drawn(domains, unrelated(domains[-1], rng), rng)
            return replace(task, source=task.source.take(slice(0))) if seed % 8 == 0 else task
        fold = [other for other in self.names if self.fold_of(other) == self.fold_of(name)]
        other_set = rng.choice([other for other in fold if other != name])
        task = drawn(self._domains(name), self._domains(other_set)[-1], rng)
        backbones = rng.choice(
            ["", *(Path(each).name for each in self.backbones)], p=[0.68, 0.16, 0.16]
        )
        task = task.only([backbones]) if backbones else task
        if backbones and rng.random() < 0.3:  # As a caller of the estimator has it.
            return task.only_block(block_name(backbones, EMBEDDING))
        return self.with_words(task, class_names=rng.random() < 0.7)

    def with_words(self, task: Task, *, class_names: bool = True) -> Task:
        if READER not in self.backbones:
            return task
        names = task.classes if class_names else []
        return task.with_words(self.nouns, [self._class_names[name] for name in names])

    def prompted(self, name: str, words: list[str]) -> np.ndarray:
        """These words in the set's own prompt."""
        file = self._work / "prompted" / f"{name}-{joblib.hash(words)}.npz"
        if not file.exists():
            _encode(words, self._sets[name].get("prompt", ""), file)
        with np.load(file) as stored:
            return stored["vectors"]

    def _domains(self, name: str) -> Sequence[Side]:
        """The parts that share a folder are one domain."""
        domains: dict[str, Side] = {}
        for part, each in self._sets[name]["parts"].items():
            side, folder = self._part(name, part), each["folder"]
            domains[folder] = domains[folder] + side if folder in domains else side
        return list(domains.values())

    def _part(self, name: str, part: str) -> Side:
        if (name, part) not in self._sides:
            self._sides[name, part] = self._embedded(name, part)
        return self._sides[name, part]

    def _embedded(self, name: str, part: str) -> Side:
        blocks, folder = {}, self._data / name / self._sets[name]["parts"][part]["folder"]
        for weights in self.backbones:
            backbone = Path(weights).name
            file = self._work / "feats" / backbone / f"{name}-{part}.npz"
            if not file.exists():
                _embed(folder, self.counts(name, part), weights, file)
            with np.load(file) as stored:
                for kind in (EMBEDDING, MEAN, DEVIATION, LAYOUT):
                    if kind != LAYOUT or weights == self.backbones[0]:  # As in a run.
                        blocks[block_name(backbone, kind)] = stored[kind].astype(np.float32)
                names = stored["names"]
        return Side(blocks, names)

    @cached_property
    def nouns(self) -> Vocabulary:
        with np.load(next(VOCABULARY.glob("*.npz"))) as stored:
            vectors = (stored["mean"] + stored["steps"] * stored["scale"]).astype(np.float32)
        nouns = Vocabulary(vectors, np.zeros(len(vectors)))
        return Vocabulary(vectors, nouns.log_priors, directions=nouns.word_directions())

    @cached_property
    def _class_names(self) -> Mapping[str, np.ndarray]:
        if not (file := self._work / "names.npz").exists():
            names = {name for each in self._sets.values() for name in each["classes"]}
            _encode(sorted(names), "", file)
        with np.load(file) as stored:
            return dict(zip(stored["names"].tolist(), stored["vectors"], strict=True))


@contextmanager
def _pictures(
    folder: Path, wanted: Mapping[str, range]
) -> Iterator[tuple[list[Picture], np.ndarray]]:
    """With their classes."""
    with open_listing(folder, load_config().limits) as listing, TemporaryDirectory() as scratch:
        pictures = Scanner(Path(scratch), lambda: None).target(listing).pictures
        names = pd.Series([picture.path.split("/")[0] for picture in pictures])
        places = zip(names, names.groupby(names).cumcount(), strict=True)  # They come by hash.
        rows = np.flatnonzero([place in wanted.get(name, ()) for name, place in places])
        if len(rows) < sum(map(len, wanted.values())):
            raise SystemExit(f"{folder} lacks classes or images that the manifest lists.")
        yield [pictures[row] for row in rows], names[rows].to_numpy(str)


def _embed(folder: Path, wanted: Mapping[str, range], backbone: str, file: Path) -> None:
    from cdad.encode.backbones.backbone import load_backbone
    from cdad.encode.encoder import embed
    from cdad.encode.hardware import choose_hardware
    from cdad.encode.runner import Runner

    gigabytes = load_config().limits.cache_gigabytes
    runner = Runner(load_backbone(backbone), choose_hardware(), gigabytes, exact=False)
    with _pictures(folder, wanted) as (pictures, names):
        blocks = embed(pictures, runner).blocks(None, "target")
    halves = {kind_of(name): block.astype(np.float16) for name, block in blocks.items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez(file, **halves, names=names)


def _encode(names: list[str], prompt: str, file: Path) -> None:
    from cdad.encode.backbones.backbone import load_backbone
    from cdad.encode.hardware import choose_hardware
    from cdad.pipeline.words import name_vectors

    vectors = name_vectors(load_backbone(READER), names, prompt, choose_hardware().device)
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez(file, names=names, vectors=vectors)
