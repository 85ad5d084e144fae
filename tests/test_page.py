"""The page in Chromium, on a local server."""

import re
import zipfile

import pandas as pd
import pytest
from browsing import button, call, choose, csv, download, drop, finished, serving, start
from helpers import target_files, write, write_zip
from playwright.sync_api import expect

from cdad.jobs.job import Job

MARKUP = '<img src=x onerror="throw 1"><a href="x">b</a>'


@pytest.fixture(scope="module")
def server(tmp_path_factory, tiny):
    home = tmp_path_factory.mktemp("server")
    with serving(home, tiny) as server:
        server.home = home
        yield server


@pytest.fixture
def job(server, run):
    return Job.create(
        server.home / "runs", {"owner": "local", "name": "Colours"}, {"run": run.path}
    )


@pytest.fixture
def page(server, job, new_page):
    page = new_page()
    page.goto(f"{server.url}#{job.id}")
    finished(page)
    return page


def card(page, name):
    return page.locator(".card").filter(has=page.get_by_title(name, exact=True))


def open_card(page, name):
    card(page, name).locator("strong").click()
    expect(page.locator(".gallery h3")).to_have_text(name)


def edit(page, opener, confirm=None, text=None, option=None, *, done):
    button(page, opener).click()
    if text:
        page.locator("dialog input").fill(text)
    if option:
        page.locator("dialog select").select_option(option)
    if confirm:
        button(page.locator("dialog"), confirm).click()
    expect(page.locator(".toast")).to_contain_text(done)


def places_on_map(page, label):
    page.locator(".plot .point").first.wait_for()
    return page.evaluate(
        """(label) => [...document.querySelectorAll(".plot .trace")]
            .filter(({ __data__: [{ trace: { meta } }] }) =>
                meta.side == "target" && meta.label == label)
            .flatMap((trace) => [...trace.querySelectorAll(".point")])
            .map((point) => point.getBoundingClientRect()).map(({ x, y }) => [x + 4, y + 4])""",
        label,
    )


def test_from_two_folders_to_the_csv(server, new_page, source, tmp_path):
    page, requests = new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(server.url)
    choose(page, "source", write(tmp_path / "one", {"dog/a.png": b"x"}))
    expect(page.locator("#zone-source .error")).to_contain_text("only one class")
    choose(page, "source", source)
    drop(page, "target", write(tmp_path / "pile", target_files() | {"broken.png": b"oops"}))
    expect(page.locator("#zone-source")).to_contain_text("24 images in 3 classes")
    expect(page.locator("#zone-source img")).to_have_count(12)
    expect(page.locator("#cdad-start")).to_have_attribute("data-estimate", re.compile("about"))
    page.get_by_text("More settings").click()
    page.get_by_label("Other settings").fill("train.steps=150")
    start(page)
    page.reload()
    page.locator(".curve").first.wait_for()
    finished(page)

    expect(page.locator(".summary")).to_have_text("3 known classes found, 2 new")
    expect(page.locator("details.notice")).to_contain_text("broken.png")
    expect(page.locator(".plot .annotation")).to_have_count(5)
    open_card(page, "red")
    expect(page.locator(".tile")).to_have_count(12)
    page.locator(".look").first.click()
    expect(page.locator(".inspector img.grad-cam")).to_be_visible()
    expect(page.locator(".inpainting img")).to_have_count(5)
    assert page.locator(".inpainting").inner_text().count("dB") == 3
    button(page, "Close").click()
    table = csv(page)
    assert table.index.tolist() == sorted(target_files())
    assert set(table.filter(like="green", axis=0)["category"]) == {"green"}
    assert all(url.startswith((server.url, "data:", "blob:")) for url in requests)


def test_every_edit_reaches_the_csv(page):
    xs, ys = zip(*places_on_map(page, 2), strict=True)
    left, right, top, bottom = min(xs) - 6, max(xs) + 6, min(ys) - 6, max(ys) + 6
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in ((right, top), (right, bottom), (left, bottom), (left, top)):
        page.mouse.move(*corner, steps=4)
    page.mouse.up()
    expect(page.locator(".gallery h3")).to_have_text("Lassoed on the map")
    expect(page.locator(".tile")).to_have_count(12)
    tiles = page.locator(".tile")
    chosen = [tiles.nth(n).get_attribute("title") for n in range(4)]
    assert all(path.startswith("red/") for path in chosen)
    tiles.nth(0).click()
    tiles.nth(2).click(modifiers=["Shift"])
    edit(page, "Move to…", "Move", option="blue", done="Moved 3 images to blue")
    page.locator(f'.tile[title="{chosen[3]}"]').click()
    edit(page, "Set aside", done="Set 1 image aside")

    open_card(page, "new-1")
    edit(page, "Rename", "Rename", text=MARKUP, done="Renamed")
    open_card(page, "new-2")
    edit(page, "Merge", "Merge", option="green", done="Merged new-2 into green")
    open_card(page, "blue")
    edit(page, "Split", "Split", done="Split blue into 2")
    assert csv(page).loc[chosen[:3], "category"].tolist() == ["new-1"] * 3
    edit(page, "Undo", done="Undid: Split")
    page.reload()
    finished(page)

    table = csv(page)
    assert table["category"].value_counts().to_dict() == {
        "green": 24,
        "blue": 15,
        MARKUP: 12,
        "red": 8,
        "set-aside": 1,
    }
    assert (table["origin"] == "user").sum() == 3 + 1 + 12
    expect(page.locator(".plot .annotation").filter(has_text="<img src")).to_have_count(1)
    page.mouse.move(*places_on_map(page, 3)[0])
    expect(page.locator(".tip strong")).to_have_text(MARKUP)
    assert page.locator('#cdad-top [src="x"], .plot a').count() == 0
    page.get_by_role("button", name="Export").click()
    with zipfile.ZipFile(download(page, page.locator("[data-format=folders]")).path()) as archive:
        assert sum(name.startswith("blue/") for name in archive.namelist()) == 15


def test_browsing_and_the_review_queue(page, run):
    expect(page.locator(".tile")).to_have_count(48)
    button(page, "Next").click()
    expect(page.locator(".tile")).to_have_count(12)
    page.get_by_label("Filter by file name").fill("YELLOW/1")
    expect(page.locator(".tile")).to_have_count(3)
    button(page, "Select all").click()
    edit(page, "New category…", "Create", text="lemon", done="Moved 3 images to lemon")
    edit(page, "Refit to my corrections", done="Refit")
    edit(page, "Undo", done="Undid: Refit")
    edit(page, "Undo", done="Undid: Moved")
    edit(page, "Fewer", done="into 1 new")
    edit(page, "Undo", done="Undid: Regrouped")

    page.get_by_text("Needs review").click()
    expect(page.locator(".decide")).to_have_count(48)
    least = page.locator(".tile").first.get_attribute("title")
    before = run.assignments().set_index("path")
    assert before.loc[least, "confidence"] == before["confidence"].min()
    page.locator(".decide button").nth(1).click()
    expect(page.locator(".toast")).to_contain_text("Moved 1 image")
    assert csv(page).loc[least, "category"] != before.loc[least, "category"]

    page.get_by_label("Layout").select_option("tsne")
    page.wait_for_function("document.querySelector('.plot').layout.uirevision == 'tsne/after'")
    page.evaluate("scrollTo(0, 0)")
    page.mouse.move(*(spot := places_on_map(page, 1)[5]))
    page.locator(".tip img").wait_for()
    page.mouse.click(*spot)
    button(page.locator(".inspector"), "Find similar").click()
    expect(page.locator(".gallery h3")).to_have_text("Most similar first")
    assert page.locator(".tile").nth(1).get_attribute("title").startswith("green/")


def test_two_tabs_do_not_overwrite_each_other(page, job, new_page):
    other = new_page()
    other.goto(page.url)
    finished(other)
    seen = call(page, "rename", run=job.id, old="new-1", new="fox")["value"]["version"]
    call(other, "rename", run=job.id, old="new-2", new="owl")
    assert "changed elsewhere" in call(page, "undo", run=job.id, seen=seen)["error"]
    assert "no category" in call(other, "move", run=job.id, rows=[0], to="new-1")["error"]
    expect(card(page, "owl")).to_be_visible()
    assert {"fox", "owl"} < set(pd.read_csv(job.run_path / "assignments.csv")["category"])


def test_scoring_another_batch_cancelling_naming_and_deleting(page, job, tmp_path):
    call(page, "rename", run=job.id, old="red", new="ruby")
    page.get_by_role("button", name="Export").click()
    button(page, "Score this run").click()
    expect(page.locator(".score").last).to_contain_text("100.0%")
    expect(page.locator(".confusion tr")).to_have_count(6)
    choose(page, "batch", write_zip(tmp_path / "more.zip", target_files(2, first=700)))
    button(page, "Sort this batch").click()
    button(page, "Cancel").click()
    expect(page.locator(".train")).to_contain_text("was cancelled")
    button(page, "Run again").click()
    finished(page)
    assert csv(page).loc["red/0.png", "category"] == "ruby"

    button(page, "Your runs").click()
    listed = page.locator(".run").nth(1)
    button(listed, "Rename").click()
    page.locator("dialog input").fill("Mine")
    button(page, "Save").click()
    expect(listed).to_contain_text("Mine")
    button(listed, "Delete").click()
    button(page.locator("dialog"), "Delete").click()
    expect(page.locator(".run").filter(has_text="Mine")).to_have_count(0)
    assert not job.path.exists()


def test_a_local_server_answers_only_to_its_own_name(server, new_page):
    request = new_page().request
    assert request.get(server.url).ok
    assert request.get(server.url, headers={"Host": "other.invalid"}).status == 400


def test_a_run_outlives_its_server(new_page, source, target, tiny, tmp_path):
    page = new_page()
    with serving(tmp_path, tiny) as first:
        page.goto(first.url)
        for zone, place in (("source", source), ("target", target)):
            page.locator(f"#zone-{zone} input[type=text]").fill(f'"{place}"')
            page.keyboard.press("Enter")
        start(page)
        page.locator(".stages").wait_for()
    expect(page.locator(".train")).to_contain_text("not answering")
    with serving(tmp_path, tiny, first.port):
        page.goto(first.url)
        finished(page)
        assert len(csv(page)) == 60
