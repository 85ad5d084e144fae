"""What the Add step takes, and that a run is what its preview showed."""

import shutil

import pytest
from browsing import button, call, choose, csv, drop, finished, said, zone
from helpers import KNOWN, source_files, target_files, write
from playwright.sync_api import expect
from zones import found, open_add, type_path

from cdad.jobs.job import Job


@pytest.fixture
def adding(server, new_page):
    return open_add(server, new_page)


def flat_files():
    return {path.replace("/", "-"): data for path, data in source_files().items()}


def table_of(files):
    rows = [f"{name},{name.split('-')[0]},{n % 2}" for n, name in enumerate(files)]
    return "\n".join(["file,label,lens", *rows]).encode()


def only_job(server):
    (request,) = server.home.glob("runs/*/job.json")
    return Job(request.parent)


def sort(page):
    page.locator("#start").click()
    finished(page)
    return csv(page)


@pytest.mark.parametrize("unlabelled", [4, 0])
def test_one_path_in_both_zones_is_shown_as_it_is_sorted(adding, tmp_path, unlabelled):
    page, known = adding, flat_files()
    new = {f"new{n}.png": data for n, data in enumerate(target_files(unlabelled).values())}
    place = write(tmp_path / "all", known | new | {"labels.csv": table_of(known)})
    type_path(page, "target", f"{place}/")
    type_path(page, "source", place)
    found(page, "source", "24 images in 3 classes")
    found(page, "target", f"{len(new or known)} images")
    expect(page.locator(".zone .notice")).to_have_count(0)
    assert set(sort(page).index) == set(new or known)


def test_a_folder_that_has_changed_is_shown_again_before_it_is_sorted(adding, target, tmp_path):
    page, pile = adding, shutil.copytree(target, tmp_path / "pile")
    type_path(page, "target", pile)
    found(page, "target", "60 images")
    shutil.rmtree(pile / "red")
    page.locator("#start").click()
    said(page, "have changed")
    found(page, "target", "48 images")
    assert call(page, "runs")["value"] == []
    page.locator("#start").click()
    page.locator(".train").wait_for()


def test_other_settings_about_reading_reach_the_preview_and_the_run(adding, target, tmp_path):
    page, known = adding, flat_files()
    choose(page, "source", write(tmp_path / "all", known | {"labels.csv": table_of(known)}))
    choose(page, "target", target)
    found(page, "source", "24 images in 3 classes")
    page.get_by_text("More settings").click()
    extra = page.get_by_label("Other settings")
    extra.fill("limits.files=40")
    expect(zone(page, "target")).to_contain_text("more than 40 files")
    extra.fill("input.labels=labels.csv")
    expect(page.locator(".bad")).to_contain_text("Add the table to Labelled images")
    extra.fill("input.label_column=lens")
    found(page, "source", "24 images in 2 classes")
    found(page, "target", "60 images")
    assert not set(KNOWN) & set(sort(page)["category"])


def test_the_file_picker_takes_images(adding, tmp_path):
    page, files = adding, flat_files()
    files["IM0001"] = files.pop("red-0.png")  # As a scanner names its files.
    with page.expect_file_chooser() as opened:
        zone(page, "target").get_by_role("button", name="Choose").last.click()
    assert opened.value.element.get_attribute("accept") == "*/*"
    opened.value.set_files(list(write(tmp_path, files).iterdir()))
    found(page, "target", "24 images")


@pytest.mark.parametrize(
    ("side", "first", "name", "text"),
    [
        ("source", False, "names.csv", "name\nfox\nsnowy owl\n"),
        ("source", True, "names.csv", "id,name\n71,fox\n72,snowy owl\n"),
        ("target", False, "names.txt", "fox, snowy owl"),
    ],
)
def test_a_list_of_names_becomes_the_candidate_names(
    adding, source, tmp_path, side, first, name, text
):
    page, places = adding, [source, write(tmp_path, {name: text.encode()}) / name]
    for place in places[:: -1 if first else 1]:
        choose(page, side, place)
    names = page.get_by_role("textbox", name="Candidate names")
    expect(names).to_have_value("fox\nsnowy owl")
    expect(names).to_be_visible()
    said(page, f"2 candidate names from {name}")
    expect(zone(page, side).locator(".found")).to_contain_text("24 images")
    expect(page.locator(".part")).to_have_count(1)


def test_a_table_of_one_image_a_class_is_still_labels(adding, tmp_path):
    page, files = adding, source_files(1)
    table = write(tmp_path, {"range.csv": b"id,label\n70,blue\n71,green\n72,red\n"})
    drop(page, "source", table / "range.csv")
    numbered = {f"{70 + n}.png": data for n, data in enumerate(files.values())}
    choose(page, "source", write(tmp_path / "photos", numbered))
    found(page, "source", "3 images in 3 classes")


def test_candidate_names_are_read_from_a_file_beside_those_typed(adding, server, target, tmp_path):
    page = adding
    page.get_by_text("More settings").click()
    names = page.get_by_role("textbox", name="Candidate names")
    names.fill("bat")
    write(tmp_path, {"a.csv": 'name\n"tench, a fish"\ncafé\n'.encode("utf-16"), "b.csv": b"\n"})
    for file, message in (("b.csv", "b.csv holds no names"), ("a.csv", "2 candidate names")):
        with page.expect_file_chooser() as opened:
            button(page, "Add names from a file").click()
        opened.value.set_files(tmp_path / file)
        said(page, message)
    choose(page, "target", target)
    page.locator("#start").click()
    page.locator(".train").wait_for()
    assert only_job(server).request["config"]["words"] == ["bat", "tench, a fish", "café"]


def test_the_demo_neither_takes_nor_changes_the_settings(adding, server):
    page = adding
    page.get_by_label("Preset").select_option("thorough")
    page.get_by_label("Number of categories").fill("3")
    button(page, "Try the demo").click()
    expect(page.locator(".run-settings")).to_have_text("Default settings")
    assert only_job(server).request["config"]["clusters"] is None
    page.go_back()
    expect(page.get_by_label("Number of categories")).to_have_value("3")


def test_a_backbone_can_be_typed_past_a_listed_name(adding):
    page = adding
    page.get_by_text("More settings").click()
    field, listed = page.get_by_label("Another backbone"), page.locator("#setting-backbone")
    field.press_sequentially("dinov2-small")
    expect(field).to_have_value("dinov2-small")
    field.press_sequentially("-mine")
    expect(listed).to_have_value("dinov2-small-mine")
    listed.select_option("dino-base")
    expect(field).to_have_value("")
