"""The runs that a release's page stored, and their bookmarks, open whole in this one."""

import zipfile

import pandas as pd
import pytest
from browsing import button, call, csv, edit, finished, link, open_card
from playwright.sync_api import expect
from stored_runs import FORMATS, unpack
from zones import found


@pytest.mark.parametrize("version", [1, 2])
def test_the_pages_stored_runs_open_whole(version, server, new_page, tiny):
    stored = unpack(version, server.home, tiny["backbone"])
    page = new_page()
    for name in ("batch", "first"):
        run, job = stored[name], stored[name].job
        page.goto("about:blank")
        page.goto(f"{server.url}#{job if version == 1 else f'step=review&run={job}'}")
        finished(page)
        open_card(page, "lemon")
        page.locator(".look").first.click()
        expect(page.locator(".inspector img.grad-cam")).to_be_visible()
        expect(page.locator(".inpainting .fill")).to_have_count(3)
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


@pytest.mark.parametrize("version", FORMATS[2:])
def test_the_pages_stored_projects_keep_their_links_and_uploads(version, server, new_page, tiny):
    owner = new_page()
    for run in unpack(version, server.home, tiny["backbone"]).values():
        guest = new_page(stranger=True)
        guest.goto(f"{server.url}#run={run.job}&share={run.link}")
        guest.get_by_label("Your name").fill("Ada")
        guest.keyboard.press("Enter")
        finished(guest)
        open_card(guest, "lemon")
        owner.goto(f"{server.url}#step=runs")
        table = pd.read_csv(call(owner, "download", run=run.job, format="csv")["value"]["path"])
        assert table["category"].tolist() == run.tables[0]["category"].tolist()
        taken = call(owner, "download", run=run.job, format="folders")["value"]["path"]
        copies = [name for name in zipfile.ZipFile(taken).namelist() if name.endswith(".png")]
        assert len(copies) == (table["flag"] != "set-aside").sum()
    expect(owner.locator(".run")).to_have_count(2)
