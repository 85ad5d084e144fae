"""Bring the jobs of earlier releases up to date.

Those kept each later batch as a run of its own, knew a project by its path alone, and kept its
uploads apart from it.
"""

import shutil
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.jobs.job import Job, link
from cdad.project.batches import has_batch_of
from cdad.project.folder import BATCHES, FORMAT, MANIFEST, identity, record
from cdad.project.migrations.runs import CannotJoin, join_batch
from cdad.project.opening import format_of, open_project
from cdad.project.upkeep import back_up, working

_PARENT = "parent"  # An unfinished batch's copy of the run that was to sort it.


def migrate(jobs: list[Job]) -> None:
    """Each step can be taken again, if the process dies before the next."""
    for job in jobs:
        if "folder" in job.request and "project" not in job.request and not job.works_on:
            with suppress(OSError, ValueError, KeyError):
                _identify(job, [other for other in jobs if other.works_on == job.id])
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


def move_upload_in(job: Job, *, wait: bool = True) -> None:
    """Give a project in a folder of its own the upload of its batch, which then moves with it."""
    with working(project := open_project(job.run_path), wait=wait):
        for batch in project.batches:
            upload = project.originals(batch)
            if batch.details.job == job.id and upload and upload.is_relative_to(job.path):
                own = project.path / BATCHES / batch.key / f"uploaded {upload.name}"
                atomic.remove(own)  # Of a try that was killed.
                link(str(upload), str(own))
                with project.database.transaction(writing=True):
                    record(project.path, [own])
                    project.relocate(batch, own)
                back_up(project.path)
    job.amend(moved_in=True)


def _identify(job: Job, work: list[Job]) -> None:
    """A project that is younger than the entry for its folder is not the one that was shared."""
    if not identity(path := job.run_path):
        return
    made = datetime.fromisoformat(atomic.read_json(path / MANIFEST)["created"]).timestamp()
    added = [other for other in work if other.status()["state"] == "done" and other.uploads()]
    if made > job.request["created"] or (
        added and not any(has_batch_of(path, other.id) for other in added)
    ):
        job.amend(share=None)
        work = []  # Their uploads stay, since their project may be elsewhere.
    for other in work:
        other.point_at(path)
        with suppress(CdadError, OSError):  # Otherwise the upload stays where it is.
            if other in added:
                move_upload_in(other, wait=False)
    job.point_at(path)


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
    shutil.rmtree(parent, ignore_errors=True)
    if first:
        shutil.rmtree(own, ignore_errors=True)
