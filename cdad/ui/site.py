"""What one running server shares among its visitors, and what it allows them."""

import copy
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, field_validator

from cdad.common.errors import CdadError
from cdad.common.locations import DEMO_SOURCE, DEMO_TARGET, absolute, data_folder
from cdad.intake.inputs import Part
from cdad.jobs.job import Job
from cdad.jobs.queue import JobQueue
from cdad.pipeline.repair import Damage, check
from cdad.project.opening import open_project
from cdad.project.store import Project
from cdad.settings import BOXED_SIDES, Config, Input
from cdad.ui.background import ModelExports, TableWriter
from cdad.ui.preview import recently_opened
from cdad.ui.uploads import Uploads, is_same_upload, remove_older

_DOWNLOAD_SECONDS = 3600
_MOST_OPEN = 8
_GONE = "This run is no longer where it was."


class Place(BaseModel):
    """Where images are: an upload's token, a path on this machine, or a side of the demo."""

    name: str
    upload: str | None = None
    path: str | None = None
    demo: Literal["source", "target"] | None = None
    loose: bool = False
    answers: dict[str, str] = {}

    @field_validator("answers")
    @classmethod
    def _are_about_the_input(cls, answers: dict[str, str]) -> dict[str, str]:
        names_a_file = "labels" in answers or answers.get("boxes", "none") not in BOXED_SIDES
        if names_a_file or answers.keys() - Input.model_fields.keys():
            raise ValueError("not an answer to any question")
        return answers


class Site:
    """A `public` one is for visitors: no path on the server, and only the listed settings."""

    def __init__(self, config: Config, public: bool, incoming: Path) -> None:
        self.config = config
        self.public = self.has_visitors = public
        self.tables = TableWriter()
        self._open: dict[Path, Project] = {}  # The last to be used comes last.
        self.damage: dict[Path, list[Damage]] = {}  # Each project is checked once it is opened.
        self._opening = threading.Lock()
        self.queue = JobQueue(data_folder() / "runs", config.limits, self._forget)
        self.uploads = Uploads(data_folder() / "uploads", incoming, config.limits)
        self.downloads = data_folder() / "downloads"
        self.models = ModelExports(config.limits.queued_jobs)
        self.finished_demo: Path | None = None
        self.shown: Job | None = None  # The run that the server was started for.
        # The explanations share one trunk and the cores, so they take turns.
        self.heavy = threading.Lock()

    def for_owner(self, config: Config) -> "Site":
        """The same runs and queue, with the owner's rights, settings and limits."""
        site = copy.copy(self)
        site.config, site.public = config, False
        site.uploads = Uploads(self.uploads.root, self.uploads.incoming, config.limits)
        return site

    def for_guests(self) -> "Site":
        """Even a private server shows them none of its paths."""
        site = copy.copy(self)
        site.public = True
        return site

    def adopt(self, run: Path) -> Job:
        open_project(run).assignments()  # A folder that is not a whole run is refused here.
        return self.queue.adopt(run)

    def is_shared(self, job: Job) -> bool:
        is_shown = self.shown is not None and self.shown.id == job.id
        return bool(job.request.get("share")) or (self.has_visitors and is_shown)

    def locate(self, owner: str, place: Place) -> Part:
        answers = self.config.updated({"input": Input().model_dump() | place.answers}).input
        if place.demo is not None:
            return Part(DEMO_SOURCE if place.demo == "source" else DEMO_TARGET, place.name)
        if place.upload is not None:
            if not (file := self.uploads.find(owner, place.upload)):
                raise CdadError(f"{place.name} is no longer on the server. Add it again.")
            return Part(file, place.name, place.loose, answers)
        if self.public:
            raise CdadError("Paths on the server cannot be used here. Upload the images instead.")
        return Part(_typed_path(place.path or ""), place.name, answers=answers)

    def project(self, job: Job, *, early: bool = False) -> Project:
        """With `early`, a run that has not finished may give the project of its sample."""
        path = job.run_path
        if early and job.has_early_review:
            path = job.early_path
        elif job.works_on or (status := job.status())["state"] != "done":
            is_gone = not job.works_on and status["state"] == "missing"
            raise CdadError(
                _GONE if is_gone else "This run has not finished. Follow it under Train."
            )
        project = self._open.get(path)
        if project is None or project.is_replaced():
            project = open_project(path)
            self.tables.soon(project)
            threading.Thread(target=self._check, args=(path,), daemon=True).start()
        with self._opening:
            self._open.pop(path, None)
            self._open[path] = project
            for oldest in list(self._open)[:-_MOST_OPEN]:
                del self._open[oldest]
        return project

    def repair(self, job: Job) -> list[Damage]:
        if job.works_on or job.status()["state"] != "done":
            raise CdadError(_GONE)
        with self.heavy:
            found = check(job.run_path, repair=True)
        self.damage[job.run_path] = [each for each in found if not each.is_mended]
        return found

    def _check(self, path: Path) -> None:
        with suppress(CdadError, OSError):
            self.damage[path] = check(path)

    def _forget(self, job: Job) -> None:
        """A run's downloads go with it, and so do the uploads that no other run was given."""
        shutil.rmtree(self.downloads / job.id, ignore_errors=True)
        with self._opening:
            self._open.pop(job.run_path, None)
        owner = job.request["owner"]
        others = [
            f for other in self.queue.jobs(owner) if other.id != job.id for f in other.uploads()
        ]
        for kept in job.uploads():
            if not any(is_same_upload(kept, other) for other in others):
                for token in self.uploads.tokens_of(owner, kept):
                    self.uploads.discard(owner, token)

    def expire(self) -> None:
        self.uploads.expire()
        recently_opened.clear()
        remove_older(self.downloads, _DOWNLOAD_SECONDS)


def _typed_path(text: str) -> Path:
    typed = text.strip().strip("\"'")  # "Copy as path" in a file manager adds quotes.
    if not typed:
        raise CdadError("Type the path of a folder or a ZIP.")
    try:
        location = absolute(typed)
        location.stat()
    except PermissionError as error:
        raise CdadError(
            f"cdad may not read {typed}. Change its permissions, or upload it."
        ) from error
    except (OSError, RuntimeError, ValueError) as error:
        raise CdadError(f"{typed} does not exist. Check the path for a typing mistake.") from error
    return location
