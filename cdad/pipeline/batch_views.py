"""Further images as a project's model sees them. Each gets a full look."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from cdad.common.progress import counter
from cdad.encode.augment import View
from cdad.encode.hardware import Hardware
from cdad.encode.runner import TrunkRunner
from cdad.encode.subjects import Seeker
from cdad.intake.scan import Side, distinct
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import evenly_spaced
from cdad.model.maps.layout import placed_among
from cdad.model.pile import MOST_POOLED
from cdad.pipeline.forecast import Forecaster, Job
from cdad.pipeline.name_suggestions import Words, words_like
from cdad.pipeline.runners import Runners, companion_of, trunk_counter
from cdad.project.batches import NewBatch
from cdad.project.folder import BATCHES
from cdad.project.learned import load_learned
from cdad.project.model_files import save_views
from cdad.project.store import Project
from cdad.project.subjects import likenesses_of, save_subjects
from cdad.project.weights import load_model
from cdad.settings.config import Config


@dataclass(frozen=True)
class Seen:
    """Of the distinct pictures. `rows` picks each row's."""

    embeddings: Embeddings
    features: np.ndarray
    words: Words | None
    rows: np.ndarray
    subjects: np.ndarray | None = None

    def save_in(self, project: Project, batch: NewBatch) -> None:
        """On the map, each goes among its nearest, so that the other images keep their places."""
        pool = evenly_spaced(len(project.target), MOST_POOLED)
        places = placed_among(
            self.features, project.target.features[pool], project.target.places[pool]
        )
        self.save(project.path, project.model_folder, batch, places)

    def save(self, project: Path, model: Path, batch: NewBatch, places: np.ndarray) -> None:
        tail = {"before": self.embeddings.before, "after": self.embeddings.after}
        save_views(model / batch.key, self.rows, features=self.features, map=places, **tail)
        if self.subjects is not None:
            save_subjects(project, batch.key, self.subjects[self.rows])
        if self.words:
            self.words.save(project / BATCHES / batch.key, self.rows)


def see(
    side: Side, project: Project, config: Config, hardware: Hardware, forecaster: Forecaster
) -> Seen:
    pictures, rows = distinct(side.pictures)
    counter(forecaster, "load", 1)
    model = load_model(project)
    runner = TrunkRunner(model.backbone, hardware, config.limits.cache_gigabytes)
    runners = Runners(runner, companion_of(project, config, hardware))
    cold = runner.count_missing([*map(View, pictures)])
    forecaster.expect(Job(0, len(pictures), 0, cold, bool(runners.companion), trains=False))
    advance = trunk_counter(forecaster, runners, "embed", len(pictures))
    embedded = runners.embed(pictures, model.tail, advance)
    advance, subjects = counter(forecaster, "cluster", 1), None
    if not side.labels and (likenesses := likenesses_of(project, project.sorting())):
        learned = load_learned(project.model_folder)
        embed = partial(runners.embed, trained=model.tail, advance=lambda _: advance(0))
        seeker = Seeker(likenesses, learned, runner, embed)
        subjects = seeker.look_closer(pictures, embedded, learned.pile(embedded))
    seen = seen_by(project, runner, embedded, rows, labelled=bool(side.labels))
    return replace(seen, subjects=subjects)


def seen_by(
    project: Project, runner: TrunkRunner, embedded: Embeddings, rows: np.ndarray, *, labelled: bool
) -> Seen:
    learned = load_learned(project.model_folder)
    if labelled:
        return Seen(embedded, learned.labelled(embedded), None, rows)
    features = learned.pile(embedded)
    return Seen(embedded, features, words_like(project, runner, embedded.before, features), rows)
