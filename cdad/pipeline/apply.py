"""Sort a new batch with a finished run. Bad input is refused here, before torch is imported."""

import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cdad.common.errors import CdadError, plain_file_errors
from cdad.common.progress import Report, counter, silent
from cdad.intake.inputs import check_target, open_input
from cdad.intake.scan import Scanner
from cdad.model.maps.mapper import start_mapper
from cdad.pipeline.forecast import Forecaster
from cdad.project.folder import THUMBNAILS, RunFolder, describe_location, new_run
from cdad.settings.config import UNTRAINED


def run_apply(
    run: Path,
    target: Path,
    out: Path,
    changes: Mapping[str, Any],
    report: Report = silent,
    *,
    overwrite: bool = False,
    discover: bool = False,
) -> None:
    parent = RunFolder(run)
    if out.is_relative_to(run):
        raise CdadError("The new batch needs a folder of its own, outside the run that sorts it.")
    config = parent.config.updated(changes)
    with plain_file_errors(), open_input(target, config) as listing:
        check_target(listing)
        with (
            new_run(out, overwrite=overwrite, inputs=[target]) as draft,
            tempfile.TemporaryDirectory(dir=draft, ignore_cleanup_errors=True) as scratch,
        ):
            started, advance = time.perf_counter(), counter(report, "read", len(listing.entries))
            scanner = Scanner(draft / THUMBNAILS, Path(scratch), advance)
            batch = scanner.target(listing)
            if parent.scales_alike:
                scanner.scale_alike(batch, earlier=parent.scales("all"))
            reading = time.perf_counter() - started
            counter(report, "load", 1)
            start_mapper()
            from cdad.encode.hardware import choose_hardware
            from cdad.pipeline.later_batch import sort_and_save

            hardware = choose_hardware(config.device, config.precision)
            work = {"backbone": parent.manifest["backbone"], "exact": True} | UNTRAINED
            forecaster = Forecaster(config.updated(work), report, hardware.in_words(), reading)
            sides = {"source": parent.location("source"), "target": target}
            places = {side: describe_location(at, out) for side, at in sides.items() if at}
            sort_and_save(draft, parent, batch, places, config, hardware, forecaster, discover)
