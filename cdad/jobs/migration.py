"""Earlier releases kept each later batch as a run of its own. Make each chain one project."""

import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from cdad.common.errors import CdadError
from cdad.jobs.job import Job
from cdad.project.batches import has_batch_of
from cdad.project.folder import FORMAT, MANIFEST
from cdad.project.migrations.chains import CannotJoin, join_batch
from cdad.project.opening import format_of, open_project

_PARENT = "parent"  # An unfinished batch's copy of the run that was to sort it.


def migrate(jobs: list[Job]) -> None:
    """Each step can be taken again, if the process dies before the next."""
    old = [job for job in jobs if _is_old_batch(job) or job.request.get("originals")]
    by_id = {job.id: job for job in jobs}
    for job in sorted(old, key=lambda job: job.request["created"]):
        # On a full disk, or while an old worker is still at it, the next try may succeed.
        with suppress(OSError, CdadError):
            if _is_old_batch(job) and job.status()["state"] != "running":
                _join(job, [by_id[id_] for id_ in job.request.get("earlier", []) if id_ in by_id])
            if (place := job.request.get("originals")) and job.status()["state"] == "done":
                project = open_project(job.run_path)
                own = [batch for batch in project.target.batches if batch.details.job == job.id]
                project.relocate((own or project.target.batches)[0], Path(place))
                job.amend(originals=None)


def _is_old_batch(job: Job) -> bool:
    return "target" in job.request and not {"source", "adds_to"} & job.request.keys()


def _join(job: Job, earlier: list[Job]) -> None:
    done = [other for other in earlier if other.status()["state"] == "done"]
    if any(map(_is_old_batch, done)):
        return  # It waits for those.
    first = next((other for other in reversed(done) if not other.works_on), None)
    own, parent = job.path / "run", job.path / _PARENT
    if not (own / MANIFEST).exists():
        if first is None and parent.exists():
            request = {"owner": job.request["owner"], "name": job.request["name"]}
            first = Job.create(job.path.parent, request, {"run": parent})
    elif first and format_of(own) < FORMAT:
        with suppress(CannotJoin):
            opener = partial(open_project, first.run_path)
            join_batch(opener, own, job.request["name"], job.id, done[-1].id)
            job.set_status(state="done")
        first = first if has_batch_of(first.run_path, job.id) else None
    else:
        first = None
    # A batch that cannot join stays a project of its own, with the examples that it inherited.
    job.amend(**first.for_work("adds_to") if first else {"source": None})
    for folder in (parent, *[own] * bool(first)):
        shutil.rmtree(folder, ignore_errors=True)
