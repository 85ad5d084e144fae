"""What one running server shares among its visitors, and what it allows them."""

import hashlib
import re
import shutil
import threading
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from cdad.config import Config
from cdad.errors import CdadError
from cdad.jobs.job import Job
from cdad.jobs.queue import JobQueue
from cdad.locations import absolute, data_folder
from cdad.runs.folder import RunFolder
from cdad.runs.history import History
from cdad.ui.uploads import Uploads, remove_older

_DOWNLOAD_SECONDS = 3600


class Place(BaseModel):
    """Where images are: an upload's token, or a path on this machine."""

    name: str
    upload: str | None = None
    path: str | None = None


class Site:
    def __init__(self, config: Config, public: bool, incoming: Path) -> None:
        self.config = config
        self.public = public
        self.queue = JobQueue(data_folder() / "runs", config.limits)
        self.uploads = Uploads(data_folder() / "uploads", incoming, config.limits)
        self.downloads = incoming / "cdad-downloads"
        self.finished_demo: Path | None = None
        self.shown: Job | None = None  # The run that the server was started for.
        # The explanations share one trunk and the cores, so they take turns.
        self.heavy = threading.Lock()

    def owner(self, visitor: str) -> str:
        """A local server has one user. On a public one, a browser's secret is its identity."""
        if not self.public:
            return "local"
        if not re.fullmatch("[0-9a-f]{32}", visitor):
            raise CdadError("This browser has no visitor key. Reload the page.")
        return hashlib.sha256(visitor.encode()).hexdigest()[:32]

    def adopt(self, run: Path) -> Job:
        _open(run)
        return Job.pointing_at(self.queue.root, run, "local")

    def job(self, owner: str, job_id: str) -> Job:
        """The run that the server was started for is every visitor's."""
        shown = self.shown is not None and self.shown.id == job_id
        return self.queue.get("local" if shown else owner, job_id)

    def locate(self, owner: str, place: Place) -> Path:
        if place.upload is not None:
            return self.uploads.find(owner, place.upload)
        if self.public:
            raise CdadError("Paths on the server cannot be used here. Upload the images instead.")
        # "Copy as path" in a file manager adds quotes.
        typed = (place.path or "").strip().strip("\"'")
        if not typed:
            raise CdadError("Type the path of a folder or a ZIP.")
        return absolute(typed)

    def history(self, job: Job) -> History:
        if job.status()["state"] != "done":
            raise CdadError("This run has not finished.")
        return _open(job.run_path)

    def forget_downloads(self, job: Job) -> None:
        shutil.rmtree(self.downloads / job.id, ignore_errors=True)

    def expire(self) -> None:
        self.uploads.expire()
        remove_older(self.downloads, _DOWNLOAD_SECONDS, "*/*")


@lru_cache(maxsize=8)
def _open(path: Path) -> History:
    history = History(RunFolder(path))
    history.settle()
    return history
