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
    for name in ("batch", "first"):
        run, job = stored[name], stored[name].path.parent.name
        page.goto("about:blank")
        page.goto(f"{server.url}#{job if version == 1 else f'step=review&run={job}'}")
        finished(page)
        open_card(page, "lemon")
        page.locator(".look").first.click()
        expect(page.locator(".inspector img.grad-cam")).to_be_visible()
        expect(page.locator(".inpainting")).to_contain_text("dB")
        button(page, "Close").click()
        # Format 2 knew which batches belong together, and they are one project now.
        is_joined = version == 2
        is_undone = name == "batch" or not is_joined
        if is_undone:
            edit(page, "Undo", done="Undid")
        then = run.tables[is_undone].set_index("path")[["category", "origin"]]
        prefix = "next week/" * (is_joined and name == "batch")
        now = csv(page).loc[prefix + then.index, ["category", "origin"]]
        assert now.to_numpy().tolist() == then.to_numpy().tolist()
    link(page, "Project").click()
    whole = "50 images in 2 batches" if is_joined else "40 images in 1 batch"
    expect(page.locator(".project h2")).to_contain_text(whole)
    link(page, "Your runs").click()
    expect(page.locator(".run")).to_have_count(1 if is_joined else 2)
    button(page, "Change settings and run again").last.click()
    found(page, "source", "18 images in 3 classes")
    found(page, "target", "40 images")
