"""Whatever order a person does things in, the page keeps their work and says what is so."""

from dataclasses import replace

import numpy as np
from browsing import (
    button,
    card,
    choose,
    edit,
    finished,
    link,
    open_card,
    said,
    serving,
    showing,
    shown_paths,
    zone,
)
from films import shots, video
from helpers import blob, encoded, target_files, write, write_zip
from looking import layout_faults, serious_for_axe
from playwright.sync_api import expect
from projects import apply_edit, categories, opened
from test_page_answers import UNHURRIED
from test_page_sharing import guest as guest
from test_page_teaching import asked

import cdad
from cdad.project.edits.spot_check import finished_sample

WIDTHS = (360, 1280)


def test_a_filter_says_what_it_hides(page, stored, tmp_path):
    rows = "".join(f"{path},{'AB'[path.startswith('red')]}\n" for path in target_files())
    (tmp_path / "stations.csv").write_text(f"file,station\n{rows}")
    stored.add_metadata(tmp_path / "stations.csv")
    unfit = np.isin(opened(stored).target.paths, [f"blue/{n}.png" for n in range(3)])
    apply_edit(stored, lambda now: replace(now, rejected=unfit))
    link(page, "Needs review 3").click()
    page.get_by_label("Column").select_option(label="station")
    page.get_by_label("Value").select_option(label="B")
    empty = page.locator(".gallery .empty")
    expect(empty).to_contain_text("There is no doubtful image with station B.")
    expect(page.locator(".gallery .total")).to_have_text("0 of 3 images")
    page.get_by_label("Search", exact=True).fill("zebra")
    expect(empty).to_contain_text("station B and with “zebra” in its file name")
    assert layout_faults(page, WIDTHS) == []
    link(page, "Show the 3 images that this hides").click()
    showing(page, "Needs review", 3)
    link(page, "No fit 3").click()
    showing(page, "No fit", 3)


def test_the_open_group_stays_open_under_a_new_name(page, stored):
    stored.group(["red", "green"], "warm")
    link(page, "warm 24").click()
    showing(page, "warm", 24)
    button(page, "Change the group…").click()
    page.locator("dialog").get_by_label("Name", exact=True).fill("traffic")
    button(page.locator("dialog"), "Group").click()
    showing(page, "traffic", 24)
    edit(page, "Undo", done="Undid")
    showing(page, "warm", 24)
    edit(page, "Change the group…", "Ungroup", done="Ungrouped")
    showing(page, "All images", 60)


def test_a_selection_holds_across_pages(page, stored, tmp_path):
    cdad.apply(stored, write(tmp_path / "more", target_files(2, first=700)))
    expect(page.locator(".pager")).to_contain_text("Page 1 of 2")
    chosen = shown_paths(page)[:2]
    for path in chosen:
        page.locator(f".tile[title='{path}'] .pick").click()
    button(page, "Next").click()
    showing(page, "All images", 10)
    chosen.append(next(path for path in shown_paths(page) if path not in chosen))
    page.locator(f".tile[title='{chosen[-1]}'] .pick").click()
    expect(page.locator(".selection strong")).to_have_text("3 selected, 2 on other pages")
    assert layout_faults(page, WIDTHS) == []
    stored.set_aside(chosen.pop(0))
    said(page, "1 image is no longer selected")
    edit(page, "New category…", "Create", text="fox", done="Moved 2 images to fox")
    assert set(categories(stored)[chosen]) == {"fox"}

    link(page, "History").click()
    for path in chosen:
        expect(page.locator(".entry").first).to_contain_text(f"{path} from ")
    stored.merge(["red"], "green")
    page.locator(".entry summary").click()
    expect(page.locator(".entry .move").first).to_contain_text("from red to green")
    assert layout_faults(page, WIDTHS) + serious_for_axe(page) == []


def test_two_reviewers_share_a_spot_check_and_one_stops(page, guest, stored):
    link(page, "Sign off").click()
    edit(page, "Check 50 random images", done="Drew 50 images")
    link(guest, "Sign off").click()
    seen = asked(page)
    for number in range(3):
        expect(guest.locator(".teach h2")).to_have_text(f"Spot check: {number + 1} of 50")
        seen += asked(guest)
        guest.keyboard.type("1", delay=UNHURRIED)
    button(guest, "Stop here").click()
    expect(guest.locator(".sign-off")).to_contain_text("You corrected 0 of 3 random images")
    assert len(set(seen)) == 4 and asked(page) == seen[:1]
    assert len(finished_sample(opened(stored).assignments())) == 3


def test_a_batch_after_a_cancelled_one_ends_on_its_images(page, tmp_path):
    for name in ("first", "second"):
        link(page, "Project").click()
        choose(page, "batch", write_zip(tmp_path / f"{name}.zip", target_files(2, first=700)))
        button(page, "Sort this batch").click()
        if name == "first":
            button(page, "Cancel").click()
            expect(page.locator(".train")).to_contain_text("was cancelled")
    expect(page.locator(".train")).to_contain_text("second")
    finished(page)
    showing(page, "All images", 10)
    expect(page.locator("#cdad")).not_to_contain_text("cancelled")


def test_further_classes_are_joined_merged_and_deleted(page, stored, tmp_path):
    found = categories(stored)["yellow/0.png"]
    stored.confirm("yellow/0.png")
    files = {
        f"{name}/{n}.png": encoded(blob(name.lower(), 40 + n))
        for name in ("Red", "yellow")
        for n in range(6)
    }
    link(page, "Project").click()
    choose(page, "labelled", write(tmp_path / "more", files))
    expect(page.locator(".joining")).to_have_text(["Joins red", "A new class"])
    assert layout_faults(page, WIDTHS) == []
    stored.add_labelled(tmp_path / "more")
    stored.relabel("red/0.png", "rde")
    link(page, "Review").click()
    expect(page.locator(".merge-offer")).to_contain_text(f"{found} looks like the class yellow")
    assert layout_faults(page, WIDTHS) + serious_for_axe(page) == []
    edit(page, "Merge it into “yellow”", done=f"Merged {found} into yellow")
    expect(page.locator(".merge-offer")).to_have_count(0)

    stored.move([f"red/{n}.png" for n in range(12)], "red")
    expect(card(page, "red")).to_contain_text("✓ all")
    open_card(page, "rde")
    edit(page, "Delete", "Delete", done="Deleted rde")
    expect(card(page, "rde")).to_have_count(0)


def test_uploads_stay_when_their_visitor_signs_in_as_the_owner(new_page, tiny, tmp_path):
    pile = write(tmp_path / "pile", {"a.mp4": video(shots(["red", "blue"]))})
    with serving(tmp_path / "home", tiny, CDAD_PUBLIC="1") as server:
        page = new_page()
        page.goto(f"{server.url}#step=add")
        choose(page, "target", pile)
        expect(page.locator(".found")).to_contain_text("20 images")
        page.goto(server.owners_address)
        expect(zone(page, "target").locator(".path")).to_be_visible()
        expect(page.locator(".found")).to_contain_text("20 images")
        assert layout_faults(page, WIDTHS) == []
        button(page, "Use every frame").click()
        expect(zone(page, "target")).to_contain_text("all its frames")
        expect(zone(page, "target").locator(".error")).to_have_count(0)
