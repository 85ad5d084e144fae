"""One job's folder. All its state is there, so it outlives the tab, the worker and the server."""

import filecmp
import hashlib
import os
import secrets
import shutil
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cdad.common import atomic
from cdad.intake.parts import Part
from cdad.project.folder import MANIFEST
from cdad.settings.config import Input

OWNER = "local"  # In place of a visitor's id: whoever runs the server.
ACTIVE = ("queued", "running")
SIDES = ("source", "target")
PARENT = "parent"  # A batch's copy of the run that sorts it, until the batch is finished.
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

    @classmethod
    def create(cls, root: Path, request: dict[str, Any], inputs: dict[str, Path]) -> "Job":
        """`inputs` are files or folders that the job keeps its own links to."""
        job = cls(root / secrets.token_hex(16))
        job.path.mkdir(parents=True)
        try:
            for name, original in inputs.items():
                (job.path / name).parent.mkdir(parents=True, exist_ok=True)
                if original.is_dir():
                    skip = shutil.ignore_patterns("lock")
                    shutil.copytree(original, job.path / name, ignore=skip, copy_function=link)
                else:
                    link(str(original), str(job.path / name))
            job.set_status(state="queued", queued=time.time())
            atomic.write_json(job.path / "job.json", request | {"created": time.time()})
        except OSError:
            shutil.rmtree(job.path, ignore_errors=True)
            raise
        return job

    @classmethod
    def pointing_at(cls, root: Path, run: Path, owner: str) -> "Job":
        """An entry for a run that stays in its own folder. Its address is the same each time."""
        job = cls(root / hashlib.sha256(os.fsencode(run)).hexdigest()[:32])
        if not (job.path / "job.json").exists():
            job.path.mkdir(parents=True, exist_ok=True)
            gone = f"The run is no longer at {run}. Open it from its new place with `cdad serve`."
            job.set_status(state="missing", message=gone)
            request = {"owner": owner, "name": run.name, "folder": str(run), "created": time.time()}
            atomic.write_json(job.path / "job.json", request)
        return job

    @property
    def run_path(self) -> Path:
        return self.path / self.request.get("folder", "run")

    @cached_property
    def request(self) -> dict[str, Any]:
        return atomic.read_json(self.path / "job.json")

    @property
    def is_batch(self) -> bool:
        return "target" in self.request and "source" not in self.request

    @property
    def retrains(self) -> str | None:
        """The id of the job whose run this one trains again. It has no run of its own."""
        return self.request.get("retrains")

    @property
    def earlier(self) -> list[str]:
        """The ids of the runs that led to this batch, oldest first."""
        return self.request.get("earlier", [])

    @property
    def is_partly_labelled(self) -> bool:
        """The source's images without a label are the ones to sort."""
        return "source" in self.request and self.request["source"] == self.request["target"]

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

    def holds_copy_of(self, other: "Job") -> bool:
        try:
            return filecmp.cmp(self.path / PARENT / MANIFEST, other.run_path / MANIFEST)
        except OSError:
            return False

    def drop_parent(self) -> None:
        shutil.rmtree(self.path / PARENT, ignore_errors=True)

    def amend(self, **changes: Any) -> None:
        atomic.write_json(self.path / "job.json", self.request | changes)

    @property
    def originals(self) -> Path | None:
        """Where the page was told that the target has moved to, while it is there."""
        place = self.request.get("originals")
        return Path(place) if place and Path(place).exists() else None

    def found_originals(self, place: Path) -> None:
        self.amend(originals=str(place))

    def lock(self) -> FileLock:
        """Held by the worker for its whole life. The system frees it if the worker dies."""
        return FileLock(self.path / "worker.lock")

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
        if (self.run_path / MANIFEST).exists():
            return {"state": "done"}
        if self.cancel_flag.exists():
            return {"state": "cancelled"}
        try:
            return atomic.read_json(self.path / "status.json")
        except (OSError, ValueError):
            return {"state": "failed", "message": INTERRUPTED}

    def _has_worker(self) -> bool:
        try:
            with self.lock().acquire(timeout=0.1):
                return False
        except Timeout:
            return True


def link(original: str, copy: str) -> None:
    """Files are only ever replaced, never changed in place, so a hard link is a safe copy."""
    try:
        os.link(original, copy)
    except OSError:
        shutil.copy2(original, copy)
