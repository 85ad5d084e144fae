"""The page in Chromium, on a local server."""

import re
import zipfile

from browsing import (
    button,
    choose,
    csv,
    doubt_all,
    download,
    drop,
    edit,
    finished,
    link,
    open_card,
    said,
    serving,
    showing,
    shown_paths,
    start,
    zone,
)
from helpers import target_files, write, write_zip
from playwright.sync_api import expect

import cdad

MARKUP = '<img src=x onerror="throw 1"><a href="x">b</a>'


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
    drop(page, "source", source / "blue", source / "green")
    expect(zone(page, "source")).to_contain_text("16 images in 2 classes")
    choose(page, "source", source / "red")
    expect(zone(page, "source")).to_contain_text("24 images in 3 classes")
    expect(zone(page, "source").locator("img")).to_have_count(12)
    files = target_files()
    zipped = {path: files.pop(path) for path in list(files) if path.startswith("green/")}
    pile = write(tmp_path / "pile", files | {"broken.png": b"oops"})
    drop(page, "target", pile, write_zip(tmp_path / "late.zip", zipped))
    expect(zone(page, "target").locator(".found")).to_have_text("60 images")
    expect(page.locator("#start")).to_contain_text("about")
    page.get_by_text("More settings").click()
    page.get_by_label("Other settings").fill("train.steps=150")
    start(page)
    page.reload()
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator(".curve").first.wait_for(timeout=400_000)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.set_viewport_size({"width": 1280, "height": 900})
    finished(page)

    expect(page.locator(".summary")).to_have_text("3 known classes found, 2 new")
    expect(page.locator(".notes")).to_contain_text("broken.png")
    expect(page.locator(".map-labels span")).to_have_count(5)
    open_card(page, "red")
    expect(page.locator(".tile")).to_have_count(12)
    page.locator(".look").first.click()
    expect(page.locator(".inspector img.grad-cam")).to_be_visible()
    expect(page.locator(".inpainting img")).to_have_count(3 + 3)  # With the companions.
    button(page, "Close").click()
    table = csv(page)
    assert set(table.index) == {f"pile/{p}" for p in files} | {f"late/{p}" for p in zipped}
    assert set(table.filter(like="green", axis=0)["category"]) == {"green"}
    link(page, "Train").click()
    expect(page.locator(".train")).to_contain_text(
        re.compile("train.steps=150.*60 images: 3 known")
    )
    assert all(url.startswith((server.url, "data:", "blob:")) for url in requests)


def test_every_edit_reaches_the_csv(page):
    xs, ys = zip(*places_on_map(page, 2), strict=True)
    left, right, top, bottom = min(xs) - 6, max(xs) + 6, min(ys) - 6, max(ys) + 6
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in ((right, top), (right, bottom), (left, bottom), (left, top)):
        page.mouse.move(*corner, steps=4)
    page.mouse.up()
    showing(page, "Lassoed on the map", 12)
    page.reload()
    showing(page, "Lassoed on the map", 12)
    tiles, chosen = page.locator(".pick"), shown_paths(page)[:4]
    assert all(path.startswith("red/") for path in chosen)
    tiles.nth(0).click()
    tiles.nth(2).click(modifiers=["Shift"])
    edit(page, "Move to…", option="blue", done="Moved 3 images to blue")
    tiles.nth(3).click()
    edit(page, "Set aside", done="Set 1 image aside")

    open_card(page, "new-1")
    edit(page, "Rename", "Rename", text=MARKUP, done="Renamed")
    open_card(page, "new-2")
    edit(page, "Merge", option="green", done="Merged new-2 into green")
    showing(page, "green", 24)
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
    expect(page.locator(".map-labels span").filter(has_text="<img src")).to_have_count(1)
    page.mouse.move(*places_on_map(page, 3)[0])
    expect(page.locator(".tip strong")).to_have_text(MARKUP)
    assert page.locator('#cdad [src="x"], .plot a').count() == 0
    link(page, "Export").click()
    with zipfile.ZipFile(download(page, page.locator("[data-format=folders]")).path()) as archive:
        assert sum(name.startswith("blue/") for name in archive.namelist()) == 15


def test_browsing_and_the_review_queue(page, job):
    page.get_by_label("Order", exact=True).select_option("name")
    page.get_by_label("Search", exact=True).fill("YELLOW/")
    showing(page, "All images", 12)
    assert shown_paths(page) == [f"yellow/{number}.png" for number in range(12)]
    page.get_by_label("Search", exact=True).fill("YELLOW/1")
    showing(page, "All images", 3)
    button(page, "Select all").click()
    edit(page, "New category…", "Create", text="lemon", done="Moved 3 images to lemon")
    edit(page, "Refit to my corrections", done="Refit")
    edit(page, "Undo this", done="Undid: Refit")
    edit(page, "Undo", done="Undid: Moved")
    button(page, "Fewer").click()
    expect(page.locator(".summary")).to_contain_text("1 new")
    edit(page, "Undo", done="Undid")

    doubt_all(cdad.Run.open(job.run_path))
    link(page, "Needs review").click()
    expect(page.locator(".decide")).to_have_count(60)
    least = shown_paths(page)[0]
    before = cdad.Run.open(job.run_path).assignments().set_index("path")
    assert before.loc[least, "confidence"] == before["confidence"].min()
    page.locator(".decide button").nth(1).click()
    said(page, "Moved 1 image")
    assert csv(page).loc[least, "category"] != before.loc[least, "category"]

    page.get_by_label("Layout").select_option("tsne")
    page.wait_for_function("document.querySelector('.plot').layout.uirevision.includes('tsne')")
    page.evaluate("scrollTo(0, 0)")
    page.mouse.move(*(spot := places_on_map(page, 1)[5]))
    page.locator(".tip img").wait_for()
    page.mouse.click(*spot)
    button(page.locator(".inspector"), "Find similar").click()
    showing(page, "Most similar first")
    assert shown_paths(page)[1].startswith("green/")


def test_naming_and_deleting_a_run(page, job):
    link(page, "Your runs").click()
    listed = page.locator(".run")
    expect(listed).to_contain_text(re.compile("60 images: .*Finished"))
    button(listed, "Rename").click()
    page.locator("dialog input").fill("Mine")
    button(page, "Save").click()
    expect(listed).to_contain_text("Mine")
    button(listed, "Delete").click()
    button(page.locator("dialog"), "Delete").click()
    expect(listed).to_have_count(0)
    assert not job.path.exists()


def test_a_run_outlives_its_server(new_page, source, target, tiny, tmp_path):
    page = new_page()
    with serving(tmp_path, tiny) as first:
        page.goto(first.url)
        for side, place in (("source", source), ("target", target)):
            zone(page, side).locator(".path").fill(f'"{place}"')
            zone(page, side).locator(".path").blur()
        start(page)
        page.locator(".stages").wait_for()
    expect(page.locator(".connection")).to_contain_text("not answering")
    with serving(tmp_path, tiny, first.port):
        page.goto(first.url)
        finished(page)
        assert len(csv(page)) == 60
