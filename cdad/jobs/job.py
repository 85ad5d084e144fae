"""One job's folder. All its state is there, so it outlives the tab, the worker and the server."""

import os
import secrets
import shutil
import time
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from cdad.common import atomic
from cdad.intake.inputs import Part
from cdad.project.batches import has_batch_of
from cdad.project.folder import DATABASE, MANIFEST, backups_of, derived_folder, identity
from cdad.settings import Input

OWNER = "local"  # In place of a visitor's id: whoever runs the server.
LOCK = "worker.lock"
ACTIVE = ("queued", "running")
SIDES = ("source", "target")
MOVED = "The run is no longer at {}. Open it from its new place with `cdad serve`."
INTERRUPTED = (
    "This run stopped before it finished: its process was ended, or ran out of memory or disk. "
    "Running it again goes on from where it was."
)


class Job:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self.cancel_flag = path / "cancel"
        self.enough_flag = path / "enough"  # Stop training, and finish with its best state.
        self.first_look = path / "first-look.json"
        self.early_path = path / "early"  # A project of the sample, until the run has finished.
        self.ledger = path / "cached.txt"  # The tokens that its worker has put in the cache.

    @classmethod
    def create(cls, root: Path, request: dict[str, Any], inputs: dict[str, Path]) -> "Job":
        """`inputs` are files that the job keeps its own links to, or folders that it copies."""
        job = cls(root / secrets.token_hex(16))
        job.path.mkdir(parents=True)
        try:
            for name, original in inputs.items():
                (job.path / name).parent.mkdir(parents=True, exist_ok=True)
                if original.is_dir():
                    shutil.copytree(original, job.path / name, copy_function=_own_copy)
                else:
                    link(str(original), str(job.path / name))
            job.set_status(state="queued", queued=time.time())
            atomic.write_json(job.path / "job.json", request | {"created": time.time()})
        except OSError:
            shutil.rmtree(job.path, ignore_errors=True)
            raise
        return job

    def point_at(self, run: Path) -> None:
        """From now on it stands for the project that is in that folder, and for no other."""
        self.amend(folder=str(run), project=identity(run))

    @property
    def is_displaced(self) -> bool:
        """Whether its project stays in a folder of its own, and is not known to be there now."""
        return "folder" in self.request and identity(self.run_path) != self.request.get(
            "project", ""
        )

    @property
    def run_path(self) -> Path:
        """Of its own run, or of the one that it works on."""
        home = self.path.with_name(self.works_on or self.id)
        return home / self.request.get("folder", "run")

    @property
    def has_early_review(self) -> bool:
        return (self.early_path / MANIFEST).exists() and self.status()["state"] != "done"

    def remove_early_review(self) -> None:
        if project := identity(self.early_path):
            shutil.rmtree(derived_folder(project), ignore_errors=True)
        shutil.rmtree(self.early_path, ignore_errors=True)

    @cached_property
    def request(self) -> dict[str, Any]:
        return atomic.read_json(self.path / "job.json")

    @property
    def works_on(self) -> str | None:
        """The id of the job whose run this one trains again or adds to. It has none of its own."""
        return self.request.get("retrains") or self.request.get("adds_to")

    @property
    def kind(self) -> Literal["run", "training", "batch", "labelled"]:
        if "adds_to" in self.request:
            return "batch" if "target" in self.request else "labelled"
        return "training" if self.works_on else "run"

    def for_work(self, how: Literal["retrains", "adds_to"]) -> dict[str, Any]:
        """The start of a request that works on this job's run."""
        shared = ("owner", "folder", "project")
        return {how: self.id} | {k: v for k, v in self.request.items() if k in shared}

    @property
    def is_partly_labelled(self) -> bool:
        """The source's images without a label are the ones to sort."""
        return self.request.get("source", False) == self.request.get("target")

    def parts(self, side: str) -> list[Part]:
        """What was added to one side: uploads inside this folder, and paths anywhere."""
        place = self.request.get(side)
        stored = place.get("parts", [place]) if place else []
        return [
            Part(
                self.path / p["path"],
                p["name"],
                p.get("loose", False),
                Input(**p.get("answers", {})),
            )
            for p in stored
        ]

    def uploads(self) -> list[Path]:
        locations = [part.location for side in SIDES for part in self.parts(side)]
        return [location for location in locations if location.is_relative_to(self.path)]

    def amend(self, **changes: Any) -> None:
        self.request = self.request | changes
        atomic.write_json(self.path / "job.json", self.request)

    def lock(self) -> FileLock:
        """Held by the worker for its whole life. The system frees it if the worker dies."""
        return FileLock(self.path / LOCK)

    def set_status(self, **status: Any) -> None:
        atomic.write_json(self.path / "status.json", status, durable=False)

    def status(self) -> dict[str, Any]:
        status = self._stored_status()
        if status["state"] == "running" and not self._has_worker():
            status = self._stored_status()  # It may have ended properly a moment ago.
            if status["state"] == "running":
                return status | {"state": "failed", "message": INTERRUPTED}
        return status

    def _stored_status(self) -> dict[str, Any]:
        path, has_added = self.run_path, None
        if not self.works_on:
            # A run whose manifest is damaged counts as there, so that it can be repaired.
            is_there = (path / MANIFEST).exists() or backups_of(path)
            if is_there and not (self.is_displaced and identity(path)):
                return {"state": "done"}
            if "folder" in self.request:
                return {"state": "missing", "message": MOVED.format(path)}
        elif "adds_to" in self.request and not self.is_displaced:
            has_added = has_batch_of(path, self.id)
        # The run has the last word, since a worker may die between its work and its report.
        if has_added:
            return {"state": "done"}
        try:
            status = atomic.read_json(self.path / "status.json")
        except (OSError, ValueError):
            status = {"state": "failed", "message": INTERRUPTED}
        if status["state"] == "done" and has_added is False:
            return {"state": "removed"}
        return {"state": "cancelled"} if self.cancel_flag.exists() else status

    def _has_worker(self) -> bool:
        try:
            with self.lock().acquire(timeout=0.1):
                return False
        except Timeout:
            return True


def link(original: str, copy: str) -> None:
    """A safe copy of a file that is never changed in place."""
    try:
        os.link(original, copy)
    except OSError:
        shutil.copy2(original, copy)


def _own_copy(original: str, copy: str) -> None:
    """A project's database and locks are changed in place, and its other files only replaced."""
    if not original.endswith("lock"):
        (shutil.copy2 if Path(original).name.startswith(DATABASE) else link)(original, copy)
