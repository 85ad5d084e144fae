"""A project that is shared by a link, and the people who review it."""

import httpx
import pytest
from browsing import OWNERS_KEY, button, call, edit, finished, link, open_card, said, showing
from looking import layout_faults, serious_for_axe
from playwright.sync_api import expect
from projects import categories

from cdad.jobs.job import Job
from cdad.ui.calls import adding


def give_name(page, name):
    page.get_by_label("Your name").fill(name)
    button(page, "Go on").click()


@pytest.fixture
def guest(page, new_page):
    """On a private server, in a browser that has nothing but the link."""
    link(page, "Project").click()
    button(page, "Make a link").click()
    give_name(page, "lab-1")
    other = new_page(stranger=True)
    other.goto(page.get_by_label("The link").input_value())
    give_name(other, "läb <2>")
    finished(other)
    link(page, "Review").click()
    finished(page)
    return other


def move(page, category, path, to):
    open_card(page, category)
    page.locator(f".tile[title='{path}'] .pick").click()
    edit(page, "Move to…", option=to, done=f"Moved 1 image to {to}")


def test_each_undoes_their_own_and_a_disagreement_is_decided(page, guest, stored):
    assert "share=" not in guest.url
    move(page, "red", "red/0.png", "blue")
    move(guest, "green", "green/0.png", "red")
    edit(page, "Undo", done="Undid: Moved 1 image to blue")
    assert categories(stored)[["red/0.png", "green/0.png"]].tolist() == ["red", "red"]
    move(page, "red", "green/0.png", "blue")
    edit(guest, "Undo", done="lab-1 has built on it")

    link(guest, "To decide 1").click()
    showing(guest, "To decide", tiles=1)
    expect(button(guest, "blue, said by lab-1")).to_be_visible()
    assert layout_faults(guest, (360, 1280)) + serious_for_axe(guest) == []
    edit(guest, "red, said by you", done="Moved 1 image to red")
    showing(guest, "To decide", tiles=0)
    row = stored.assignments().set_index("path").loc["green/0.png"]
    assert row[["category", "flag", "checked_by"]].tolist() == ["red", "", "läb <2>"]
    link(page, "History").click()
    expect(page.locator(".entry strong")).to_have_text(
        ["läb <2>", "lab-1", "lab-1", "läb <2>", "lab-1"]
    )
    expect(page.locator(".entry s")).to_have_text("Moved 1 image to blue")


def test_two_in_teach_get_different_questions_that_stay(page, guest):
    shown = []
    for person in (page, guest):
        link(person, "Teach").click()
        shown.append(person.locator(".subject").get_attribute("alt"))
    assert shown[0].split("/")[0] != shown[1].split("/")[0]
    page.keyboard.type("Fox\n")
    said(page, "to Fox")
    expect(guest.locator(".teach")).not_to_contain_text("0 of 60 images checked")
    assert guest.locator(".subject").get_attribute("alt") == shown[1]
    guest.keyboard.type("Owl\n")
    said(guest, "to Owl")


def test_the_link_lets_in_to_review_and_nothing_else(page, guest, job, server, run):
    other = Job.create(server.home / "runs", {"owner": "local", "name": "Other"}, {"run": run.path})
    assert [listed["id"] for listed in call(guest, "runs")["value"]] == [job.id]
    assert "no such run" in call(guest, "review", run=other.id, query={})["error"]
    status = call(guest, "status", run=job.id)["value"]
    assert status["link"] is None and str(server.home) not in str(status)
    for name in (route.path[1:] for route in adding.router.routes):
        assert "review it, and no more" in call(guest, name, run=job.id)["error"]
    owners = {name: {} for name in ("delete", "cancel", "retry", "enough", "retraining_offer")}
    owners |= {name: {} for name in ("score", "download", "first_look", "repair", "add_metadata")}
    owners |= {
        "share": {"wanted": False},
        "name_run": {"name": "mine"},
        "remove_batch": {"name": "pile"},
        "retrain": {"preset": "same"},
        "relabel": {"row": 0, "path": "", "to": None},
    }
    for name, arguments in owners.items():
        assert "Only the owner" in call(guest, name, run=job.id, **arguments)["error"]
    expect(button(guest, "Download CSV")).to_have_count(0)

    secret = Job(job.path).request["share"]
    for headers, status in (
        ({"X-Cdad-Links": f"{job.id}:{secret}"}, 403),
        ({"X-Cdad-Links": f"{other.id}:{secret}"}, 401),
        ({"X-Cdad-Links": f"{other.id}:None"}, 401),
        ({"X-Cdad-Key": OWNERS_KEY}, 200),
    ):
        files = {"files": ("a.part", b"abc")}
        sent = httpx.post(f"{server.url}gradio_api/upload", files=files, headers=headers)
        assert sent.status_code == status
    guest.evaluate("localStorage.removeItem('cdad-reviewer')")
    assert "your name" in call(guest, "confirm", run=job.id, images=[])["error"]

    link(page, "Project").click()
    button(page, "Revoke").click()
    button(page.locator("dialog"), "Revoke").click()
    button(page, "Make a link").click()
    expect(page.get_by_label("The link")).to_be_visible()
    guest.reload()
    expect(guest.locator(".entrance")).to_contain_text("link to this project no longer works")
