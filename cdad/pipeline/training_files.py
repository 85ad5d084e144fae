"""Write what a training made: the model, its course, and every batch's features and map."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from cdad.common import atomic
from cdad.model.learned import Learned
from cdad.model.maps.layout import Kind, layout
from cdad.pipeline.train_and_embed import Outcome
from cdad.project.folder import COURSE, LOSSES
from cdad.project.learned import save_learned
from cdad.project.model_files import mapped_count, save_views
from cdad.project.weights import save_model

RowsByBatch = Mapping[str, np.ndarray]  # For each batch's key, its rows among a side's embeddings.


def save_training(
    folder: Path,
    outcome: Outcome,
    learned: Learned,
    features: np.ndarray,
    batches: tuple[RowsByBatch, RowsByBatch],
    seed: int,
    kind: Kind = "umap",
    **facts: Any,
) -> None:
    """`features` are the target's. `batches` are the source's and the target's."""
    folder.mkdir(parents=True, exist_ok=True)
    sides, compared = (outcome.source, outcome.target), (learned.labelled(outcome.source), features)
    places = layout(*compared, kind, seed)
    for n, side in enumerate(sides):
        total = sum(map(len, batches[n].values()))
        for key, rows in batches[n].items():
            views = {"features": compared[n], "map": places[n]}
            save_views(folder / key, rows, before=side.before, after=side.after, **views)
            mapped = rows[: mapped_count(len(rows), total)]
            untrained = outcome.untrained_features(bool(n), mapped)
            save_views(folder / key, np.arange(len(mapped)), untrained=untrained)
    save_learned(folder, learned)
    save_model(folder, outcome.trained.tail, outcome.trained.decoder)
    atomic.write_json(folder / LOSSES, outcome.trained.curves)
    course = {"course": asdict(outcome.trained.course), "glanced": outcome.glanced}
    course |= {"reason": outcome.studied.reason, "flattery": outcome.studied.flattery}
    atomic.write_json(folder / COURSE, course | facts)
