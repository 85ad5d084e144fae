"""The page's calls for following, naming and deleting runs."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fastapi import APIRouter
from pydantic import BaseModel
from typing_extensions import TypedDict

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.common.locations import on_space
from cdad.common.progress import STAGES, TRAINING_STAGES
from cdad.jobs.job import ACTIVE, Job
from cdad.model.geometry import evenly_spaced
from cdad.pipeline.progress import seconds_for
from cdad.pipeline.retrain import retraining_settings
from cdad.project.editor import checked_reviewer
from cdad.project.edits.corrections import images
from cdad.project.edits.resorting import has_sortings
from cdad.project.folder import DATABASE, MANIFEST
from cdad.project.opening import open_project
from cdad.project.store import Project
from cdad.queries.history import Curves, account, curves
from cdad.queries.maps import has_before
from cdad.queries.overview import summary
from cdad.queries.quality import in_brief
from cdad.settings import UNTRAINED, Limits, read_layer
from cdad.ui import access
from cdad.ui.access import GUEST, Caller
from cdad.ui.calls.needs import Anyone, OwnJob, Posted
from cdad.ui.settings import Settings
from cdad.ui.site import Site

State = Literal["queued", "running", "done", "failed", "cancelled", "missing", "removed"]
router = APIRouter()


class _Result(NamedTuple):
    found: str
    quality: str
    config: dict[str, Any]  # Of the first run.


class Hello(TypedDict):
    public: bool  # Whether the caller has only a visitor's rights.
    guest: bool  # Whether only the links to some projects let them in.
    hasOwner: bool
    limits: Limits
    stages: dict[str, str]
    demoReady: bool
    shown: str | None


class ListedRun(BaseModel):
    id: str
    name: str
    state: State
    created: float
    expires: float | None
    own: bool
    folder: str | None
    trains: bool
    settings: list[str]
    result: str | None
    quality: str | None


class RunProgress(BaseModel, json_schema_serialization_defaults_required=True):
    """A job's status. The defaults hold until its worker reports."""

    id: str
    kind: Literal["run", "training", "batch", "labelled"]
    name: str
    state: State
    ahead: int
    stopping: bool
    message: str = ""
    stage: str = ""
    done: int = 0
    total: int = 0
    seconds: float = 0
    seconds_left: float | None = None
    losses: Curves = {}
    device: str = ""
    first_look: bool = False
    skipped: list[str] = []  # Stages.


class RunSummary(RunProgress, ListedRun):
    """The defaults hold until it has finished."""

    early: bool = False  # Whether its sample can be reviewed meanwhile, which has the next two.
    version: str = ""
    made: str = ""
    newestBatch: str = ""
    account: list[str] = []
    trained: bool = False
    comparable: bool = False  # Whether it has kept its untrained sorting.
    work: list[RunProgress] = []  # Trainings and batches that have not finished.
    damage: list[str] = []  # A sentence about each file that a check has found damaged.
    shared: bool = False
    link: str | None = None  # Its secret, for the owner.
    exports: bool = False


@router.post("/hello")
def hello(caller: Anyone) -> Hello:
    site = caller.site
    return {
        "public": site.public,
        "guest": caller.id == GUEST,
        "hasOwner": not on_space(),
        "limits": site.config.limits,
        "stages": STAGES,
        "demoReady": site.finished_demo is not None and caller.id != GUEST,
        "shown": site.shown.id if site.shown and caller.id != GUEST else None,
    }


@router.post("/check_name")
def check_name(name: Posted[str]) -> None:
    checked_reviewer(name)


@router.post("/runs")
def runs(caller: Anyone) -> list[ListedRun]:
    caller.site.queue.migrate()
    return [
        _listed(caller, job, job.status()["state"])
        for job in caller.site.queue.jobs()
        if (caller.owns(job) or caller.is_let_into(job.id)) and not job.works_on
    ]


@router.post("/status")
def status(caller: Anyone, run: Posted[str]) -> RunSummary:
    """A batch's own address leads to its project."""
    site = caller.site
    site.queue.migrate()
    job = caller.job(caller.job(run).works_on or run)
    progress, is_own = _progress(site, job), caller.owns(job)
    if progress.state != "done":
        known = dict(progress) | dict(_listed(caller, job, progress.state))
        if (job.early_path / MANIFEST).exists():
            known |= _version(site.project(job, early=True)) | {"early": True}
        return RunSummary(**known)
    # The work first, so that an answer in which it has ended also has its result.
    work = [_progress(site, each) for each in site.queue.work_on(job)] if is_own else []
    project = site.project(job)
    progress.losses = curves(project)
    progress.skipped = list(TRAINING_STAGES) if project.course.get("planned") == 0 else []
    return RunSummary(
        **dict(progress) | dict(_listed(caller, job, "done", _result(project))) | _version(project),
        newestBatch=project.target.batches[-1].name,
        account=account(project),
        trained=has_before(project),
        comparable=has_sortings(project),
        work=[each for each in work if each.state not in ("done", "removed")],
        damage=list(map(str, site.damage.get(job.run_path, ()))),
        shared=site.is_shared(job),
        link=job.request.get("share") if is_own else None,
        exports=is_own or caller.is_shown(job.id),
    )


class FirstGroup(TypedDict):
    name: str | None
    share: float
    pictures: list[str]


class FirstGroups(TypedDict):
    summary: str
    groups: list[FirstGroup]


@router.post("/first_look")
def first_look(job: OwnJob) -> FirstGroups | None:
    with suppress(FileNotFoundError):  # The run has ended since it was announced.
        return atomic.read_json(job.first_look)
    return None


@router.post("/cancel")
def cancel(caller: Anyone, job: OwnJob) -> None:
    caller.site.queue.cancel(job)


@router.post("/enough")
def enough(job: OwnJob) -> None:
    job.enough_flag.touch()


class Offer(TypedDict):
    checked: int
    seconds: dict[str, float]  # For each preset.


@router.post("/retraining_offer")
def retraining_offer(caller: Anyone, job: OwnJob) -> Offer:
    project, seconds = caller.site.project(job), {}
    source, target = len(project.source), len(project.target)
    probes = project.target.digests_of(evenly_spaced(target, 100))
    thorough = retraining_settings(project, _retraining(caller.site, "thorough"))
    for preset in ("same", "thorough"):
        config = retraining_settings(project, _retraining(caller.site, preset))
        if preset == "thorough" or config != thorough:
            seconds[preset] = seconds_for(config, source, target, probes)
    return {"checked": int(project.assignments().checked.sum()), "seconds": seconds}


@router.post("/retrain")
def retrain(
    caller: Anyone, job: OwnJob, preset: Posted[Literal["same", "thorough", "untrained"]]
) -> None:
    site, queue = caller.site, caller.site.queue
    site.project(job)
    for earlier in [other for other in queue.work_on(job) if other.kind == "training"]:
        if earlier.status()["state"] in ACTIVE:
            return
        queue.delete(earlier)
    request = {"name": job.request["name"], "reviewer": caller.reviewer}
    queue.submit(job.for_work("retrains") | request | {"config": _retraining(site, preset)}, {})


@router.post("/retry")
def retry(caller: Anyone, job: OwnJob) -> None:
    caller.site.queue.retry(job)


@router.post("/repair")
def repair(caller: Anyone, job: OwnJob) -> list[str]:
    """What was damaged, and what became of it."""
    return list(map(str, caller.site.repair(job)))


@router.post("/name_run")
def name_run(job: OwnJob, name: Posted[str]) -> None:
    if not name.strip():
        raise CdadError("Type a name for the run.")
    job.amend(name=name.strip()[:120])


@router.post("/share")
def share(caller: Anyone, job: OwnJob, wanted: Posted[bool]) -> None:
    caller.site.project(job)
    access.share(job, wanted)


@router.post("/delete")
def delete(caller: Anyone, job: OwnJob) -> None:
    if job.works_on and job.status()["state"] == "done":
        raise CdadError("That has just finished. Its batch can be removed under Project.")
    caller.site.queue.delete(job)


def settings_of(job: Job, result: _Result | None = None) -> Settings:
    """A run from elsewhere has them only in its project, which is slow to open if it is large."""
    if "settings" in job.request:
        return Settings.model_validate(job.request["settings"])
    config = job.request.get("config", {})
    return Settings.behind(config if "seed" in config else (result or _result_of(job)).config)


def _version(project: Project) -> dict[str, Any]:
    return {"version": f"{project.stamp} {project.log.last_id()}", "made": project.stamp}


def _progress(site: Site, job: Job) -> RunProgress:
    status = job.status()
    if status["state"] == "missing" and site.public:  # Its message has a path.
        status |= {"message": "This run has been moved. Its owner can open it again."}
    if job.kind == "training" and job.request["config"].get("train.steps") == 0:
        status |= {"skipped": TRAINING_STAGES}
    return RunProgress(
        **status,
        id=job.id,
        kind=job.kind,
        name=job.request["name"],
        ahead=site.queue.ahead_of(job) if status["state"] == "queued" else 0,
        stopping=job.enough_flag.exists(),
    )


def _retraining(site: Site, preset: str) -> dict[str, Any]:
    changes: dict[str, dict[str, Any]] = {
        "same": {},
        "untrained": UNTRAINED,
        "thorough": read_layer("thorough"),
    }
    return changes[preset] | site.config.of_the_machine()


def _listed(caller: Caller, job: Job, state: State, result: _Result | None = None) -> ListedRun:
    settings = []
    with suppress(CdadError, OSError):  # Opening a damaged run says what is wrong with it.
        settings = settings_of(job, result).in_words() if caller.owns(job) else []
        result = result or (_result_of(job) if state == "done" else None)
    return ListedRun(
        id=job.id,
        name=job.request["name"],
        state=state,
        created=job.request["created"],
        expires=caller.site.queue.expiry(job),
        own=caller.owns(job),
        folder=None if caller.site.public else job.request.get("folder"),
        trains=job.request.get("source", True) is not None,
        settings=settings,
        result=result and result.found,
        quality=result and result.quality,
    )


def _result(project: Project) -> _Result:
    assignments, batches = project.assignments(), len(project.target.batches)
    where = f" in {batches} batches" if batches > 1 else ""
    found = f"{images(assignments.labels)}{where}: {summary(assignments)}"
    return _Result(found, in_brief(project, assignments), project.manifest["config"])


def _result_of(job: Job) -> _Result:
    files = (job.run_path / name for name in (MANIFEST, DATABASE))
    edited = max((file.stat().st_mtime_ns for file in files if file.exists()), default=0)
    return _stored_result(job.run_path, edited)


@lru_cache(maxsize=1024)
def _stored_result(path: Path, edited: int) -> _Result:
    return _result(open_project(path))
