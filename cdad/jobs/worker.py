"""The worker process: `python -m cdad.jobs.worker JOB_FOLDER`."""

import sys
import time
import traceback
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from cdad.common import atomic
from cdad.common.errors import Cancelled, CdadError, Enough, plain_file_errors
from cdad.common.progress import TRAINING_STAGES, FirstLook, Update
from cdad.intake.inputs import PACKED, Part, pack, splitting_of
from cdad.jobs.job import MOVED, SIDES, Job
from cdad.settings import Input, Limits, load_config

_SECONDS_BETWEEN_WRITES = 0.4


class StatusWriter:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.started = time.time()
        self.losses: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self._written = (0.0, "")

    def __call__(self, update: Update) -> None:
        if self.job.cancel_flag.exists() or not self.job.path.exists():
            raise Cancelled
        if update.stage == "train" and self.job.enough_flag.exists():
            raise Enough
        if update.first_look:
            atomic.write_json(self.job.first_look, _for_the_page(update.first_look), durable=False)
        for name, value in update.losses.items():
            self.losses[name].append((update.done, round(value, 4)))
        when, stage = self._written
        if (
            update.first_look
            or update.stage != stage
            or time.time() - when > _SECONDS_BETWEEN_WRITES
        ):
            self._written = time.time(), update.stage
            # Progress is not worth failing for; Windows refuses while the server reads the file.
            with suppress(PermissionError):
                self.job.set_status(
                    state="running",
                    stage=update.stage,
                    done=update.done,
                    total=update.total,
                    seconds=time.time() - self.started,
                    seconds_left=update.seconds_left,
                    losses=self.losses,
                    device=update.device,
                    skipped=TRAINING_STAGES if update.skips_training else (),
                    first_look=self.job.first_look.exists(),
                )


def _for_the_page(look: FirstLook) -> dict[str, Any]:
    from cdad.queries.overview import data_url  # Too slow an import for the first report.

    groups = [
        {"name": group.name, "share": group.share, "pictures": [*map(data_url, group.thumbnails)]}
        for group in look.groups
    ]
    return {"summary": look.in_words(), "groups": groups}


def _carry_out(job: Job) -> None:
    report = StatusWriter(job)
    report(Update("read", 0, 0))
    # After the first report, because these imports take a while.
    from cdad.jobs.migration import move_upload_in
    from cdad.pipeline.apply import Addition, add_batch, add_labelled
    from cdad.pipeline.discover import run_discovery

    if job.is_displaced:
        raise CdadError(MOVED.format(job.run_path))
    request, config = job.request, load_config(job.request["config"])
    reviewer = request.get("reviewer", "")
    addition = Addition(
        job.run_path, request["config"], request.get("name"), reviewer, job.id, report
    )
    if job.kind == "training":
        from cdad.pipeline.retrain import run_retraining

        run_retraining(job.run_path, request["config"], report, reviewer)
    elif job.kind == "batch":
        target = _location(job, "target", config.limits)
        add_batch(addition, target, discover=request.get("discover", False))
    elif job.kind == "labelled":
        source = _location(job, "source", config.limits)
        parts = [Part(source, request["name"], answers=_reading(job))]
        parts = parts if "parts" in request["source"] else job.parts("source")
        add_labelled(addition, parts, source)
    else:
        source, reading, side = None, None, "source" if job.is_partly_labelled else "target"
        target = _location(job, side, config.limits)
        if request["source"] is not None:
            source = target if job.is_partly_labelled else _location(job, "source", config.limits)
            config = config.updated({"input": (reading := _reading(job)).model_dump()})
        config = config.updated({"input": splitting_of(job.parts(side))})
        name = request.get("batch") or request[side]["name"]
        how: dict[str, Any] = {"name": name, "of_source": reading, "early": job.early_path}
        run_discovery(source, target, job.run_path, config, report, **how)
    job.set_status(state="done")
    if "folder" in request and job.uploads():
        with suppress(CdadError, OSError):  # Otherwise the upload stays with the job.
            move_upload_in(job)


def _reading(job: Job) -> Input:
    """Of the source."""
    parts = job.parts("source")
    is_packed = "parts" in job.request["source"]
    return PACKED.model_copy(update=splitting_of(parts)) if is_packed else parts[0].answers


def _location(job: Job, side: str, limits: Limits) -> Path:
    location, parts = job.path / job.request[side]["path"], job.parts(side)
    if "parts" in job.request[side]:
        with plain_file_errors():
            pack(parts, limits, side == "source", location)
    return location


def _without_server_paths(message: str, job: Job) -> str:
    for side in SIDES:
        if place := job.request.get(side):
            message = message.replace(str(job.path / place["path"]), place["name"])
    owner = job.path.with_name(job.works_on or job.id)
    return message.replace(str(owner), "the run's folder")


def main(job: Job) -> None:
    with job.lock().acquire(timeout=10):
        if job.status()["state"] != "queued":
            return
        try:
            _carry_out(job)
        except Cancelled:
            pass
        except CdadError as error:
            job.set_status(state="failed", message=_without_server_paths(str(error), job))
        except Exception as error:
            traceback.print_exc()
            cause = (
                f"The run failed with {type(error).__name__}. Try again, or see the server's log."
            )
            job.set_status(state="failed", message=cause)
        job.first_look.unlink(missing_ok=True)


if __name__ == "__main__":
    main(Job(Path(sys.argv[1])))
