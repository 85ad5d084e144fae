"""A server that strangers share."""

import re
import shutil
import time
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import quote

import pytest
import yaml
from browsing import (
    button,
    call,
    choose,
    csv,
    download,
    edit,
    finished,
    link,
    open_card,
    serving,
    start,
)
from helpers import ROOT, target_files, write
from hosts import own_site
from playwright.sync_api import expect

from cdad import CdadError
from cdad.encode.backbones.weights import full_name
from cdad.jobs.job import Job
from cdad.jobs.queue import JobQueue
from cdad.settings import CANDIDATES, load_config
from cdad.ui.access import Caller
from cdad.ui.calls import project
from cdad.ui.calls.needs import Desk
from cdad.ui.server import is_public, server_config
from cdad.ui.site import Site
from cdad.ui.uploads import UploadBatch, Uploads


@pytest.fixture(scope="module")
def space(tmp_path_factory, tiny):
    """On ZeroGPU, with the real `spaces` package and a stand-in for the service that it calls."""
    home = tmp_path_factory.mktemp("space")
    with own_site() as (port, asked):
        zero = {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{port}"}
        zero |= {"SPACE_ID": "someone/cdad", "ZEROGPU_OFFLOAD_DIR": str(home / "tensors")}
        with serving(home, tiny | {"device": "auto"}, **zero) as server:
            server.reported = asked
            yield server


def visit(space, new_page):
    page = new_page()
    page.goto(space.url)
    finished(page)
    return page, call(page, "runs")["value"][0]["id"]


def test_on_zero_gpu_the_demo_is_trained_and_explained(space, new_page):
    assert "/startup-report" in space.reported
    page, run = visit(space, new_page)
    assert call(page, "status", run=run)["value"]["losses"]
    assert call(page, "inpaint", run=run, row=0)["value"]["fills"]
    assert call(page, "heat", run=run, row=0)["value"]
    assert call(page, "retraining_offer", run=run)["value"]["seconds"]


def test_each_visitor_has_a_finished_demo_that_no_other_can_reach(space, new_page):
    (first, run), (second, other_run) = visit(space, new_page), visit(space, new_page)
    expect(first.locator(".head")).to_contain_text("kept until")
    open_card(first, "fist")
    edit(first, "Rename", "Rename", text="mine", done="Renamed")
    assert "mine" not in str(call(second, "review", run=other_run, query={})["value"])
    assert [listed["id"] for listed in call(second, "runs")["value"]] == [other_run]
    for name in ("status", "review", "inputs_of", "cancel", "retry", "delete", "refit"):
        assert "no such run" in call(second, name, run=run)["error"]
    assert "no such run" in call(second, "download", run=run, format="csv")["error"]
    assert "no such run" in call(second, "review", run=f"{other_run}/../{run}")["error"]

    urls = [download(first, button(first, "Download CSV")).url for _ in range(2)]
    assert urls[0] != urls[1]
    stored = quote(f"/../../../runs/{run}/run/assignments.csv", safe="")
    assert second.request.get(urls[0].rsplit("/", 1)[0] + stored).status == 404


def test_a_space_has_no_owner_whose_token_its_log_could_show(space):
    assert "token" not in (space.home / "printed.txt").read_text()
    assert not (space.home / "owner-key").exists()


@pytest.mark.parametrize("way", ["stays", "reloads", "plain address", "list of runs"])
def test_a_visitor_who_comes_back_after_a_restart_gets_their_demo(space, new_page, way):
    page, run = visit(space, new_page)
    address = {"reloads": page.url, "list of runs": f"{space.url}#step=runs"}.get(way, space.url)
    if way != "stays":
        page.goto("about:blank")
    shutil.rmtree(space.home / "runs" / run)  # All that a restart does to a visitor.
    if way != "stays":
        page.goto(address)
    if way == "list of runs":
        link(page.locator(".run"), "Open").click()
    else:
        expect(page.locator(".message")).to_contain_text("This is a finished demo")
        expect(page).not_to_have_url(re.compile(run))
    finished(page)
    (demo,) = call(page, "runs")["value"]
    page.goto(space.url)
    expect(page).to_have_url(re.compile(demo["id"]))


def test_server_paths_and_other_backbones_are_off(space, new_page, source):
    page, _ = visit(space, new_page)
    link(page, "Add images").click()
    expect(page.locator(".zone")).to_have_count(2)
    assert page.locator(".path, #setting-extra, #other-backbone").count() == 0
    places = [{"name": "a", "path": str(source)}]
    assert "cannot be used here" in call(page, "preview", side="source", places=places)["error"]
    for settings in ({"backbone": str(source)}, {"extra": "limits.files=9999999"}):
        refusal = call(page, "start", source=places, target=places, settings=settings)
        assert "Only the listed" in refusal["error"]


def test_five_visitors_at_once_each_get_their_own_csv(space, new_page, source, tmp_path):
    pages, piles = [], []
    for number in range(5):
        piles.append({f"v{number}/{path}": data for path, data in target_files(8 + number).items()})
        pages.append(page := visit(space, new_page)[0])
        link(page, "Add images").click()
        choose(page, "source", source)
        choose(page, "target", write(tmp_path / str(number), piles[-1]))
    for page in pages:
        start(page)
    expect(pages[-1].locator(".train")).to_contain_text("ahead of yours")
    for page in pages:
        link(page, "Your runs").click()  # Five polling pages would slow the worker on two cores.
    for page, pile in zip(pages, piles, strict=True):
        link(page.locator(".run").first, "Open").click()
        finished(page)
        table = csv(page)
        assert table.index.tolist() == sorted(pile)
        assert set(table.filter(like="/red/", axis=0)["category"]) == {"red"}
        page.close()


def test_a_password_and_a_lost_sign_in(new_page, run, source, tiny, tmp_path):
    page = new_page()

    def sign_in(password="sésame"):
        expect(page.get_by_label("Password")).to_be_focused()
        page.keyboard.type(f"{password}\n")

    with serving(tmp_path, tiny, run=[run.path], CDAD_PASSWORD="sésame") as server:
        page.goto(server.url)
        sign_in("wrong")
        expect(page.locator(".entrance .error")).to_have_text("That is not the password.")
        assert "signed out" in call(page, "runs")["error"]
        sign_in()
        expect(page.get_by_label("Your name")).to_be_focused()
        page.keyboard.type("Ana\n")
        open_card(page, "new-1")
        shown = call(page, "hello")["value"]["shown"]
        assert "Only the owner" in call(page, "delete", run=shown)["error"]

        page.evaluate("localStorage['cdad-key'] = 'of an older password'")
        page.locator(".pick").first.click()
        edit(page, "Set aside", done="not saved, because you have been signed out")
        link(page, "Add images").click()
        choose(page, "source", source)
        expect(page.locator("#zone-source .error")).to_contain_text("Sign in")
        page.go_back()
        button(page, "Sign in").click()
        sign_in()
        expect(page.locator(".gallery h2")).to_have_text("new-1")
        edit(page, "Rename", "Rename", text="fox", done="Renamed")
    assert "fox" in set(run.assignments()["category"])


def test_any_other_address_is_public_and_has_lower_limits():
    assert [is_public(host) for host in ("127.0.0.1", "localhost", "::1")] == [False] * 3
    assert [is_public(host) for host in ("0.0.0.0", "::", "my-server")] == [True] * 3
    assert server_config("default", {}, public=True).limits.files < load_config().limits.files


def test_the_queue_is_bounded_and_visitors_runs_expire(tmp_path, monkeypatch):
    limits = load_config(
        {"limits": {"queued_jobs": 3, "jobs_per_visitor": 2, "keep_hours": 1}}
    ).limits
    queue = JobQueue(tmp_path, limits)
    jobs = [queue.submit({"owner": "a", "name": name}, {}) for name in "12"]
    assert queue.submit({"owner": "a", "name": "1"}, {}).id == jobs[0].id
    with pytest.raises(CdadError, match="as many runs"):
        queue.submit({"owner": "a", "name": "3"}, {})
    jobs.append(queue.submit({"owner": "local"}, {}))
    with pytest.raises(CdadError, match="queue is full"):
        queue.submit({"owner": "b"}, {})
    assert [queue.ahead_of(job) for job in jobs] == [0, 1, 2]
    queue.cancel(jobs[2])
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    queue.tick()
    assert [job.path.exists() for job in jobs] == [False, False, True]


def test_an_expired_run_takes_its_uploads_and_downloads_along(home, run, tmp_path, monkeypatch):
    site = Site(load_config({"limits": {"keep_hours": 1}}), True, tmp_path / "web")
    blob = write(tmp_path / "web", {"1/a.part": b"abc"}) / "1" / "a.part"
    token = site.uploads.receive(
        "a", "x", [UploadBatch(upload=str(blob), files=[("x.png", 3)])], False
    )
    request = {"owner": "a", "name": "x", "target": {"name": "x", "path": "target/images.zip"}}
    kept = {"run": run.path, "target/images.zip": site.uploads.find("a", token)}
    job = Job.create(site.queue.root, request, kept)
    assert Path(project.download(Desk(Caller("a", site), job), "csv")["path"]).is_relative_to(home)
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    site.queue.tick()
    assert not [file for root in (home, tmp_path / "web") for file in root.rglob("*.*")]


def test_an_upload_can_name_only_what_was_uploaded(tmp_path):
    write(tmp_path, {"private/key.part": b"abc", "web/1/a.part": b"abc"})
    uploads = Uploads(tmp_path / "kept", tmp_path / "web", load_config().limits)
    for path in ("private/key.part", "web/1/../../private/key.part"):
        with pytest.raises(CdadError, match="did not arrive"):
            uploads.receive(
                "a", "x", [UploadBatch(upload=str(tmp_path / path), files=[("x", 3)])], False
            )
    batch = UploadBatch(upload=str(tmp_path / "web/1/a.part"), files=[("../../../escape.png", 3)])
    token = uploads.receive("a", "x", [batch], False)
    assert {file.name for file in tmp_path.rglob("*.*")} == {"key.part", "images.zip"}
    assert uploads.find("a", token) and not uploads.find("b", token)


def test_an_upload_that_a_scanner_holds_for_a_moment_is_waited_for(tmp_path, monkeypatch):
    moves = iter([Mock(side_effect=PermissionError), shutil.move])
    monkeypatch.setattr(shutil, "move", lambda *paths: next(moves)(*paths))
    write(tmp_path, {"web/1/a.part": b"abc"})
    uploads = Uploads(tmp_path / "kept", tmp_path / "web", load_config().limits)
    batch = UploadBatch(upload=str(tmp_path / "web/1/a.part"), files=[("x.zip", 3)])
    assert uploads.find("a", uploads.receive("a", "x.zip", [batch], True)).read_bytes() == b"abc"


def test_the_front_matter_fits_the_project():
    from packaging.requirements import Requirement

    front = yaml.safe_load((ROOT / "README.md").read_text(encoding="utf-8").split("---")[1])
    needs = {r.name: r for r in map(Requirement, (ROOT / "requirements.txt").read_text().split())}
    assert front["sdk_version"] in needs["gradio"].specifier
    assert (ROOT / front["app_file"]).is_file()
    preloaded = [line.split()[0] for line in front["preload_from_hub"]]
    assert preloaded == [full_name(name) for name in CANDIDATES]
