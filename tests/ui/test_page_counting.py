"""From a dirty pile with a table of stations to counts by station, in the page."""

import re

import pandas as pd
import pytest
from browsing import (
    button,
    choose,
    download,
    edit,
    finished,
    link,
    open_card,
    said,
    showing,
    shown_paths,
    start,
    zone,
)
from helpers import blob, encoded, source_files, target_files, write
from looking import layout_faults, serious_for_axe
from PIL import Image
from playwright.sync_api import expect
from projects import categories

import cdad

WIDTHS = (360, 768, 1024, 1280)


def check(page):
    assert layout_faults(page, WIDTHS) + serious_for_axe(page) == []


def step(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name, exact=True).click()


def stations(paths):
    return pd.DataFrame({"file": paths, "station": ["Nord" if "/1" in p else "Süd" for p in paths]})


def test_the_whole_job(server, new_page, tmp_path):
    junk = {f"junk/{n}.png": encoded(Image.new("L", (48, 48), 60 * n)) for n in range(4)}
    files, page = target_files() | junk, new_page()
    stations(list(files)).to_csv(tmp_path / "stations.csv", index=False, encoding="cp1252")
    page.goto(f"{server.url}#step=add")
    odd = {"blue/odd.png": encoded(blob("red", 40))}
    choose(page, "source", write(tmp_path / "labelled", source_files() | odd))
    choose(page, "target", write(tmp_path / "pile", files))
    choose(page, "target", tmp_path / "stations.csv")
    zone(page, "target").get_by_role("button", name="cp1252").click()
    expect(zone(page, "target")).to_contain_text("stations.csv gives station for 64 of the 64")
    start(page)
    finished(page)

    link(page, "Clean up 4 junk images").click()
    junk_cards = page.locator(".finding[data-kind=junk]")
    expect(junk_cards).to_have_count(4)
    check(page)
    link(page, "Junk").click()
    showing_kinds = page.locator(".finding:not([data-kind=junk])")
    expect(showing_kinds).to_have_count(0)
    page.keyboard.type("ffk")
    said(page, "Kept 1 image as no junk")
    expect(junk_cards).to_have_count(1)
    page.keyboard.press("u")
    edit(page, "Set all 2 junk images aside", done="Set 2 images aside")
    link(page, "Labels").click()
    edit(page, "Relabel as red", done="Relabelled 1 labelled image as red")

    step(page, "Counts")
    page.get_by_label("Count by").select_option(label="By station")
    expect(page.locator(".unchecked")).to_contain_text("unchecked")
    link(page, "Do a spot check").click()
    page.get_by_label("Spread the checks").check()
    button(page, "Check 50 random images").click()
    expect(page.locator(".teach h2")).to_have_text("Spot check: 1 of 50")
    stored = cdad.Run.open(next(server.home.glob("runs/*/run/run.json")).parent)
    stored.confirm(stored.spot_check(50))
    expect(page.locator(".per-category tr")).to_have_count(6)
    check(page)
    link(page, "See the counts").click()
    expect(page.locator(".counting")).to_contain_text("Corrected by 50 random checks")
    page.reload()
    expect(page.locator(".counts [scope=col]")).to_have_text(["Nord", "Süd"])
    check(page)
    table = pd.read_csv(download(page, button(page, "Download CSV")).path())
    assert table.groupby("station")["count"].sum().to_dict() == {"Nord": 15, "Süd": 45}
    assert (table["low"] <= table["count"]).all() and (table["count"] <= table["high"]).all()
    page.locator(".counts tr", has_text="red").locator("td a").first.click()
    showing(page, "red", 3)
    expect(page.locator(".measured")).to_contain_text("belong here")


@pytest.fixture
def with_stations(page, tmp_path):
    table = stations(list(target_files())).assign(**{"<b>depth": range(60, 0, -1)})
    table.to_csv(tmp_path / "stations.csv", index=False)
    step(page, "Counts")
    page.locator(".counting input[type=file]").set_input_files(tmp_path / "stations.csv")
    said(page, "gives station, <b>depth for 60 of the 60")
    expect(page.get_by_label("Count by")).to_have_value("/station")
    step(page, "Review")
    return page


def test_a_column_filters_sorts_and_colours(with_stations):
    page = with_stations
    page.get_by_label("Column").select_option(label="station")
    page.get_by_label("Value").select_option(label="Nord")
    showing(page, "All images", 15)
    page.get_by_label("Colour").select_option(label="By station")
    expect(page.locator(".colours .key")).to_have_text(["Nord", "Süd"])
    expect(page.locator(".plot .trace")).to_have_count(2)
    page.get_by_label("Column").select_option(label="<b>depth")
    page.get_by_label("Order", exact=True).select_option(label="By <b>depth")
    expect(page.locator(".tile").first).to_have_attribute("title", "purple/11.png")
    assert shown_paths(page) == list(target_files())[::-1]
    check(page)
    edit(page, "Undo", done="Undid: Added the metadata")
    expect(page.get_by_label("Column")).to_have_value("")


def test_what_a_search_finds_is_moved_like_any_selection(page, stored, tmp_path):
    page.get_by_label("Search", exact=True).fill("a yellow circle")
    expect(button(page, "Find pictures of “a yellow circle”")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator(".gallery h2")).to_contain_text("a yellow circle", timeout=300_000)
    expect(page.locator(".tile")).to_have_count(60, timeout=300_000)
    page.locator(".pick").first.click()
    page.locator(".pick").nth(5).click(modifiers=["Shift"])
    edit(page, "New category…", "Create", text="sun", done="Moved 6 images to sun")
    assert all("yellow/" in path for path in categories(stored)[lambda name: name == "sun"].index)

    write(tmp_path, {"mine.png": encoded(blob("blue", 5)), "notes.txt": b"no picture"})
    picker = page.locator(".gallery input[type=file]")
    picker.set_input_files(tmp_path / "notes.txt")
    said(page, "notes.txt cannot be searched by")
    picker.set_input_files(tmp_path / "mine.png")
    showing(page, "Most like your picture first", 60)
    page.reload()
    showing(page, "Most like your picture first", 60)
    assert all(path.startswith("blue/") for path in shown_paths(page)[:10])


def test_groups_are_suggested_and_fold(page, stored):
    open_card(page, "red")
    edit(page, "Split", "Split", done="Split red")
    button(page, "Group…").click()
    button(page, "red + new-3").click()
    check(page)
    page.get_by_label("Name", exact=True).fill("reds")
    button(page.locator("dialog"), "Group").click()
    said(page, "Grouped new-3, red under reds")
    button(page, "Categories of reds").click()
    expect(page.locator(".card")).to_have_count(4)
    link(page.locator(".branch"), "reds").click()
    showing(page, "reds", 12)
    check(page)
    step(page, "Counts")
    page.get_by_label("Level").select_option("group")
    expect(page.locator(".counts tr", has_text="reds")).to_contain_text("12")
    page.go_back()
    page.go_back()
    edit(page, "Change the group…", "Ungroup", done="Ungrouped")
    assert not stored.assignments()["group"].any()


FIGURES_ASTRAY = """() => {
  const every = (selector) => [...document.querySelectorAll(selector)];
  const end = (cell) => {
    const text = new Range();
    text.selectNode([...cell.childNodes].find((node) => node instanceof Text));
    return text.getBoundingClientRect().right;
  };
  const headings = every(".counts [scope=col]").map(end);
  const isAstray = (cell) => Math.abs(end(cell) - headings[cell.parentNode.cellIndex - 1]) > 2;
  return every(".counts td a").filter(isAstray).length;
}"""


def test_figures_stand_under_their_headings_and_unchecked_ones_say_so(page, stored, tmp_path):
    stored.confirm(stored.spot_check(20))
    files = target_files(2, 600) | {"again.png": target_files()["red/0.png"]}
    files["blank.png"] = encoded(Image.new("L", (48, 48), 128))
    cdad.apply(stored, write(tmp_path / "b", files))
    page.reload()
    step(page, "Counts")
    page.get_by_label("Count by").select_option(label="By batch")
    expect(page.locator(".counts [scope=col]")).to_have_text(["pile", "b"])
    expect(page.locator(".counts tr", has_text="red").locator("td")).to_have_text(
        [re.compile(r"^12\d+–\d+$"), "2unchecked"]
    )
    expect(page.locator(".copies")).to_contain_text("not counted: 1 in b")
    assert page.evaluate(FIGURES_ASTRAY) == 0
    page.locator(".counts tr", has_text="no-fit").locator("td a").last.click()
    showing(page, "No fit", 1)


def test_a_copy_can_be_kept_in_place_of_the_other(page, stored, tmp_path):
    cdad.apply(stored, write(tmp_path / "b", {"again.png": target_files()["red/0.png"]}))
    page.reload()
    step(page, "Clean")
    button(page.locator(".finding[title='b/again.png']"), "Swap").click()
    said(page, "Set 1 image aside as duplicates")
    assert stored.assignments().query("flag == 'set-aside'")["path"].tolist() == ["red/0.png"]
