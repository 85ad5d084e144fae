"""Run every variant on every task, and show the results. A stopped benchmark resumes."""

import hashlib
import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.common.progress import Report
from cdad.intake.containers.entries import Entry, Listing
from cdad.intake.pixels.decode import decode
from cdad.pipeline.discover import fill_run
from cdad.project.store import Project
from cdad.queries.quality import review
from cdad.research import measures, previews
from cdad.research.measures import ANSWERS, refit_gain, teaching_curves
from cdad.research.protocol import (
    ROOMY_LIMITS,
    SCENARIOS,
    Problem,
    Protocol,
    open_dataset,
    shuffled,
)
from cdad.research.studies import Variant

_WAYS = {"asked": "cdad's questions", "random": "random images"}
_COLUMNS = {
    "all": ("All", ".1f"),
    "old": ("Old", ".1f"),
    "new": ("New", ".1f"),
    "named": ("Named", ".1f"),
    "k": ("K", ".3g"),
    "true_k": ("True K", ".3g"),
    "expected": ("Expected", ".1f"),
    "auroc": ("AUROC", ".2f"),
    "names": ("Names", ".0f"),
    "seconds": ("Seconds", ".0f"),
}
_EXTRA_COLUMNS = {
    "psnr_itself": ("PSNR itself", ".2f"),
    "psnr_similar": ("PSNR similar", ".2f"),
    "psnr_different": ("PSNR different", ".2f"),
    "psnr_mean_colour": ("PSNR mean colour", ".2f"),
    "beats_different": ("Beats different", ".0f"),
    "beats_mean_colour": ("Beats mean colour", ".0f"),
    "own_half": ("Own half", ".1f"),
    "drop_hottest": ("Drop, hottest", ".3f"),
    "drop_plain": ("Drop, plain Grad-CAM", ".3f"),
    "drop_random": ("Drop, random", ".3f"),
    "looked_at": ("Looked at", ".1f"),
    "corrected": ("Corrected", ".1f"),
    "mended": ("Mended", ".1f"),
    "broken": ("Broken", ".1f"),
    **{f"{way}_{n}": (f"{way.title()} {n}", ".1f") for way in _WAYS for n in ANSWERS[1:]},
}
_PLOT_SUFFIXES = (".png", ".jpg", ".svg", ".pdf")
Columns = dict[str, tuple[str, str]]
Record = dict[str, Any]
_MEASURING_STUDIES = ("hinge", "grad-cam", "refit", "teach")


def _header(first: list[str], columns: Columns) -> str:
    titles = first + [heading for heading, _ in columns.values()]
    return f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}"


def _row(first: list[str], values: Any, columns: Columns) -> str:
    cells = [
        "–" if pd.isna(values.get(key)) else format(values[key], f)
        for key, (_, f) in columns.items()
    ]
    return f"| {' | '.join(first + cells)} |"


def title(method: str, label: str) -> str:
    return f"{method}: {label}" if label else method


HEADER = _header(["Method", "Pair", "Seed"], _COLUMNS)


def line(record: dict[str, Any]) -> str:
    pair = f"{record['source']} → {record['target']}"
    return _row(
        [title(record["method"], record["label"]), pair, str(record["seed"])], record, _COLUMNS
    )


def means(records: list[dict[str, Any]]) -> str:
    table = pd.DataFrame(records)
    columns = {key: style for key, style in (_COLUMNS | _EXTRA_COLUMNS).items() if key in table}
    lines = [_header(["Mean", "K given"], columns)]
    for (method, label, given), rows in table.groupby(["method", "label", "k_given"], sort=False):
        mean = rows[list(columns)].astype(float).mean()
        lines.append(_row([title(method, label), "yes" if given else "no"], mean, columns))
    return "\n".join(lines)


def check_plotting(path: Path) -> None:
    """Before the benchmark, which can take hours."""
    if find_spec("matplotlib") is None:
        raise CdadError("--plot needs matplotlib. Install it with: pip install matplotlib")
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise CdadError(f"--plot takes a name that ends in one of {', '.join(_PLOT_SUFFIXES)}.")
    path.parent.mkdir(parents=True, exist_ok=True)


def draw(records: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    table = pd.DataFrame(records)
    if "asked_1" in table:
        _plot_teaching(table, path)
        return
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, key in zip(figure.subplots(1, 3, sharey=True), ("all", "old", "new"), strict=True):
        for method, rows in table.groupby("method", sort=False):
            mean = rows[key].astype(float).groupby(rows["label"], sort=False).mean()
            axes.plot(mean.index, mean, marker="o", label=method)
        axes.set_title(f"{key.title()} (%)")
        axes.grid(alpha=0.3)
        axes.tick_params(labelsize="small")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(records[0]["data"])
    figure.savefig(path, dpi=100)


def _plot_teaching(table: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes = figure.subplots()
    for way, label in _WAYS.items():
        axes.plot(ANSWERS, [table[f"{way}_{n}"].mean() for n in ANSWERS], marker="o", label=label)
    axes.set(xlabel="Answers for each category", ylabel="Under its right name (%)")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100)


def run_bench(
    protocol: Protocol,
    variants: list[Variant],
    seeds: int,
    json_file: Path | None,
    plot: Path | None,
    report: Report,
) -> None:
    if plot:
        check_plotting(plot)
    stored, records = _read(json_file), []
    with open_dataset(protocol.data) as domains:
        tasks = protocol.tasks(domains)
        print(HEADER, flush=True)
        for variant in variants:
            for task in tasks:
                for seed in range(variant.config.seed, variant.config.seed + seeds):
                    seeded = replace(variant, config=variant.config.updated({"seed": seed}))
                    key = _key(protocol, task, seeded)
                    names = {
                        "data": protocol.data.name,
                        "method": variant.method,
                        "label": variant.label,
                    }
                    if key not in stored:
                        stored[key] = {"key": key} | names | run_task(task, seeded, report)
                        if json_file:
                            json_file.parent.mkdir(parents=True, exist_ok=True)
                            atomic.write_json(json_file, {"results": list(stored.values())})
                    records.append(stored[key] | names)
                    print(line(records[-1]), flush=True)
    print(f"\n{means(records)}")
    if plot:
        draw(records, plot)


def run_task(task: Problem, variant: Variant, report: Report) -> Record:
    task = SCENARIOS[variant.scenario](task)
    images = shuffled([(name, entry) for name, found in task.target.items() for entry in found])
    held_out = min(previews.PROBES, len(images) // 4) if variant.study == "hinge" else 0
    unseen, images = images[:held_out], images[held_out:]
    (source, target), config = listings(task, [entry for _, entry in images]), variant.config
    if variant.give_k:
        config = config.updated({"clusters": len({name for name, _ in images})})

    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        fill_run(Path(scratch), source, target, "pile", {}, config, report, maps=False)
        seconds = time.perf_counter() - started
        project = Project(Path(scratch))
        if project.course["done"] < project.course["planned"]:  # No result to keep.
            raise KeyboardInterrupt
        assignments = project.assignments()
        truth = np.array([images[int(path)][0] for path in project.target.paths])
        cards = measures.suggested(project, assignments, truth)
        record: Record = {
            "source": task.source_name,
            "target": task.target_name,
            "backbone": project.manifest["backbone"],
            "seed": config.seed,
            "k_given": config.clusters is not None,
            **measures.accuracy(project, assignments, truth),
            "names": measures.name_hits(cards),
            "suggested": cards,
            "warnings": review(project, assignments).warnings,
            "seconds": seconds,
            "training": project.course,
        }
        if variant.study == "hinge":
            record |= previews.inpainting_scores(
                project, [decode(entry.read(), config.limits.pixels) for _, entry in unseen]
            )
        elif variant.study == "grad-cam":
            record |= previews.heat_scores(project, assignments)
        elif variant.study == "refit":
            record |= refit_gain(project, assignments, truth)
        elif variant.study == "teach":
            record |= teaching_curves(project, assignments, truth)
    return record


def listings(task: Problem, pile: list[Entry]) -> tuple[Listing, Listing]:
    """The pile's paths become its row numbers, so that its classes cannot reach the pipeline."""
    source, target = (Listing(name, ROOMY_LIMITS) for name in (task.source_name, task.target_name))
    for name, found in task.source.items():
        source.entries += [replace(entry, path=f"{name}/{n}") for n, entry in enumerate(found)]
    target.entries = [replace(entry, path=str(n)) for n, entry in enumerate(pile)]
    return source, target


def _key(protocol: Protocol, task: Problem, variant: Variant) -> str:
    """Everything that a result depends on, so that studies share the rows they have in common."""
    identity = (
        replace(protocol, pairs=None),
        (task.source_name, task.target_name, variant.scenario, variant.give_k),
        variant.study if variant.study in _MEASURING_STUDIES else None,
        variant.config.model_dump(exclude={"limits", "input"}),
    )
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def _read(json_file: Path | None) -> dict[str, Record]:
    if json_file is None or not json_file.exists():
        return {}
    try:
        return {record["key"]: record for record in atomic.read_json(json_file)["results"]}
    except (ValueError, KeyError, TypeError) as error:
        raise CdadError(
            f"{json_file} exists and is not a benchmark's results. Choose another name."
        ) from error
