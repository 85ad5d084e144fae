"""One project: starting with no labels, further batches and labels, and its history."""

import time
import zipfile

import pandas as pd
from browsing import button, call, choose, csv, download, edit, finished, link, said, showing
from helpers import blob, encoded, target_files, wait_for, write, write_zip
from looking import layout_faults, serious_for_axe
from playwright.sync_api import expect
from projects import categories

import cdad
from cdad.jobs.job import Job
from cdad.jobs.queue import JobQueue
from cdad.settings import load_config

LONG = {"timeout": 400_000}


def test_a_pile_alone_and_then_a_second_batch(server, new_page, tmp_path):
    files, later = target_files(), target_files(8, first=700)
    first = {path: data for path, data in files.items() if not path.startswith("purple/")}
    copies = {"again.png": files["red/0.png"], "twice.png": later["red/0.png"]}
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
    link(page, "Sort another batch").click()
    choose(page, "batch", write(tmp_path / "more", later | copies))
    page.get_by_label("Name of the batch").fill("week-1")
    button(page, "Sort this batch").click()
    said(page, "already a batch")
    page.get_by_label("Name of the batch").fill("2024")
    button(page, "Sort this batch").click()
    page.locator(".stages").wait_for()
    expect(page.locator("#cdad")).not_to_contain_text("Train")
    finished(page)
    showing(page, "All images", tiles=42)
    expect(page.locator(".plot .point")).to_have_count(90, **LONG)
    link(page, "2 batches").click()
    expect(page.locator(".project h2")).to_contain_text("90 images in 2 batches")
    link(page, "Compare their counts").click()
    expect(page.locator(".counts .sum td")).to_have_text(["48", "40"])
    assert layout_faults(page, (360, 768, 1024, 1280)) + serious_for_axe(page) == []

    link(page, "Export").click()
    table = pd.read_csv(download(page, page.locator("[data-format=csv]")).path(), dtype=str)
    assert table["batch"].value_counts().to_dict() == {"week-1": 48, "2024": 42}
    foxes = table[(table["category"] == "Fox") & table["path"].str.contains(r"/\d+\.png")]
    assert set(foxes["batch"]) == {"week-1", "2024"} and foxes["path"].str.contains(colour).all()
    purple = table["path"].str.contains("purple")
    assert set(table["category"][purple]) - set(table["category"][~purple])
    for batch, images in (("All batches", 88), ("2024", 40)):  # As they are counted.
        page.get_by_label("Batch", exact=True).select_option(label=batch)
        folders = download(page, page.locator("[data-format=folders]"))
        with zipfile.ZipFile(folders.path()) as archive:
            assert sum(name.endswith(".png") for name in archive.namelist()) == images
    link(page, "Your runs").click()
    expect(page.locator(".run")).to_have_count(1)
    expect(page.locator(".run")).to_contain_text("90 images in 2 batches")


def test_a_cancelled_batch_is_run_again_and_then_removed(page, job, stored, server, tmp_path):
    stored.rename("red", "ruby")
    at_first = set(server.home.glob("runs/*"))
    link(page, "Project").click()
    choose(page, "batch", write_zip(tmp_path / "more.zip", target_files(2, first=700)))
    button(page, "Sort this batch").click()
    button(page, "Cancel").click()
    expect(page.locator(".train")).to_contain_text("was cancelled")
    assert len(stored.assignments()) == 60
    button(page, "Run again").click()
    expect(page.locator(".summary")).to_be_visible(**LONG)
    assert csv(page).loc["more/red/0.png", "category"] == "ruby"
    button(page, "Undo").click()
    button(page.locator("dialog"), "Cancel").click()

    link(page, "Project").click()
    edit(page, "Remove more", "Remove", done="Removed the batch more, with 10 images")
    expect(page.locator(".project h2")).to_contain_text("60 images in 1 batch")
    wait_for(lambda: set(server.home.glob("runs/*")) <= at_first)
    link(page, "History").click()
    expect(page.locator(".entry")).to_have_count(3)
    assert layout_faults(page, (360, 1280)) + serious_for_axe(page) == []


def test_a_tab_that_missed_a_removal_edits_no_other_image(page, job, stored, tmp_path):
    cdad.apply(stored, write(tmp_path / "more", target_files(2, first=700)))
    overview = call(page, "review", run=job.id, query={})["value"]["overview"]
    stored.remove_batch("pile")
    label = call(page, "inspect", run=job.id, row=0)["value"]["label"]
    keys = [batch["key"] for batch in overview["batches"]]
    reply = call(page, "confirm", run=job.id, batches=keys, images=[[0, label]])
    assert "A batch was removed" in reply["error"] and not stored.assignments()["checked"].any()


def test_labels_are_added_and_mended(page, stored, tmp_path):
    yellow = {f"{n}.png": encoded(blob("yellow", 40 + n)) for n in range(6)}
    link(page, "Project").click()
    choose(page, "labelled", write(tmp_path / "yellow", yellow))
    expect(page.locator("#zone-labelled .found")).to_have_text("6 images in 1 class")
    button(page, "Add these labels").click()
    expect(page.locator(".summary")).to_contain_text("4 known classes", **LONG)
    assert categories(stored)["yellow/0.png"] == "yellow"
    link(page, "Project").click()
    page.get_by_label("Class", exact=True).select_option(label="yellow")
    edit(page, "Relabel yellow/0.png", option="red", done="Relabelled 1 labelled image as red")
    edit(page, "Relabel yellow/1.png", "Take its label off", done="Took the label off")
    expect(page.locator(".labelled figure")).to_have_count(4)
    link(page, "Review").click()
    page.locator(".notes summary").click()
    link(page, "See the 1 doubtful label").click()
    edit(page, "Relabel as yellow", done="as yellow")
    expect(page.locator(".finding")).to_have_count(0)


def test_the_page_writes_the_csv_by_itself(page, job):
    edit(page, "Confirm page", done="Confirmed 60 images")
    wait_for(lambda: pd.read_csv(job.run_path / "assignments.csv")["checked"].all())


def test_no_batch_expires_before_its_project(run, tmp_path):
    queue = JobQueue(tmp_path / "runs", load_config({"limits.keep_hours": 1}).limits)
    first = Job.create(queue.root, {"owner": "a visitor", "name": "a"}, {"run": run.path})
    request = first.for_work("adds_to") | {"name": "b", "target": {"name": "b", "path": "b.zip"}}
    batch = Job.create(queue.root, request, {})
    batch.cancel_flag.touch()
    first.amend(created=time.time() - 7200)
    queue.tick()
    assert len(queue.jobs()) == 2
    batch.amend(created=time.time() - 3700)
    queue.tick()
    assert not queue.jobs()
