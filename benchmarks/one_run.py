"""One whole run, as the page's worker makes it. It ends by printing what happened when."""

import json
import sys
import time
from pathlib import Path

from cdad.cli import collect_seldom
from cdad.cli.options import print_outcome
from cdad.common.progress import Update
from cdad.pipeline.discover import run_discovery
from cdad.project.folder import MANIFEST
from cdad.project.store import Project
from cdad.settings import load_config

if __name__ == "__main__":
    collect_seldom()
    source, target, out = map(Path, sys.argv[1:4])
    updates: list[tuple[float, float]] = []
    early, reached = out.with_name(f"{out.name}-early"), dict[str, float]()
    started = time.perf_counter()

    def note(update: Update) -> None:
        if update.seconds_left is not None:
            updates.append((time.perf_counter(), update.seconds_left))
        if update.first_look:
            reached["first_look"] = time.perf_counter() - started
        if (early / MANIFEST).exists():
            reached.setdefault("review", time.perf_counter() - started)

    run_discovery(source, target, out, load_config(json.loads(sys.argv[4])), note, early=early)
    ended = time.perf_counter()
    print_outcome(out)
    moments = [started + share * (ended - started) for share in (0.25, 0.5, 0.75)]
    nearest = [min(updates, key=lambda update: abs(update[0] - moment)) for moment in moments]
    project = Project(out)
    result = {
        "forecasts": [round(left / (ended - at), 2) for at, left in nearest],
        "stages": project.manifest["seconds"],
        "backbone": project.manifest["backbone"],
        "glanced": project.training_facts["glanced"],
    }
    print(json.dumps(result | reached))
