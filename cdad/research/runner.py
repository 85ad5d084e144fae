"""Run every variant on every task, keeping each result so that a stopped benchmark resumes."""

import hashlib
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.common.progress import Report
from cdad.intake.containers.entries import Entry, Listing
from cdad.pipeline.discover import fill_run
from cdad.project.store import Project
from cdad.queries.quality import review
from cdad.research import measures, person, tables
from cdad.research.datasets import ROOMY_LIMITS, open_dataset
from cdad.research.protocol import Protocol, Task, shuffled
from cdad.research.scenarios import SCENARIOS
from cdad.research.studies import Variant

Record = dict[str, Any]
_MEASURING_STUDIES = ("hinge", "grad-cam", "refit", "teach")


def run_bench(
    protocol: Protocol,
    variants: list[Variant],
    seeds: int,
    json_file: Path | None,
    plot: Path | None,
    report: Report,
) -> None:
    if plot:
        tables.check_plotting(plot)
    stored, records = _read(json_file), []
    with open_dataset(protocol.data) as domains:
        tasks = protocol.tasks(domains)
        print(tables.HEADER, flush=True)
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
                    print(tables.line(records[-1]), flush=True)
    print(f"\n{tables.means(records)}")
    if plot:
        tables.plot(records, plot)


def run_task(task: Task, variant: Variant, report: Report) -> Record:
    task = SCENARIOS[variant.scenario](task)
    images = shuffled([(name, entry) for name, found in task.target.items() for entry in found])
    held_out = min(measures.PROBES, len(images) // 4) if variant.study == "hinge" else 0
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
        sorting = project.sorting()
        truth = np.array([images[int(path)][0] for path in project.target.paths])
        cards = measures.suggested(project, sorting, truth)
        record: Record = {
            "source": task.source_name,
            "target": task.target_name,
            "backbone": project.manifest["backbone"],
            "seed": config.seed,
            "k_given": config.clusters is not None,
            **measures.accuracy(project, sorting, truth),
            "names": measures.name_hits(cards),
            "suggested": cards,
            "warnings": review(project, sorting).warnings,
            "seconds": seconds,
            "training": project.course,
        }
        if variant.study == "hinge":
            record |= measures.inpainting_psnr(project, [entry for _, entry in unseen])
        elif variant.study == "grad-cam":
            record |= measures.grad_cam_drops(project, sorting)
        elif variant.study == "refit":
            record |= person.refit_gain(project, sorting, truth)
        elif variant.study == "teach":
            record |= person.teaching_curves(project, sorting, truth)
    return record


def listings(task: Task, pile: list[Entry]) -> tuple[Listing, Listing]:
    """The pile's paths become its row numbers, so that its classes cannot reach the pipeline."""
    source, target = (Listing(name, ROOMY_LIMITS) for name in (task.source_name, task.target_name))
    for name, found in task.source.items():
        source.entries += [replace(entry, path=f"{name}/{n}") for n, entry in enumerate(found)]
    target.entries = [replace(entry, path=str(n)) for n, entry in enumerate(pile)]
    return source, target


def _key(protocol: Protocol, task: Task, variant: Variant) -> str:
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
