"""Starting with no labels, and going on with more batches."""

import zipfile

import pandas as pd
from browsing import button, choose, download, finished, link, said
from helpers import target_files, write
from looking import layout_faults, serious_for_axe
from playwright.sync_api import expect


def test_a_pile_alone_and_then_a_second_batch(server, new_page, tmp_path):
    files, later = target_files(), target_files(8, first=700)
    first = {path: data for path, data in files.items() if not path.startswith("purple/")}
    page = new_page()
    page.goto(server.url)
    choose(page, "target", write(tmp_path / "week-1", first))
    expect(page.locator("#start")).to_contain_text("without labels")
    page.get_by_label("Number of categories").fill("4")
    page.locator("#start").click()
    finished(page)
    expect(page.locator(".summary")).to_contain_text("categories found")
    page.locator(".plot .point").first.wait_for()
    page.locator(".look").first.click()
    page.locator(".grad-cam").wait_for(timeout=200_000)
    expect(page.locator(".inspector")).not_to_contain_text("labelled")
    link(page, "Teach").click()
    colour = page.locator(".subject").get_attribute("alt").split("/")[-2]
    page.keyboard.type("Fox\n")
    said(page, "to Fox")

    link(page, "Export").click()
    choose(page, "batch", write(tmp_path / "week-2", later))
    button(page, "Sort this batch").click()
    page.locator(".stages").wait_for()
    expect(page.locator("#cdad")).not_to_contain_text("Train")
    finished(page)
    link(page, "batch 2 of 2").click()
    expect(page.locator(".project h2")).to_contain_text("88 images in 2 batches")
    assert layout_faults(page, (360, 1280)) + serious_for_axe(page) == []
    table = pd.read_csv(download(page, page.locator("[data-project-format=csv]")).path())
    assert table["batch"].value_counts().to_dict() == {1: 48, 2: 40}
    foxes = table[table["category"] == "Fox"]
    assert set(foxes["batch"]) == {1, 2} and foxes["path"].str.contains(colour).all()
    purple = table["path"].str.contains("purple")
    assert set(table["category"][purple]) - set(table["category"][~purple])
    folders = download(page, page.locator("[data-project-format=folders]"))
    with zipfile.ZipFile(folders.path()) as archive:
        assert sum(name.startswith("Fox/") for name in archive.namelist()) == len(foxes)
    link(page, "Your runs").click()
    expect(page.locator(".batches .run")).to_have_count(2)
