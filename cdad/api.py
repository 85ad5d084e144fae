"""The two public functions."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cdad.common.locations import absolute
from cdad.pipeline.apply import Addition, add_batch, sort_apart
from cdad.pipeline.discover import run_discovery
from cdad.run import PathLike, Run
from cdad.settings import GPU_PRESET, ConfigSource, load_config


def discover(
    source: PathLike | None,
    target: PathLike,
    out: PathLike,
    config: ConfigSource | None = None,
    clusters: int | None = None,
    seed: int | None = None,
    *,
    backbone: PathLike | None = None,
    device: str | None = None,
    overwrite: bool = False,
    labels: PathLike | None = None,
    zip_encoding: str | None = None,
    metadata: PathLike | None = None,
    classes: Iterable[str] | None = None,
    prompt: str | None = None,
) -> Run:
    """Sort `target` into the classes of `source`, and discover its other categories.

    `source` and `target` are folders or archives. If they are the same, its images without a label
    are sorted. `labels` is a table of the source's labels, if that is not inside it. With neither
    a source nor labels, every category is a new one. `metadata` is a table about the
    target's images.

    `classes` are the names of further known classes, which need no labelled image. `prompt` is the
    sentence that every class's name is read in, such as "a chess piece: the {}".

    `config` is a preset's name, a YAML file or a mapping of settings; the arguments after it
    override it where given. Without one, a GPU takes `thorough` and any other machine `default`.
    `clusters` counts all categories in the target, known and new. Raises CdadError for input that
    can be mended.
    """
    name = None if backbone is None else os.fspath(backbone)
    reading = {"input.labels": labels, "input.zip_encoding": zip_encoding}
    chosen: dict[str, Any] = {"clusters": clusters, "seed": seed, "backbone": name} | reading
    chosen |= {"device": device, "classes": classes, "prompt": prompt}
    settings = load_config("default" if config is None else config, **chosen)
    on_gpu = load_config(GPU_PRESET, **chosen) if config is None else None
    how: dict[str, Any] = {"overwrite": overwrite, "on_gpu": on_gpu, "metadata": _place(metadata)}
    run_discovery(_place(source), absolute(target), absolute(out), settings, **how)
    return Run.open(out)


def apply(
    run: Run | PathLike,
    target: PathLike,
    out: PathLike | None = None,
    *,
    batch: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
    zip_encoding: str | None = None,
    discover: bool = False,
    metadata: PathLike | None = None,
) -> Run:
    """Sort a new batch with a finished run's names and corrections, without training.

    It joins the run under the name `batch`, or that of its folder. With `out` it becomes a run of
    its own instead, and `run` is not changed. With `discover`, images that fit none of the
    categories are grouped into new ones.
    """
    run = run if isinstance(run, Run) else Run.open(run)
    changes = {"device": device, "input.zip_encoding": zip_encoding}
    addition = Addition(run.path, changes, batch, run.reviewer or "", metadata=_place(metadata))
    if out is None:
        add_batch(addition, absolute(target), discover=discover)
    else:
        sort_apart(
            addition, absolute(target), absolute(out), overwrite=overwrite, discover=discover
        )
    return Run.open(run.path if out is None else out, run.reviewer)


def _place(path: PathLike | None) -> Path | None:
    return None if path is None else absolute(path)
