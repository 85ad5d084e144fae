"""Write what a training made: the model, its course, the embeddings, the metric and the maps."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from cdad.common import atomic
from cdad.model.learned import Learned
from cdad.model.maps.layout import Kind
from cdad.pipeline.train_and_embed import Outcome
from cdad.project import save
from cdad.project.folder import COURSE, EMBEDDINGS, LOSSES, save_arrays
from cdad.project.learned import save_learned
from cdad.project.weights import save_model


def save_training(
    draft: Path,
    outcome: Outcome,
    learned: Learned,
    features: np.ndarray,
    rows: np.ndarray,
    seed: int,
    kind: Kind = "umap",
    **facts: Any,
) -> None:
    """`features` are of the target's distinct pictures, and `rows` picks each row's."""
    stored = save.side_arrays("source", outcome.source, learned.labelled(outcome.source))
    stored |= save.side_arrays("target", outcome.target, features, rows)
    if untrained := outcome.untrained_features():
        stored["source_untrained"] = untrained[0].astype(np.float16, copy=False)
        stored["target_untrained"] = untrained[1].astype(np.float16, copy=False)[rows]
    save.save_maps(draft, stored, seed, kind)
    save_arrays(draft / EMBEDDINGS, stored)
    save_learned(draft, learned)
    save_model(draft, outcome.trained.tail, outcome.trained.decoder)
    atomic.write_json(draft / LOSSES, outcome.trained.curves)
    atomic.write_json(
        draft / COURSE,
        {"course": asdict(outcome.trained.course), "glanced": outcome.glanced} | facts,
    )
