"""Start one worker at a time, oldest job first, and keep each owner's jobs apart."""

import logging
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.encode import cache
from cdad.jobs.job import ACTIVE, INTERRUPTED, LOCK, OWNER, Job
from cdad.jobs.migration import migrate
from cdad.project.batches import digests_in
from cdad.project.folder import HEX, derived_folder, identity
from cdad.project.opening import delete_run
from cdad.project.upkeep import sweep
from cdad.settings import Limits

_log = logging.getLogger(__name__)
_GRACE_SECONDS = 30


class NoSuchRun(CdadError):
    pass


class JobQueue:
    def __init__(
        self, root: Path, limits: Limits, before_delete: Callable[[Job], None] = lambda job: None
    ) -> None:
        self._before_delete = before_delete
        self.root = root
        self.limits = limits
        self._lock = threading.RLock()
        self._wake = threading.Event()
        self._worker: tuple[Job, subprocess.Popen[bytes]] | None = None

    def start(self) -> None:
        threading.Thread(target=self._loop, daemon=True).start()

    def jobs(self, owner: str | None = None) -> list[Job]:
        found = []
        for file in self.root.glob("*/job.json"):
            with suppress(OSError, ValueError):
                job = Job(file.parent)
                if owner in (job.request["owner"], None):
                    found.append(job)
        return sorted(found, key=lambda job: -job.request["created"])

    def get(self, owner: str | None, job_id: str) -> Job:
        """Someone else's job gets the same answer as one that does not exist. None is anyone."""
        job = Job(self.root / job_id)
        with suppress(OSError, ValueError):
            if re.fullmatch("[0-9a-f]{32}", job_id) and owner in (job.request["owner"], None):
                return job
        raise NoSuchRun("There is no such run. It was deleted, has expired, or is someone else's.")

    def work_on(self, job: Job) -> list[Job]:
        """Oldest first. A batch's job stays for as long as it keeps what was uploaded."""
        return [
            other for other in self.jobs(job.request["owner"])[::-1] if other.works_on == job.id
        ]

    def migrate(self) -> None:
        with self._lock:
            migrate(self.jobs())

    def submit(self, request: dict[str, Any], inputs: dict[str, Path]) -> Job:
        """Asking again for a run that is still to finish gives that run."""
        with self._lock:
            for job in self._active():
                if all(job.request.get(k) == v for k, v in request.items()):
                    return job
            self._check_room(request["owner"])
            job = Job.create(self.root, request, inputs)
            # Work that was cancelled gives way to the next on its run.
            for other in self.jobs(request["owner"]) if job.works_on else ():
                if other.works_on == job.works_on and other.status()["state"] == "cancelled":
                    self.delete(other)
        self._wake.set()
        return job

    def adopt(self, run: Path) -> Job:
        """The owner's entry for a project that stays in its own folder.

        One that has been moved gets its old entry back, with its address and its link. A copy
        gets an entry of its own.
        """
        with self._lock:
            self.migrate()
            project = identity(run)
            jobs = [job for job in self.jobs(OWNER) if not job.works_on]
            for job in jobs:
                if job.run_path == run and not job.is_displaced:
                    return job
            for job in jobs:
                if job.request.get("project") == project and job.is_displaced:
                    for each in (*self.work_on(job), job):
                        each.point_at(run)
                    return job
            request = {"owner": OWNER, "name": run.name, "folder": str(run), "project": project}
            return Job.create(self.root, request, {})

    def retry(self, job: Job) -> None:
        with self._lock:
            if job.status()["state"] in ("failed", "cancelled"):
                self._check_room(job.request["owner"])
                job.set_status(state="queued", queued=time.time())
                atomic.remove(job.cancel_flag)
                atomic.remove(job.enough_flag)
        self._wake.set()

    def cancel(self, job: Job) -> None:
        with self._lock:
            if job.status()["state"] not in ACTIVE:
                return
            job.cancel_flag.touch()  # Enough for a worker that an earlier server started.
            if self._worker and self._worker[0].id == job.id:
                self._worker[1].kill()
                self._worker[1].wait()
                self._worker = None
                if job.works_on:
                    sweep(job.run_path)
                elif job.status()["state"] == "cancelled":
                    shutil.rmtree(job.run_path, ignore_errors=True)
        self._wake.set()

    def delete(self, job: Job) -> None:
        """A run that was opened in place only leaves the list."""
        with self._lock:
            self.cancel(job)
            for other in self.work_on(job):
                if "folder" not in job.request or other.status()["state"] != "done":
                    self.delete(other)
            self._before_delete(job)
            self._forget_images(job)
            job.remove_early_review()
            atomic.remove(job.path / "job.json")
            _remove_folder(job)

    def _forget_images(self, job: Job) -> None:
        """Take out of the cache what it holds of a job's images, unless another run has them."""
        digests = cache.noted_in(job.ledger)
        if not job.works_on and "folder" not in job.request:
            digests |= digests_in(job.run_path)
            if project := identity(job.run_path):
                shutil.rmtree(derived_folder(project), ignore_errors=True)
        for other in self.jobs() if digests else ():
            if other.id != job.id and not other.works_on:
                digests -= digests_in(other.run_path)
        cache.forget(digests)

    def ahead_of(self, job: Job) -> int:
        ids = [other.id for other in self._active()]
        return ids.index(job.id) if job.id in ids else 0

    def expiry(self, job: Job) -> float | None:
        """The runs of the server's owner never expire, and no batch expires before its project."""
        return self._expiries(self.jobs(job.request["owner"])).get(job.id)

    def _expiries(self, jobs: list[Job]) -> dict[str, float]:
        if (hours := self.limits.keep_hours) is None:
            return {}
        return {  # The newest comes last, and so counts.
            job.works_on or job.id: job.request["created"] + 3600 * hours
            for job in jobs[::-1]
            if job.request["owner"] != OWNER and (job.kind == "batch" or not job.works_on)
        }

    def tick(self) -> None:
        with self._lock:
            if self._worker and self._worker[1].poll() is not None:
                (job, process), self._worker = self._worker, None
                if process.returncode and job.status()["state"] == "queued":
                    job.set_status(state="failed", message=INTERRUPTED)
            self.migrate()
            expiries = self._expiries(jobs := self.jobs())
            for job in jobs:
                if expiries.get(job.id, float("inf")) < time.time() or _is_spent(job):
                    self.delete(job)
                elif _has_outlived_early_review(job):
                    job.remove_early_review()
            # Taking a lock makes its folder again.
            for lock in self.root.glob(f"{HEX * 32}/{LOCK}"):
                if not lock.with_name("job.json").exists():
                    shutil.rmtree(lock.parent, ignore_errors=True)
            waiting = self._active()
            if waiting and not self._worker and waiting[0].status()["state"] == "queued":
                self._worker = waiting[0], start_worker(waiting[0])
                _give_way_to_the_page(self._worker[1])

    def _loop(self) -> None:
        while True:
            try:
                self.tick()
            except OSError:
                _log.exception("The job queue will try again")
            self._wake.wait(1 if self._worker else 3)
            self._wake.clear()

    def _active(self) -> list[Job]:
        """The running job, then the queued ones in order."""
        statuses = [(job.status(), job) for job in self.jobs()]
        active = [(s.get("queued", 0), job) for s, job in statuses if s["state"] in ACTIVE]
        return [job for _, job in sorted(active, key=lambda pair: pair[0])]

    def _check_room(self, owner: str) -> None:
        active = self._active()
        if len(active) >= self.limits.queued_jobs:
            raise CdadError(f"The queue is full, with {len(active)} runs. Try again in a while.")
        theirs = sum(job.request["owner"] == owner for job in active)
        if owner != OWNER and theirs >= self.limits.jobs_per_visitor:
            raise CdadError("You have as many runs waiting as are allowed. Let one finish first.")


def _remove_folder(job: Job) -> None:
    """The server's owner may have put files of their own in a finished run, and those stay."""
    run = job.path / "run"
    if job.request["owner"] != OWNER or not identity(run):
        shutil.rmtree(job.path, ignore_errors=True)
        return
    sweep(run)
    delete_run(run)
    with suppress(OSError):
        for path in set(job.path.iterdir()) - {run}:
            atomic.remove(path)
        job.path.rmdir()


def _is_spent(job: Job) -> bool:
    ends = ("done", "cancelled") if job.kind == "training" else ("removed",)
    return bool(job.works_on) and ("moved_in" in job.request or job.status()["state"] in ends)


def _has_outlived_early_review(job: Job) -> bool:
    """Not at once, since a call may still be reading it."""
    if not job.early_path.exists() or job.status()["state"] != "done":
        return False
    return time.time() - job.run_path.stat().st_mtime > _GRACE_SECONDS


def start_worker(job: Job) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "cdad.jobs.worker", str(job.path)]
    environment = own_environment() | {cache.LEDGER: str(job.ledger)}
    return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)


def own_environment() -> dict[str, str]:
    """For a further process. The package may be an uninstalled checkout, as on a Space."""
    search = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(search)}


def _give_way_to_the_page(worker: subprocess.Popen[bytes]) -> None:
    if hasattr(os, "setpriority"):
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, worker.pid, 10)
