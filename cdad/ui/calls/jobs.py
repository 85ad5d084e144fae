"""The page's calls for following, naming and deleting runs."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.common.locations import on_space
from cdad.common.progress import STAGES
from cdad.jobs.job import ACTIVE, Job
from cdad.model.geometry import evenly_spaced
from cdad.pipeline.progress import seconds_for
from cdad.pipeline.retrain import retraining_settings
from cdad.project.editor import checked_reviewer
from cdad.project.edits.corrections import images
from cdad.project.folder import DATABASE, MANIFEST
from cdad.project.opening import open_project
from cdad.project.store import Project
from cdad.queries.history import account, curves
from cdad.queries.overview import summary
from cdad.settings import read_layer
from cdad.ui.access import GUEST, Caller
from cdad.ui.settings import Settings


class JobCalls:
    def __init__(self, caller: Caller) -> None:
        self._caller, self._site, self._owner = caller, caller.site, caller.id

    def hello(self) -> dict[str, Any]:
        site = self._site
        return {
            "public": site.public,
            "guest": self._owner == GUEST,
            "hasOwner": not on_space(),
            "limits": site.config.limits.model_dump(),
            "stages": STAGES,
            "demoReady": site.finished_demo is not None and self._owner != GUEST,
            "shown": site.shown.id if site.shown and self._owner != GUEST else None,
        }

    def check_name(self, name: str) -> None:
        checked_reviewer(name)

    def runs(self) -> list[dict[str, Any]]:
        site, invited = self._site, self._caller.invited
        site.queue.migrate()
        jobs = [
            job
            for job in site.queue.jobs()
            if job.request["owner"] == self._owner
            or job.id in invited
            or (site.is_shown(job.id) and self._owner != GUEST)
        ]
        return [self._describe(job, job.status()["state"]) for job in jobs if not job.works_on]

    def status(self, run: str) -> dict[str, Any]:
        """A batch's own address leads to its project."""
        self._site.queue.migrate()
        job = self._caller.job(run)
        job = self._caller.job(job.works_on or run)
        status: dict[str, Any] = self._progress(job) | {"work": []}
        if status["state"] == "done":
            is_own = job.request["owner"] == self._owner
            # The work first, so that an answer in which it has ended also has its result.
            work = [*map(self._progress, self._site.queue.work_on(job) if is_own else ())]
            project = self._site.project(job)
            status |= {
                "version": f"{project.stamp} {project.log.last_id()}",
                "made": project.stamp,
                "result": _result(project),
                "newestBatch": project.target.batches[-1].name,
                "training": {
                    "account": account(project),
                    "curves": curves(project),
                },
                "work": [each for each in work if each["state"] not in ("done", "removed")],
                "damage": list(map(str, self._site.damage.get(job.run_path, ()))),
                "shared": self._site.is_shared(job),
                "link": job.request.get("share") if is_own else None,
                "exports": is_own or (self._site.is_shown(job.id) and self._owner != GUEST),
            }
        return status | self._describe(job, status["state"], status.get("result"))

    def first_look(self, run: str) -> dict[str, Any] | None:
        with suppress(FileNotFoundError):  # The run has ended since it was announced.
            return atomic.read_json(self._own(run).first_look)
        return None

    def cancel(self, run: str) -> None:
        self._site.queue.cancel(self._own(run))

    def enough(self, run: str) -> None:
        self._own(run).enough_flag.touch()

    def retraining_offer(self, run: str) -> dict[str, Any]:
        project, seconds = self._site.project(self._own(run)), {}
        source, target = len(project.source), len(project.target)
        probes = project.target.digests_of(evenly_spaced(target, 100))
        thorough = retraining_settings(project, self._retraining("thorough"))
        for preset in ("same", "thorough"):
            config = retraining_settings(project, self._retraining(preset))
            if preset == "thorough" or config != thorough:
                seconds[preset] = seconds_for(config, source, target, probes)
        return {"checked": int(project.sorting().checked.sum()), "seconds": seconds}

    def retrain(self, run: str, preset: Literal["same", "thorough"]) -> None:
        job, queue = self._own(run), self._site.queue
        self._site.project(job)
        for earlier in [other for other in queue.work_on(job) if other.kind == "training"]:
            if earlier.status()["state"] in ACTIVE:
                return
            queue.delete(earlier)
        request = {"name": job.request["name"], "reviewer": self._caller.reviewer}
        queue.submit(job.for_work("retrains") | request | {"config": self._retraining(preset)}, {})

    def retry(self, run: str) -> None:
        self._site.queue.retry(self._own(run))

    def repair(self, run: str) -> list[str]:
        """What was damaged, and what became of it."""
        return list(map(str, self._site.repair(self._own(run))))

    def name_run(self, run: str, name: str) -> None:
        if not name.strip():
            raise CdadError("Type a name for the run.")
        self._own(run).amend(name=name.strip()[:120])

    def delete(self, run: str) -> None:
        if (job := self._own(run)).works_on and job.status()["state"] == "done":
            raise CdadError("That has just finished. Its batch can be removed under Project.")
        self._site.queue.delete(job)

    def _own(self, run: str) -> Job:
        return self._caller.own_job(run)

    def _progress(self, job: Job) -> dict[str, Any]:
        status = job.status()
        if status["state"] == "missing" and self._site.public:  # Its message has a path.
            status |= {"message": "This run has been moved. Its owner can open it again."}
        ahead = self._site.queue.ahead_of(job) if status["state"] == "queued" else 0
        facts = {"id": job.id, "kind": job.kind, "name": job.request["name"], "ahead": ahead}
        return status | facts | {"stopping": job.enough_flag.exists()}

    def _retraining(self, preset: str) -> dict[str, Any]:
        machine = self._site.config.of_the_machine()
        return ({} if preset == "same" else read_layer(preset)) | machine

    def _describe(self, job: Job, state: str, result: str | None = None) -> dict[str, Any]:
        settings, is_own = [], job.request["owner"] == self._owner
        with suppress(CdadError, OSError):  # Opening a damaged run says what is wrong with it.
            settings = settings_of(job).in_words() if is_own else []
            if state == "done" and result is None:
                files = (job.run_path / name for name in (MANIFEST, DATABASE))
                times = [file.stat().st_mtime_ns for file in files if file.exists()]
                result = _stored_result(job.run_path, max(times))
        return {
            "id": job.id,
            "name": job.request["name"],
            "state": state,
            "created": job.request["created"],
            "expires": self._site.queue.expiry(job),
            "own": is_own,
            "folder": None if self._site.public else job.request.get("folder"),
            "trains": job.request.get("source", True) is not None,
            "settings": settings,
            "result": result,
        }


def settings_of(job: Job) -> Settings:
    if "settings" in job.request:
        return Settings.model_validate(job.request["settings"])
    config = job.request.get("config", {})
    return Settings.behind(
        config if "seed" in config else open_project(job.run_path).manifest["config"]
    )


def _result(project: Project) -> str:
    sorting, batches = project.sorting(), len(project.target.batches)
    return f"{images(sorting.labels)}{f' in {batches} batches' * (batches > 1)}: {summary(sorting)}"


@lru_cache(maxsize=1024)
def _stored_result(path: Path, edited: int) -> str:
    return _result(open_project(path))
