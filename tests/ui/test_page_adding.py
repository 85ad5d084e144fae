"""Adding images and choosing settings, in the browser."""

import shutil
import zipfile
from collections import Counter

import pytest
from browsing import button, call, choose, csv, download, drop, finished, link, said, start, zone
from helpers import KNOWN, source_files, target_files, write, write_zip
from playwright.sync_api import expect
from zones import found, open_add, refused

from cdad.settings import load_config
from cdad.ui.settings import Settings


@pytest.fixture
def adding(server, new_page):
    return open_add(server, new_page)


def test_a_refused_pick_keeps_what_was_there_and_so_does_a_reload(adding, source, target, tmp_path):
    page = adding
    choose(page, "source", source / "red")
    expect(zone(page, "source")).to_contain_text("Add another class")
    drop(page, "source", source / "blue", source / "green")
    choose(page, "target", target)
    found(page, "target", "60 images")
    drawings = write(tmp_path / "svg", {f"{n}.svg": b"<svg/>" for n in range(60)})
    broken = write(tmp_path, {"cut.zip": b"PK"}) / "cut.zip"
    for place, why in 2 * ((drawings, "Add JPEG"), (broken, "zip it again"), (target, "already")):
        choose(page, "target", place)
        refused(page, "target", why)
    page.route("**/upload", lambda route: route.abort())
    choose(page, "target", source)
    refused(page, "target", "add them again")
    page.get_by_label("Number of categories").fill("5")

    page.reload()
    found(page, "source", "24 images in 3 classes")
    found(page, "target", "60 images")
    expect(page.get_by_label("Number of categories")).to_have_value("5")
    button(page, "Remove red").click()
    found(page, "source", "16 images in 2 classes")


def test_a_table_is_asked_about_and_the_unlabelled_images_are_sorted(adding, tmp_path):
    page, known = adding, source_files()
    images = {path.replace("/", "-"): data for path, data in known.items()}
    rows = [f"{name};{name.split('-')[0]};{n % 2}" for n, name in enumerate(images)]
    images |= {f"new{n}.png": data for n, data in enumerate(target_files(4).values())}
    table = write(tmp_path, {"sheet.csv": "\n".join(["photo;colour;lens", *rows]).encode()})
    choose(page, "source", table / "sheet.csv")
    expect(zone(page, "source")).to_contain_text("Add the images that it labels")
    shutil.make_archive(tmp_path / "a", "gztar", write(tmp_path / "a", images))
    choose(page, "source", tmp_path / "a.tar.gz")
    expect(page.locator(".question")).to_contain_text("which column of sheet.csv")
    page.locator("#start").click()
    said(page, "which column")
    page.get_by_role("button", name="lens").click()
    found(page, "source", "24 images in 2 classes")
    page.get_by_role("button", name="Change my answer").click()
    page.get_by_role("button", name="colour").click()
    found(page, "source", "24 images in 3 classes")
    page.reload()
    expect(page.locator(".understood")).to_contain_text('the column "colour" of sheet.csv')
    expect(page.locator(".rest")).to_contain_text("20 images without a label will be sorted")
    page.locator("#start").click()
    finished(page)
    assert set(csv(page).index) == {f"new{n}.png" for n in range(20)}
    assert set(KNOWN) <= set(csv(page)["category"])


def test_splits_are_pooled_and_a_zip_is_asked_for_its_encoding(adding, source, tmp_path):
    page = adding
    for split in ("train", "val"):
        write(
            tmp_path / "set" / split,
            {f"{p}{split}.png": d + split.encode() for p, d in source_files().items()},
        )
    choose(page, "source", tmp_path / "set")
    found(page, "source", "48 images in 3 classes")
    expect(page.locator(".understood")).to_contain_text("inside the splits train, val")
    archive = write_zip(tmp_path / "pile.zip", {"xxxxx.png": target_files()["red/0.png"]})
    archive.write_bytes(archive.read_bytes().replace(b"xxxxx", "кошка".encode("cp866")))
    choose(page, "target", archive)
    page.get_by_role("button", name="Cyrillic").click()
    expect(zone(page, "target")).to_contain_text("as in кошка.png")


def test_a_typed_path_is_read_every_time(adding, source, target, tmp_path):
    page, pile = adding, tmp_path / "pile"
    field = zone(page, "target").locator(".path")
    field.fill("~nobody-of-this-name/x")
    field.press("Enter")
    refused(page, "target", "does not exist. Check the path")
    field.fill(str(pile))
    field.blur()
    refused(page, "target", f"{pile} does not exist")
    shutil.copytree(target, pile)
    field.click()
    field.press("Enter")
    found(page, "target", "60 images")
    shutil.rmtree(pile / "red")
    field.fill(str(pile))
    field.blur()
    found(page, "target", "48 images")

    zone(page, "source").locator(".path").fill(str(source))
    pile.rename(tmp_path / "moved")
    page.locator("#start").click()
    said(page, "Nothing was started")
    found(page, "source", "24 images in 3 classes")
    assert call(page, "runs")["value"] == []


def test_settings_are_checked_before_the_queue_and_outlive_the_run(
    adding, server, source, tmp_path
):
    page, number = adding, adding.get_by_label("Number of categories")
    choose(page, "source", source)
    choose(page, "target", write_zip(tmp_path / "pile.zip", target_files()))
    number.fill("seven")
    expect(page.locator(".bad")).to_contain_text("in digits")
    number.fill("100")
    page.locator("#start").click()
    expect(page.locator(".bad")).to_contain_text("60 different images cannot make 100")
    expect(number).to_be_focused()
    number.fill("4")
    assert call(page, "runs")["value"] == []
    start(page)
    button(page, "Cancel").click()

    page.evaluate("localStorage.removeItem('cdad-draft')")
    shutil.rmtree(server.home / "uploads")
    page.reload()
    button(page, "Change settings and run again").click()
    found(page, "source", "24 images in 3 classes")
    found(page, "target", "60 images")
    expect(number).to_have_value("4")

    link(page, "Your runs").click()
    button(page, "Delete").click()
    button(page.locator("dialog"), "Delete").click()
    expect(page.locator(".run")).to_have_count(0)
    assert not list(server.home.glob("uploads/*/*"))
    link(page, "Add images").click()
    refused(page, "source", "no longer on the server")
    expect(page.locator(".part")).to_have_count(0)


def test_no_upload_that_is_shown_makes_way_for_a_later_one(adding, source, tmp_path):
    page = adding
    choose(page, "source", source)
    for number in range(8):
        choose(page, "target", write(tmp_path / str(number), target_files(1, first=number)))
        found(page, "target", f"{5 * (number + 1)} images")
    page.reload()
    found(page, "source", "24 images in 3 classes")
    found(page, "target", "40 images")


def test_candidate_names_are_not_dropped_without_a_word(adding):
    page = adding
    page.get_by_label("Preset").select_option("quick")
    page.get_by_text("More settings").click()
    page.get_by_label("Candidate names").fill("fox, owl")
    page.locator("#start").click()
    expect(page.locator(".bad")).to_contain_text("Quick look cannot use candidate names")
    assert call(page, "runs")["value"] == []


@pytest.mark.parametrize("preset", ["default", "quick", "paper"])
def test_the_settings_of_a_run_from_the_command_line_give_the_same_run_again(preset):
    config = load_config(preset, seed=3).updated({"train.steps": 7, "losses.alignment": 1e-5})
    settings = Settings.behind(config.model_dump(mode="json"))
    assert (settings.preset, settings.extra.count("=")) == (preset, 2)
    assert settings.resolve(load_config(), public=False) == config


def test_the_next_job_starts_with_empty_zones_and_new_project_empties_them(
    server, new_page, source, target
):
    page = new_page()
    page.goto(server.url)
    drop(page, "source", source)
    drop(page, "target", target)
    page.get_by_label("Number of categories").fill("5")
    start(page)
    finished(page)
    link(page, "Export").click()
    expect(page.locator("[data-format=folders]")).to_be_visible()
    expect(page.locator("[data-format=yolo]")).to_have_count(0)
    page.get_by_label("Split").select_option("80,10,10")
    page.get_by_label("With the labelled images").check()
    with zipfile.ZipFile(download(page, page.locator("[data-format=folders]")).path()) as archive:
        parts = Counter(name.partition("/")[0] for name in archive.namelist())
    assert parts == {"train": 50 + 24, "val": 5, "test": 5, "assignments.csv": 1}

    link(page, "Add images").click()
    expect(page.locator(".found")).to_have_count(0)
    expect(page.get_by_label("Number of categories")).to_have_value("")
    link(page, "Train").click()
    button(page, "Change settings and run again").click()
    expect(page.locator(".found")).to_have_count(2)
    button(page, "New project").click()
    expect(page.locator(".found")).to_have_count(0)
    expect(page.get_by_label("Number of categories")).to_have_value("")
