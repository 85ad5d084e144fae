"""One whole run, which ends by printing its stages' times and its forecasts along the way."""

import json
import sys
import time
from pathlib import Path

from cdad.config import load_config
from cdad.pipeline.discovering import run_discovery
from cdad.progress import Update
from cdad.runs.run import Run
from cdad.runs.store.folder import RunFolder

if __name__ == "__main__":
    source, target, out = map(Path, sys.argv[1:4])
    updates: list[tuple[float, float]] = []

    def note(update: Update) -> None:
        if update.seconds_left is not None:
            updates.append((time.perf_counter(), update.seconds_left))

    started = time.perf_counter()
    run_discovery(source, target, out, load_config(json.loads(sys.argv[4])), note)
    ended = time.perf_counter()
    moments = [started + share * (ended - started) for share in (0.25, 0.5, 0.75)]
    nearest = [min(updates, key=lambda update: abs(update[0] - moment)) for moment in moments]
    score = Run.open(out).evaluate()
    result = {
        "forecasts": [round(left / (ended - at), 2) for at, left in nearest],
        "stages": RunFolder(out).manifest["seconds"],
        "named": score["named"],
        "categories": score["categories"],
    }
    print(json.dumps(result))
