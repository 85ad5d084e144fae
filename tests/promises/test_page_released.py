"""The runs that a release's page stored, and their bookmarks, open whole in this one."""

import pytest
from browsing import button, csv, edit, finished, link, open_card
from playwright.sync_api import expect
from stored_runs import FORMATS, unpack
from zones import found


@pytest.mark.parametrize("version", FORMATS)
def test_the_pages_stored_runs_open_whole(version, server, new_page, tiny):
    stored = unpack(version, server.home, tiny["backbone"])
    page = new_page()
    for run in (stored["batch"], stored["first"]):
        job = run.path.parent.name
        page.goto("about:blank")
        page.goto(f"{server.url}#{job if version == 1 else f'step=review&run={job}'}")
        finished(page)
        open_card(page, "lemon")
        page.locator(".look").first.click()
        expect(page.locator(".inspector img.grad-cam")).to_be_visible()
        expect(page.locator(".inpainting")).to_contain_text("dB")
        button(page, "Close").click()
        edit(page, "Undo", done="Undid")
        then = run.tables[1].set_index("path")
        assert csv(page)[["category", "origin"]].equals(then[["category", "origin"]])
    if version > 1:
        link(page, "Export").click()
        expect(page.locator(".project h2")).to_contain_text("50 images in 2 batches")
    link(page, "Your runs").click()
    expect(page.locator(".run")).to_have_count(2)
    button(page, "Change settings and run again").click()
    found(page, "source", "18 images in 3 classes")
    found(page, "target", "40 images")
