"""A project is known by its identity and a reviewer by their key, not by a path or a typed name."""

import errno
import json
import os
import secrets
import shutil
import zipfile
from unittest.mock import Mock

import pytest
from browsing import button, card
from helpers import target_files, write
from playwright.sync_api import expect
from projects import opened
from starlette.routing import Mount, Router
from starlette.testclient import TestClient
from stored_runs import FORMATS, unpack

import cdad
from cdad.encode import cache
from cdad.jobs.job import Job
from cdad.jobs.worker import main as work
from cdad.project.opening import open_project
from cdad.settings import load_config
from cdad.ui.access import Access
from cdad.ui.calls.app import app
from cdad.ui.gate import Gate
from cdad.ui.site import Site


class Server:
    """The page's calls and its queue, without a socket or a worker process."""

    def __init__(self, home, config):
        self.site = Site(config, False, home / "web")
        self.access = Access(self.site, config, home / "owner-key", "")
        self.owner = {"x-cdad-key": (home / "owner-key").read_text(), "x-cdad-reviewer": "Ada"}
        self.client = TestClient(
            Gate(Router([Mount("/cdad-api", app)]), self.access, any_name=True)
        )

    def ask(self, headers, name, /, **arguments):
        reply = self.client.post(f"/cdad-api/{name}", json=arguments, headers=headers)
        return {"value": reply.json()} if reply.is_success else reply.json()

    def call(self, name, /, **arguments):
        answer = self.ask(self.owner, name, **arguments)
        assert "value" in answer, answer
        return answer["value"]

    def guest(self, run):
        self.call("share", run=run, wanted=True)
        link = self.call("status", run=run)["link"]
        browser = {"x-cdad-visitor": secrets.token_hex(16), "x-cdad-reviewer": "Ada"}
        return browser | {"x-cdad-links": f"{run}:{link}"}

    def upload(self, files):
        folder = write(self.site.uploads.incoming / "a", {"a.part": b"".join(files.values())})
        sizes = [[name, len(data)] for name, data in files.items()]
        batches = [{"upload": str(folder / "a.part"), "files": sizes}]
        token = self.call("upload", name="week", batches=batches, zipped=False)
        return [{"name": "week", "upload": token}]

    def start_batch(self, run, first=700):
        places = self.upload(target_files(1, first))
        self.call("start_batch", run=run, side="target", places=places, name="", discover=False)
        return self.site.queue.jobs()[0]

    def finish(self, job):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(cache.LEDGER, str(job.ledger))
            work(job)
        self.site.queue.tick()

    def exported(self, run, **how):
        taken = zipfile.ZipFile(self.call("download", run=run, format="folders", **how)["path"])
        return sum(name.endswith(".png") for name in taken.namelist())


@pytest.fixture
def local(home, tiny):
    return Server(home, load_config(tiny))


@pytest.fixture
def other(finished, tmp_path):
    return cdad.apply(
        finished, write(tmp_path / "other", target_files(1, 900)), tmp_path / "o"
    ).path


def test_polling_does_not_open_a_project_again(local, run, monkeypatch):
    entry, opening = local.site.adopt(run.path).id, Mock(wraps=open_project)
    for module in ("cdad.ui.site", "cdad.ui.calls.runs"):
        monkeypatch.setattr(f"{module}.open_project", opening)
    for name, arguments in (("status", {"run": entry}), ("runs", {})):
        opening.reset_mock()
        answers = [local.call(name, **arguments) for _ in range(3)]
        assert opening.call_count == 1
    assert answers[-1][0]["settings"]


def test_a_moved_project_takes_its_link_and_uploads_and_leaves_neither_to_another(
    local, run, other, tmp_path, home
):
    entry = local.site.adopt(run.path).id
    local.finish(local.start_batch(entry))
    guest, waiting = local.guest(entry), local.start_batch(entry, 800)
    moved = run.path.rename(tmp_path / "moved")
    other.rename(run.path)
    local.finish(waiting)
    status = local.ask(guest, "status", run=entry)["value"]
    assert status["state"] == "missing" and str(tmp_path) not in json.dumps(status)
    assert "no longer" in local.ask(guest, "confirm", run=entry, images=[[0, 0]])["error"]
    assert local.site.adopt(run.path).id != entry
    assert len(run.assignments()) == 5 and run.history().empty

    assert local.site.adopt(moved).id == entry
    assert "65 images" in local.ask(guest, "status", run=entry)["value"]["result"]
    local.call("retry", run=waiting.id)
    local.finish(Job(waiting.path))
    copy = shutil.copytree(moved, tmp_path / "copy of it")
    assert local.site.adopt(copy).id != entry
    for gone in (home / "runs", home / "uploads", moved):
        shutil.rmtree(gone)
    assert len(list(cdad.Run.open(copy).export(tmp_path / "out", "folders").glob("*/*"))) == 70


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_stored_link_and_upload_stay_with_their_own_project(
    is_swapped, local, home, tiny, other, tmp_path
):
    stored = unpack(3, home, tiny["backbone"])["batch"]
    guest = {"x-cdad-links": f"{stored.job}:{stored.link}"}
    if is_swapped:
        stored.path.rename(tmp_path / "moved")
        other.rename(stored.path)
    local.site.queue.tick()
    assert (local.access.caller(guest) is None) == is_swapped
    assert len(list(home.glob("runs/*/target/0/*.zip"))) == 2 + is_swapped
    if not is_swapped:
        assert local.exported(stored.job) == 20


def test_a_guest_who_types_anothers_name_cannot_undo_their_work(local, run):
    entry = local.site.adopt(run.path).id
    local.finish(local.start_batch(entry))
    guest, namesake = local.guest(entry), local.guest(entry)

    def undo(who):
        return local.ask(who, "undo", run=entry, seen=local.call("status", run=entry)["version"])

    assert "nothing to undo" in undo(guest)["error"]
    label = int(opened(run).assignments().labels[0])
    assert "value" in local.ask(guest, "confirm", run=entry, images=[[0, label]])
    assert "nothing to undo" in undo(namesake)["error"]
    assert "Undid: Confirmed" in undo(guest)["value"]["action"]
    assert "Undid: Added the batch" in undo(local.owner)["value"]["action"]


def test_every_call_about_a_run_is_refused_to_someone_with_a_link_to_another(local, run, other):
    guest, hidden = local.guest(local.site.adopt(other).id), local.site.adopt(run.path).id
    bodies = app.openapi()["components"]["schemas"]
    asked = 0
    for path, route in app.openapi()["paths"].items():
        if "run" in bodies.get(f"Body_{route['post']['operationId']}", {}).get("required", ()):
            said = local.ask(guest, path[1:], run=hidden)["error"]
            assert "no such run" in said or "review it, and no more" in said, path
            asked += 1
    assert asked > 50


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("call", b"{}"),
        ("check_name", b"{"),
        ("check_name", b"[]"),
        ("check_name", b'{"name": 3}'),
        ("check_name", b'{"name": "\xff"}'),
        ("check_name", rb'{"name": "\ud800"}'),
    ],
)
def test_a_call_that_is_not_understood_asks_for_a_reload(local, name, body):
    headers = local.owner | {"content-type": "application/json"}
    reply = local.client.post(f"/cdad-api/{name}", content=body, headers=headers)
    assert reply.status_code == 400 and "Reload it" in reply.json()["error"]


def test_a_fault_on_the_server_is_logged_and_a_full_disk_is_named(local, monkeypatch, caplog):
    def failing_with(error):
        monkeypatch.setattr(local.site.queue, "migrate", Mock(side_effect=error))
        return local.ask(local.owner, "runs")["error"]

    assert "disk is full" in failing_with(OSError(errno.ENOSPC, "No space"))
    assert "private" not in failing_with(KeyError("private")) and "private" in caplog.text


def test_a_deleted_run_takes_the_tokens_that_no_other_run_needs(local, home):
    def start(*files):
        places = local.upload(
            {f"{n}/{k}": v for n, each in enumerate(files) for k, v in each.items()}
        )
        job = local.site.queue.get(
            None, local.call("start", source=None, target=places, settings={})
        )
        local.finish(job)
        return job

    shared = target_files(1, 700)
    first, second = start(shared, target_files(1, 800)), start(shared)
    assert len(list(home.rglob("*.npz"))) == 10 + 2  # With the two models'.
    local.call("delete", run=first.id)
    assert len(list(home.glob("cache/tokens/*/*"))) == 5
    stopped = start(target_files(1, 900))
    shutil.rmtree(stopped.run_path)  # As if it had been cancelled near its end.
    for job in (second, stopped):
        local.call("delete", run=job.id)
    assert not list(home.glob("cache/tokens/*/*"))


@pytest.mark.parametrize("version", FORMATS)
def test_deleting_a_run_leaves_the_owners_own_files_and_nothing_else(version, local, home, tiny):
    stored = unpack(version, home, tiny["backbone"])["first"]
    write(stored.path, {"models/best.onnx": b"mine"})
    for job in local.site.queue.jobs():
        local.site.queue.delete(job)
    assert [file.name for file in home.glob("runs/**/*") if file.is_file()] == ["best.onnx"]


def test_the_server_expires_only_the_folders_that_it_made(local, home):
    mine = write(home, {"downloads/papers/2020/a.pdf": b"", "uploads/photos/2020/a.jpg": b""})
    own = write(home / "downloads" / ("a" * 32) / ("b" * 32), {"a.csv": b""})
    for path in home.rglob("*"):
        os.utime(path, (0, 0))
    local.site.expire()
    assert len(list(mine.glob("*/*/2020/a.*"))) == 2 and not own.exists()


def test_a_cancelled_batch_gives_way_to_the_next(local, run):
    entry = local.site.adopt(run.path).id
    local.call("cancel", run=local.start_batch(entry).id)
    later = local.start_batch(entry, 800)
    assert [work["id"] for work in local.call("status", run=entry)["work"]] == [later.id]


def test_look_there_keeps_both_places_and_names_the_batch(local, run, tmp_path):
    week = write(tmp_path / "week", target_files(2, 700))
    entry = local.site.adopt(cdad.apply(run, week).path).id
    for number, colour in enumerate(("red", "blue")):
        (place := tmp_path / f"place {number}").mkdir()
        (week / colour).rename(place / colour)
        refusal = local.ask(local.owner, "download", run=entry, format="folders")
        assert "2 original images of the batch week are missing" in refusal["error"]
        assert local.exported(entry, images=str(place)) == local.exported(entry) == 70


def test_the_page_says_what_is_damaged_and_what_was_restored(page, stored):
    stored.rename("new-1", "fox")
    notice, database = page.locator(".damage"), stored.path / "project.sqlite"
    expect(card(page, "fox")).to_be_visible()
    database.write_bytes(database.read_bytes()[:9000])
    expect(page.locator(".stage")).to_contain_text("project.sqlite is missing or damaged")
    next(stored.path.glob("models/*/model.safetensors")).write_bytes(b"")
    button(notice, "Repair").click()
    expect(page.locator("dialog")).to_contain_text("whose last change is “Renamed new-1 to fox”")
    button(page.locator("dialog"), "Close").click()
    expect(card(page, "fox")).to_be_visible()
    expect(notice).to_contain_text("model.safetensors is missing or damaged")
