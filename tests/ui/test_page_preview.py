"""What the Add step takes, and that a run is what its preview showed."""

import base64
import io
import shutil

import numpy as np
import openpyxl
import py7zr
import pytest
from browsing import button, call, choose, csv, drop, finished, link, said, zone
from helpers import KNOWN, encoded, source_files, target_files, write, write_zip
from PIL import Image
from playwright.sync_api import expect
from zones import found, only_job, open_add, type_path

from cdad.intake.inputs import Part
from cdad.project.opening import open_project
from cdad.settings import load_config
from cdad.ui.preview import preview


@pytest.fixture
def adding(server, new_page):
    return open_add(server, new_page)


def flat_files():
    return {path.replace("/", "-"): data for path, data in source_files().items()}


def table_of(files):
    rows = [f"{name},{name.split('-')[0]},{n % 2}" for n, name in enumerate(files)]
    return "\n".join(["file,label,lens", *rows]).encode()


def workbook(rows):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


def shown_classes(page):
    return zone(page, "source").locator(".classes .name").all_inner_texts()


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


def test_a_forgotten_class_folder_joins_a_table_and_a_folder_of_zips_is_sorted(
    adding, server, tmp_path
):
    page, pile = adding, target_files(4)
    known = {name: data for name, data in flat_files().items() if not name.startswith("red")}
    rows = [["file", "label"], *([name, name.split("-")[0]] for name in known)]
    choose(page, "source", write(tmp_path / "photos", known))
    choose(page, "source", write(tmp_path, {"a.xlsx": workbook(rows)}) / "a.xlsx")
    found(page, "source", "16 images in 2 classes")
    choose(page, "source", write(tmp_path / "late", source_files()) / "red")
    found(page, "source", "24 images in 3 classes")
    assert shown_classes(page) == list(KNOWN)

    zips = write(tmp_path / "zips", {"cut.zip": b"PK"})
    write_zip(zips / "monday.zip", pile)
    with py7zr.SevenZipFile(tmp_path / "tuesday.7z", "w") as archive:
        for name, data in target_files(1, first=50).items():
            archive.writestr(data, name)
    choose(page, "target", zips)
    choose(page, "target", tmp_path / "tuesday.7z")
    found(page, "target", "25 images")
    expect(zone(page, "target")).to_contain_text("No image of cut.zip is used")
    assert len(sort(page)) == 25
    assert list(open_project(only_job(server).run_path).manifest["classes"]) == list(KNOWN)


def test_an_archive_for_each_class_and_a_question_about_a_table(adding, source, tmp_path):
    page, known = adding, flat_files()
    for colour in KNOWN:
        shutil.make_archive(tmp_path / "zips" / colour, "zip", source / colour)
    choose(page, "source", tmp_path / "zips")
    found(page, "source", "24 images in 3 classes")
    button(page, "Remove zips").click()
    table = table_of(known).replace(b",green,", ",grün,".encode("cp1252"))
    choose(page, "source", write(tmp_path / "all", known | {"labels.csv": table}))
    page.get_by_role("button", name="Western European").click()
    found(page, "source", "24 images in 3 classes")
    assert shown_classes(page) == ["blue", "grün", "red"]


def test_the_deeper_level_of_nested_folders_is_offered(adding, server, target, tmp_path):
    page, tops = adding, {"red": "warm", "blue": "cool", "green": "cool"}
    files = {f"{tops[path.split('/')[0]]}/{path}": data for path, data in source_files().items()}
    choose(page, "source", write(tmp_path / "nested", files))
    choose(page, "target", target)
    found(page, "source", "24 images in 2 classes")
    expect(zone(page, "source")).to_contain_text("are joined under their class folder")
    expect(zone(page, "source")).not_to_contain_text("input.")
    for press, classes in (("Use the", 3), ("Join the", 2), ("Use the", 3)):
        page.get_by_role("button", name=f"{press} subfolders").click()
        found(page, "source", f"24 images in {classes} classes")
    shown = shown_classes(page)
    sort(page)
    assert list(open_project(only_job(server).run_path).manifest["classes"]) == shown
    page.evaluate("localStorage.removeItem('cdad-draft')")
    page.reload()
    link(page, "Your runs").click()
    button(page, "Change settings and run again").click()
    found(page, "source", "24 images in 3 classes")


def test_no_answer_names_a_table_on_the_server(adding, source):
    adding.locator("#start").wait_for()
    places = [{"name": "a", "demo": "source", "answers": {"labels": str(source / "a.csv")}}]
    assert "did not understand" in call(adding, "preview", side="source", places=places)["error"]


def test_deep_images_are_previewed_on_one_scale(tmp_path):
    ramp = np.linspace(0.5, 1, 1024).reshape(32, 32)
    files = {
        f"{name}.png": encoded(Image.fromarray((top * ramp).astype(np.uint16)))
        for name, top in (("bright", 4000), ("dim", 1000))
    }
    urls = preview([Part(write(tmp_path, files), "deep")], False, load_config().limits)["samples"]
    pictures = [Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))) for url in urls]
    bright, dim = (np.mean(picture) for picture in pictures)
    assert bright / dim == pytest.approx(4, rel=0.1)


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
    ("side", "first", "name", "data"),
    [
        ("source", False, "names.csv", b"name\nfox\nsnowy owl\n"),
        ("source", True, "names.csv", b"id,name\n71,fox\n72,snowy owl\n"),
        ("target", False, "names.txt", b"fox, snowy owl"),
        ("source", False, "names.xlsx", workbook([["id", "name"], [71, "fox"], [72, "snowy owl"]])),
    ],
    ids=["one column", "numbered, before the images", "in the pile", "workbook"],
)
def test_a_list_of_names_becomes_the_candidate_names(
    adding, source, tmp_path, side, first, name, data
):
    page, places = adding, [source, write(tmp_path, {name: data}) / name]
    for place in places[:: -1 if first else 1]:
        choose(page, side, place)
    names = page.get_by_role("textbox", name="Candidate names")
    expect(names).to_have_value("fox\nsnowy owl")
    expect(names).to_be_visible()
    said(page, f"2 candidate names from {name}")
    expect(zone(page, side).locator(".found")).to_contain_text("24 images")
    expect(page.locator(".part")).to_have_count(1)


def test_names_whose_numbers_are_also_files_can_be_taken_either_way(adding, source, tmp_path):
    page = adding
    choose(page, "source", source)
    choose(page, "source", write(tmp_path, {"a.csv": b"id,name\n1,fox\n2,owl\n"}) / "a.csv")
    button(page, "Use a.csv as candidate names").click()
    expect(page.get_by_role("textbox", name="Candidate names")).to_have_value("fox\nowl")
    found(page, "source", "24 images in 3 classes")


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
    write(tmp_path, {"a.csv": 'name\n"tench, a fish"\ncafé\n'.encode("cp1252"), "b.csv": b"\n"})
    for file, shown in (("b.csv", "b.csv holds no names"), ("a.csv", "which encoding")):
        with page.expect_file_chooser() as opened:
            button(page, "Add names from a file").click()
        opened.value.set_files(tmp_path / file)
        page.get_by_text(shown).wait_for()
    page.get_by_role("button", name="Western European").click()
    said(page, "2 candidate names")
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
