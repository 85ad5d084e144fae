"""The model: everything that takes a picture to its category, fitted once and then stored.

A first run, a later batch, training again, `predict`, the endpoint and the ONNX export all use it.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.common.progress import Advance, counter, ignore
from cdad.encode.augment import Augmentation
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.backbones.trainable import merged_copy
from cdad.encode.backbones.weights import weights_hash
from cdad.encode.encoder import Encoder
from cdad.encode.hardware import Hardware
from cdad.encode.runner import Runner
from cdad.encode.subjects import SubjectSearch
from cdad.intake.scan import Picture
from cdad.model.classify import Classifier, Predictions
from cdad.model.clustering import Assigned, Clusterer, Clustering
from cdad.model.embeddings import AUXILIARY, DEVIATION, MEAN, Domain, Embeddings, Task, kind_of
from cdad.model.geometry import evenly_spaced
from cdad.model.graph import FEWEST_TO_CLUSTER, MOST_POOLED
from cdad.model.metric_learning import (
    fit_space,
    has_domain_shift,
    output_whitening,
    trained_space,
)
from cdad.model.outliers import Images, JunkDetector, NoveltyDetector
from cdad.model.space import Space
from cdad.pipeline.progress import Progress
from cdad.pipeline.words import guiding_words
from cdad.project.arrays import BEFORE, SEEKS, load_space, reading, save_space
from cdad.project.assignments import Assignments
from cdad.project.edits.cleaning import junk_detector, novelty_detector
from cdad.project.fitted import ModelLabels, standing_classifier
from cdad.project.folder import COURSE, LOSSES, WEIGHTS
from cdad.project.store import Project
from cdad.settings import AUTO, CANDIDATES, Config
from cdad.train.data import Dataset, TrainingData
from cdad.train.decoder import Decoder
from cdad.train.objective import CdadNet, MakeObjective
from cdad.train.pseudo_labels import Guide
from cdad.train.selection import should_keep, should_train
from cdad.train.trainer import Trainer, TrainingSummary, train

_TEXTURED = 0.15  # Of the weight, for the middle block's features.
_FAR_WORSE = 0.15  # In mean confidence. Fast passes alone take about half of that.


@dataclass(frozen=True)
class Embedded:
    """Some pictures as the model sees them, a row for each."""

    embeddings: Embeddings
    features: np.ndarray  # Unit rows in the model's space.
    junk: np.ndarray
    subjects: np.ndarray  # [N, 4]: the window that stands for a picture, or zeros for all of it.

    @classmethod
    def of(cls, embeddings: Embeddings, features: np.ndarray) -> "Embedded":
        """With no junk and no windows."""
        count = len(embeddings)
        return cls(embeddings, features, np.zeros(count, bool), np.zeros((count, 4), np.float32))


class UntrainedSorting(NamedTuple):
    """What the same run would have found without training."""

    space: Space
    labels: np.ndarray  # Of the target.


class Model:
    """The backbones, their trained blocks, the space and the classifier.

    Make one with `untrained` and `fit` it, or `load` a project's.
    """

    space: Space
    classifier: Classifier
    source: Embedded  # After `fit`: all images that it was given.
    target: Embedded

    def __init__(self, config: Config, encoder: Encoder, clusterer: Clusterer) -> None:
        self.config, self.encoder, self.clusterer = config, encoder, clusterer
        self.objective: MakeObjective = CdadNet
        self.decoder: Decoder | None = None  # If inpainting was trained.
        self.junk_detector: JunkDetector | None = None
        self.novelty_detector: NoveltyDetector | None = None  # Once it is `taught`.
        self.subject_search: SubjectSearch | None = None
        self.untrained_sorting: UntrainedSorting | None = None  # If training has replaced it.
        self.curves: dict[str, Any] = {}
        self.record: dict[str, Any] = {}  # What `fit` did, for the user.
        self._labels: ModelLabels | None = None
        self._fitted: Clustering | None = None

    @staticmethod
    def untrained(
        config: Config, hardware: Hardware, classes: list[str], auxiliary: str | None = None
    ) -> "Model":
        """For a source with these class names. `backbone: auto` chooses `auxiliary` by itself."""
        primary = _runner(config.primary, config.train.tail_blocks, config, hardware)
        encoder = Encoder(primary, _runner(auxiliary, 1, config, hardware) if auxiliary else None)
        clusterer = Clusterer(
            guiding_words(primary, classes, config),
            config.clusters,
            None,
            config.cluster.all_present,
        )
        if config.is_baseline:
            from cdad.research.baselines import Baseline

            return Baseline(config, encoder, clusterer)
        return Model(config, encoder, clusterer)

    def announce(self, data: Dataset, progress: Progress) -> int:
        """Tell `progress` how much work `fit` will be. Returns how many pictures are not cached."""
        primary, images = self.encoder.primary, list(map(Augmentation, data.pictures))
        missing = primary.count_missing(images)
        progress.expect(
            source=len(data.source), target=len(data.target), uncached=missing / len(images)
        )
        return missing

    def fit(
        self,
        data: Dataset,
        progress: Progress,
        assigned: Assigned | None = None,
        on_sample: Callable[["Model", Dataset], None] | None = None,
    ) -> Self:
        """Learn from a bounded sample, embed all pictures, and find the target's categories.

        With `assigned`, which is for the target's first rows, those categories are kept instead.
        `on_sample` is given the sample early on, with an untrained model that is fitted to it.
        """
        from cdad.pipeline.fast_pass import embed_rest  # Too slow an import for `predict`.

        settings = self.config.train
        sample, rows = data.sample(settings.max_images)
        if assigned:
            self.clusterer = replace(self.clusterer, assigned=assigned.first(len(sample.target)))
        tokens, embeddings = self._embed_sample(sample, progress)
        task = sample.task(embeddings)
        is_whole = len(rows) == len(data.pictures)
        clustering = self._first_clustering(task) if tokens or not is_whole else None
        if on_sample:
            early = copy.copy(self)
            early.record = {"course": asdict(TrainingSummary())}
            early._adopt(clustering or self.clusterer.cluster(task), task.source, task.target)
            on_sample(early, sample)

        trains, reason = should_train(settings, clustering, has_domain_shift(task))
        progress.expect(trains=trains)
        self.record = {"course": asdict(TrainingSummary()), "reason": reason}
        untrained, whitening = clustering, None
        if tokens and trains:
            embeddings, clustering, whitening = self._train(tokens, untrained, progress)
        del tokens

        embeddings, self.record["glanced"] = embed_rest(
            self.encoder, data, rows, embeddings, clustering, self.clusterer, self.config, progress
        )
        advance = counter(progress, "cluster", 1)
        task, junk = data.task(embeddings), self._fit_junk(data, embeddings)
        if not (clustering and untrained) or not is_whole or junk.any():
            clustering = self._cluster(task, whitening, junk, untrained)
        elif self.encoder.trained:
            self.untrained_sorting = UntrainedSorting(untrained.space, untrained.predictions.labels)

        subjects = np.zeros((len(data.target), 4), np.float32)
        if data.has_scenes:
            subjects = self._find_subjects(data, task.target, clustering, advance)
        if subjects.any():
            junk = self._fit_junk(data, embeddings)
            clustering = self._cluster(task, whitening, junk, untrained)

        self._adopt(clustering, embeddings.take(slice(len(data.source))), task.target)
        self.target = replace(self.target, junk=junk, subjects=subjects)
        return self

    def embed(
        self,
        pictures: Sequence[Picture],
        traits: np.ndarray | None = None,
        domain: Domain = "target",
        advance: Advance = ignore,
    ) -> Embedded:
        """Further pictures. With their `traits`, it seeks subjects and tells junk as `fit` does."""
        found = self._in_space(self.encoder.embed(pictures, advance), domain)
        if traits is None or self.junk_detector is None:
            return found
        if self.subject_search:
            sound = self.junk_detector.reasons(Images(traits)) == 0
            found.subjects[:] = self.subject_search.refine(
                pictures, found.embeddings, found.features, sound, self.encoder, self.space, advance
            )
        found.junk[:] = self.junk_detector.reasons(Images(traits, found.embeddings.before)) > 0
        return found

    def predict(self, embedded: Embedded) -> Predictions:
        """Each row on its own. Junk and novelties are rejected. A project's gives its own ids."""
        if self._fitted and embedded is self.target:
            found = self._fitted.predictions
        else:
            found = self.classifier.predict(embedded.features)
        if self._labels:
            found = self._labels.with_ids(found)
        unfit = embedded.junk
        if self.novelty_detector:
            unfit = unfit | self.novelty_detector.is_novel(embedded.embeddings.before)
        return replace(found, confidence=found.confidence * ~unfit, rejected=found.rejected | unfit)

    def forget_images(self) -> None:
        """Free the memory of the images that it was fitted to."""
        del self.source, self.target
        self._fitted = self.junk_detector = None

    def save(self, folder: Path) -> None:
        """The classifier has no file, since it follows from the project's features and answers."""
        folder.mkdir(parents=True, exist_ok=True)
        trained = self.encoder.trained or self.encoder.primary.backbone.trainable
        state = _stored(trained, self.decoder).state_dict()
        tensors = {name: value.cpu().contiguous().clone() for name, value in state.items()}
        atomic.write_bytes(folder / WEIGHTS, save(tensors))
        save_space(folder, self.space)
        atomic.write_json(folder / LOSSES, self.curves)
        atomic.write_json(folder / COURSE, self.record)

    @classmethod
    def load(cls, project: Project, hardware: Hardware, config: Config | None = None) -> "Model":
        """A project's networks and space, which can `embed`. To `predict`, it must be `taught`."""
        check_weights(project)
        config = (config or project.config).updated({"exact": True})
        name, folder = project.manifest["backbone"], project.model_folder
        try:
            with reading(folder / WEIGHTS) as file:
                state = load_file(file)
            blocks = {key.split(".")[2] for key in state if key.startswith("tail.blocks.")}
            primary = _runner(name, 1 + len(blocks), config, hardware)
            trained = copy.deepcopy(primary.backbone.trainable)
            decoder = Decoder(primary.backbone.width) if "decoder.gains" in state else None
            networks = _stored(trained, decoder)
            networks.load_state_dict({key: state[key] for key in networks.state_dict()})
        except (OSError, KeyError, RuntimeError, SafetensorError) as error:
            raise CdadError(
                f"The run's trained weights are missing, damaged or not for {name}."
            ) from error
        space, auxiliary = load_space(folder), None
        if AUXILIARY in space.backbones():
            auxiliary = _runner(project.manifest["companion"], 1, config, hardware)
        model = cls(config, Encoder(primary, auxiliary, trained), Clusterer())
        model.space, model.decoder = space, decoder
        with reading(folder / LOSSES) as file:
            model.curves = atomic.read_json(file)
        return model

    def taught(self, project: Project, assignments: Assignments) -> Self:
        """A copy that has the project's categories and answers as they stand in `assignments`."""
        model, target = copy.copy(self), project.target
        model.classifier, model._labels = (
            standing_classifier(project, assignments),
            ModelLabels(assignments),
        )
        model.junk_detector = junk_detector(project, assignments)
        model.novelty_detector = novelty_detector(project, assignments)
        rows = np.flatnonzero((assignments.labels >= 0) & ~assignments.flawed)
        if project.manifest.get(SEEKS) and len(rows) >= FEWEST_TO_CLUSTER:
            rows = rows[evenly_spaced(len(rows), MOST_POOLED)]
            untrained = target.of_model(BEFORE)[rows]
            model.subject_search = SubjectSearch.of(
                target.features[rows], untrained, assignments.labels[rows]
            )
        return model

    def _adopt(self, clustering: Clustering, source: Embeddings, target: Embeddings) -> None:
        self._fitted = clustering
        self.space, self.classifier = clustering.space, clustering.classifier
        self.source = self._in_space(source, "source")
        self.target = Embedded.of(target, clustering.features)

    def _embed_sample(
        self, sample: Dataset, progress: Progress
    ) -> tuple[TrainingData | None, Embeddings]:
        """With the sample's tokens, if the settings allow training."""
        settings, pictures, tokens = self.config.train, sample.pictures, None
        advance = counter(progress, "trunk", len(pictures))
        if settings.may_train:
            tokens = TrainingData(sample, self.encoder.primary, self.config, advance)
            embeddings = tokens.untrained
        else:
            embeddings = Encoder(self.encoder.primary).embed(pictures, advance)
        advance = counter(progress, "probe", len(pictures))
        if self.config.backbone == AUTO and self._wants_auxiliary(sample.task(embeddings)):
            auxiliary = _runner([*CANDIDATES][-1], 1, self.config, self.encoder.primary.hardware)
            self.encoder = replace(self.encoder, auxiliary=auxiliary)
        progress.expect(auxiliary=bool(self.encoder.auxiliary))
        embeddings = self.encoder.with_auxiliary(embeddings, pictures, advance)
        if tokens:
            tokens.untrained = embeddings
        return tokens, embeddings

    def _wants_auxiliary(self, task: Task) -> bool:
        """DINOv2 helps within a domain. Across domains it harms, unless textures matter."""
        if not has_domain_shift(task):
            return True
        weights = fit_space(task, self.clusterer.words).weights()
        return (
            sum(w for name, w in weights.items() if kind_of(name) in (MEAN, DEVIATION)) >= _TEXTURED
        )

    def _first_clustering(self, task: Task) -> Clustering | None:
        """Of the untrained sample. Training learns from it, and is judged by it."""
        return self.clusterer.cluster(task)

    def _train(
        self, data: TrainingData, untrained: Clustering | None, progress: Progress
    ) -> tuple[Embeddings, Clustering | None, np.ndarray | None]:
        """The sample's embeddings and clustering after it, and any whitening that it was in."""
        settings, task, guide = self.config.train, data.sample.task(data.untrained), None
        data.augment(progress)
        if untrained and settings.whiten:
            guide = Guide(untrained, output_whitening(task, untrained.space, data.pairs()))
        trainer = train(self.objective, data, self.clusterer, guide, self.config, progress)
        self._note(trainer)
        if not trainer.summary.kept:
            return data.untrained, untrained, None

        embeddings = replace(data.untrained, after=trainer.embeddings)
        task = data.sample.task(embeddings)
        space = guide.space_of(task) if guide else None
        trained = untrained and self.clusterer.cluster(task, space)
        if untrained and trained and not should_keep(settings, untrained, trained):
            self.record["course"] |= {"kept": 0, "harm": "lost"}
            return data.untrained, untrained, None
        self.encoder = replace(self.encoder, trained=merged_copy(trainer.objective.trainable))
        return embeddings, trained, guide.whitening if guide else None

    def _note(self, trainer: Trainer) -> None:
        self.curves, self.record["course"] = trainer.curves, asdict(trainer.summary)
        if isinstance(trainer.objective, CdadNet) and "inpainting" in trainer.curves:
            self.decoder = trainer.objective.decoder

    def _fit_junk(self, data: Dataset, embeddings: Embeddings) -> np.ndarray:
        if data.traits is None:
            return data.excluded
        sides = zip(
            np.split(data.traits, [len(data.source)]),
            embeddings.split(len(data.source)),
            strict=True,
        )
        source, target = (Images(traits, side.before) for traits, side in sides)
        self.junk_detector = JunkDetector(target, source, data.labels)
        return self.junk_detector.reasons(target) > 0

    def _cluster(
        self, task: Task, whitening: np.ndarray | None, junk: np.ndarray, first: Clustering | None
    ) -> Clustering:
        """The whole target: without training first, so that the user can compare the two.

        `first` is the sample's clustering. Its space gets a chance if the new one does far worse.
        """
        excluded = junk if np.sum(~junk) >= (self.config.clusters or 1) else None
        found = self.clusterer.cluster(task.untrained(), None, excluded)
        if first and _expected(found) < _expected(first) - _FAR_WORSE:
            other = self.clusterer.cluster(task.untrained(), first.space, excluded)
            found = max(found, other, key=_expected)
            del other
        if not self.encoder.trained:
            return found
        self.untrained_sorting = UntrainedSorting(found.space, found.predictions.labels)
        space = None if whitening is None else trained_space(task, found.space, whitening)
        del found  # A large target's features are most of the memory.
        return self.clusterer.cluster(task, space, excluded)

    def _find_subjects(
        self, data: Dataset, target: Embeddings, clustering: Clustering, advance: Advance
    ) -> np.ndarray:
        rows = np.flatnonzero(~data.excluded)
        rows, features = rows[evenly_spaced(len(rows), MOST_POOLED)], clustering.features
        labels = clustering.classifier.predict(features[rows]).labels
        self.subject_search = SubjectSearch.of(features[rows], target.take(rows).before, labels)
        return self.subject_search.refine(
            data.target, target, features, ~data.excluded, self.encoder, clustering.space, advance
        )

    def _in_space(self, embeddings: Embeddings, domain: Domain) -> Embedded:
        return Embedded.of(embeddings, self.space.features(embeddings, domain))


def check_weights(project: Project) -> None:
    """Refuse backbones whose weights are not those that the project was made with."""
    for key, hash_key in (("backbone", "weights_sha256"), ("companion", "companion_sha256")):
        name, recorded = project.manifest.get(key, ""), project.manifest.get(hash_key)
        if recorded and recorded != weights_hash(name):
            raise CdadError(
                f"The weights of {name} are not the ones that this run was made with, whose "
                f"SHA-256 is {recorded}. Put those back, or make a new run."
            )


def _expected(clustering: Clustering) -> float:
    return float(clustering.predictions.confidence.mean())


def _runner(name: str, trainable_blocks: int, config: Config, hardware: Hardware) -> Runner:
    backbone = load_backbone(name, trainable_blocks)
    return Runner(backbone, hardware, config.limits.cache_gigabytes, config.exact)


def _stored(trained: nn.Module, decoder: nn.Module | None) -> nn.Module:
    """Under the names that their weights have in a project."""
    return nn.ModuleDict({"tail": trained} | ({"decoder": decoder} if decoder else {}))
