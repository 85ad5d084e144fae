"""Every step at every width, and for any hands."""

import time

from browsing import button, choose, doubt_all, link, open_card, showing
from looking import layout_faults, serious_for_axe
from playwright.sync_api import expect

import cdad
from cdad.jobs.job import Job

LONG_NAME = "Arla-Ecological-Sour-Cream_with_a_name_that_goes_on_and_on_without_a_space"


def check(page):
    assert layout_faults(page) + serious_for_axe(page) == []


def test_review_with_everything_open(page, job):
    stored = cdad.Run.open(job.run_path)
    stored.rename("new-1", LONG_NAME)
    stored.set_aside(["red/0.png"])
    open_card(page, LONG_NAME)
    page.locator(".pick").first.click()
    page.locator(".look").nth(1).click()
    page.locator(".grad-cam").wait_for(timeout=200_000)
    page.locator(".plot .point").first.wait_for()
    check(page)
    for opener in ("Move to…", "Rename", "Keys"):
        button(page.locator(".selection, .gallery, .head"), opener).click()
        check(page)
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_have_count(0)

    page.set_viewport_size({"width": 360, "height": 640})
    doubt_all(stored)
    link(page, "Needs review").click()
    showing(page, "Needs review", 59)
    button(page, "Categories").click()
    check(page)


def test_the_other_steps(page, server, job, source, target):
    job.amend(name=LONG_NAME)
    link(page, "Export").click()
    page.locator(".confusion").wait_for()
    check(page)

    link(page, "Try an image").click()
    page.locator("input[accept]").set_input_files(source / "red/0.png")
    page.locator(".tried").wait_for(timeout=200_000)
    check(page)

    link(page, "Add images").click()
    choose(page, "source", source)
    choose(page, "target", target)
    page.get_by_text("More settings").click()
    page.get_by_label("Seed").fill("none")
    expect(page.locator(".found, .bad")).to_have_count(3)
    check(page)

    training = Job.create(server.home / "elsewhere", {"owner": "local", "name": LONG_NAME}, {})
    losses = {name: [(1, 2.0), (2, 1.5)] for name in ("alignment", "contrast", "inpainting")}
    progress = {"stage": "train", "done": 2, "total": 9, "seconds": 5, "seconds_left": 20}
    training.set_status(state="running", losses=losses, queued=time.time(), **progress)
    with training.lock():  # In place of a worker.
        training.path.rename(server.home / "runs" / training.id)
        link(page, "Your runs").click()
        expect(page.locator(".run")).to_have_count(2)
        check(page)
        link(page.locator(".run").first, "Open").click()
        expect(page.locator(".curve")).to_have_count(3)
        check(page)
