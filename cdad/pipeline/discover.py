"""From two folders to a finished run. Bad input is refused here, before torch is imported."""

import tempfile
import time
from pathlib import Path

from cdad.common.errors import CdadError, plain_file_errors
from cdad.common.launch import under_torchrun
from cdad.common.progress import Report, counter, silent
from cdad.intake.containers.entries import Listing
from cdad.intake.inputs import open_inputs
from cdad.intake.scan import Scanner, distinct
from cdad.model.maps.mapper import start_mapper
from cdad.pipeline.forecast import Forecaster
from cdad.pipeline.new_project import details_of, name_of
from cdad.project.batches import Details, usable_name
from cdad.project.opening import new_run
from cdad.settings.config import UNTRAINED, Config, Input


def run_discovery(
    source: Path | None,
    target: Path,
    out: Path,
    config: Config,
    report: Report = silent,
    *,
    overwrite: bool = False,
    on_gpu: Config | None = None,
    name: str | None = None,
    metadata: Path | None = None,
    of_source: Input | None = None,
) -> None:
    """`on_gpu` takes the place of `config` if the run turns out to have a CUDA GPU.

    `name` is the first batch's, if that is not its folder's. `of_source` is how the source is
    read, if that is not as `config` says.
    """
    if source is None and config.input.labels:
        source = target
    elif source is None:
        config, on_gpu = _without_labels(config), None
    with (
        plain_file_errors(),
        open_inputs(source, target, config, metadata, of_source) as listings,
        new_run(out, overwrite=overwrite, inputs=[source or target, target]) as draft,
    ):
        sides = {"source": source, "target": target}
        details = {side: details_of(place, out, config) for side, place in sides.items() if place}
        name = usable_name(name) if name else name_of(target)
        fill_run(draft, *listings, name, details, config, report, on_gpu=on_gpu)


def fill_run(
    draft: Path,
    source_listing: Listing | None,
    target_listing: Listing,
    name: str,
    details: dict[str, Details],
    config: Config,
    report: Report,
    *,
    maps: bool = True,
    on_gpu: Config | None = None,
) -> None:
    """Every stage, into an empty folder. Only a benchmark goes without the maps."""
    files = sum(len(side.entries) for side in (source_listing, target_listing) if side)
    with tempfile.TemporaryDirectory(dir=draft, ignore_cleanup_errors=True) as scratch:
        started = time.perf_counter()
        scanner = _scanner_kind()(Path(scratch), counter(report, "read", files))
        labelled = scanner.source(source_listing) if source_listing else scanner.empty_side()
        unsorted = scanner.target(target_listing)
        scanner.scale_alike(labelled, unsorted)
        if (config.clusters or 0) > (different := len(distinct(unsorted.pictures)[0])):
            raise CdadError(
                f"{config.clusters} categories were asked for, but the target has only "
                f"{different} different image(s)."
            )
        reading = time.perf_counter() - started
        counter(report, "load", 1)
        if maps:
            start_mapper()
        from cdad.encode.hardware import choose_hardware
        from cdad.pipeline.first_run import sort_and_save

        hardware = choose_hardware(config.device, config.precision)
        config = on_gpu if on_gpu and hardware.is_cuda else config
        forecaster = Forecaster(config, report, hardware.in_words(), reading)
        sort_and_save(draft, labelled, unsorted, name, details, config, hardware, forecaster, maps)


def _scanner_kind() -> type[Scanner]:
    if not under_torchrun():
        return Scanner
    from cdad.pipeline.shared_reading import SharedScanner

    return SharedScanner


def _without_labels(config: Config) -> Config:
    """Every objective that trains needs labelled images, and so does the paper's clustering."""
    if (config.cluster.method, config.cluster.estimate) != ("graph", "auto"):
        raise CdadError("These settings need labelled images. Add some, or use the default preset.")
    return config.updated(UNTRAINED)
