"""Nothing that was added is lost without a word, and no run starts without it."""

import re

import pytest
from browsing import (
    button,
    call,
    choose,
    drop,
    hold_back,
    link,
    said,
    wait_in,
    zone,
)
from helpers import target_files, write, write_zip
from playwright.sync_api import expect
from zones import found, only_job, open_add, refused, type_path


@pytest.fixture
def adding(server, new_page):
    return open_add(server, new_page)


@pytest.fixture
def more(tmp_path):
    return write(tmp_path / "more", target_files(1, first=7))


@pytest.fixture
def filled(adding, source, target):
    choose(adding, "source", source)
    choose(adding, "target", target)
    found(adding, "source", "24 images in 3 classes")
    found(adding, "target", "60 images")
    return adding


def hold_upload(page, side, place):
    """Starts an upload that waits for the test. Later ones go through."""
    held = []
    page.route("**/upload", lambda route: route.continue_() if held else held.append(route))
    choose(page, side, place)
    wait_in(page, lambda: held)
    return held[0]


def not_started(page, why):
    said(page, why)
    said(page, "Nothing was started")
    assert call(page, "runs")["value"] == []


@pytest.mark.parametrize("side", ["source", "target"])
def test_sort_does_not_start_without_an_upload_that_fails(filled, side, more):
    page = filled
    route = hold_upload(page, side, more)
    page.locator("#start").click()
    route.abort()
    not_started(page, "more was not added. The upload broke off")
    page.locator("#start").click()
    not_started(page, "more was not added")
    button(page, "Go on without it").click()
    page.locator("#start").click()
    page.locator(".train").wait_for()


def test_sort_waits_for_what_is_added_meanwhile_and_stops_if_that_is_refused(
    filled, more, tmp_path
):
    page = filled
    route = hold_upload(page, "target", more)
    page.locator("#start").click()
    choose(page, "source", write(tmp_path, {"cut.zip": b"PK"}) / "cut.zip")
    refused(page, "source", "cut.zip")
    route.continue_()
    not_started(page, "cut.zip")
    found(page, "target", "65 images")


def test_a_failed_upload_is_not_hidden_by_the_next_and_can_be_made_up_for(adding, target, more):
    page = adding
    route = hold_upload(page, "target", more)
    choose(page, "target", target)
    route.abort()
    found(page, "target", "60 images")
    refused(page, "target", "more was not added")
    choose(page, "target", more)
    found(page, "target", "65 images")
    expect(page.locator(".zone .error")).to_have_count(0)


def test_one_archive_that_fails_does_not_take_the_others_with_it(adding, tmp_path):
    page = adding
    archives = [write_zip(tmp_path / f"{n}.zip", target_files(1, first=n)) for n in range(3)]
    page.route("**/upload", lambda route: route.abort(), times=1)
    drop(page, "target", *archives)
    found(page, "target", "10 images")
    refused(page, "target", "0.zip was not added")


def test_a_reload_during_an_upload_asks_first_and_then_says_what_is_missing(filled, more):
    page, asked = filled, []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    page.get_by_label("Number of categories").click()  # A page that was never touched may not ask.
    hold_upload(page, "target", more)
    page.reload()
    assert asked == ["beforeunload"]
    why = re.compile("more (has not arrived|was not added)")  # The old page may see it break off.
    refused(page, "target", why)
    page.locator("#start").click()
    not_started(page, why)
    page.reload()
    assert len(asked) == 1


def test_a_second_tab_neither_starts_early_nor_loses_what_it_added(filled, new_page, tmp_path):
    page, other = filled, new_page(beside=filled)
    other.goto(page.url)
    found(other, "target", "60 images")
    held = hold_back(page, "preview")
    choose(page, "target", write_zip(tmp_path / "more.zip", target_files(1, first=7)))
    wait_in(page, lambda: held)
    other.locator("#start").click()
    not_started(other, "more.zip has not arrived")
    choose(other, "target", write_zip(tmp_path / "third.zip", target_files(2, first=40)))
    found(other, "target", "70 images")
    expect(zone(page, "target")).to_contain_text("third")
    for route in held:
        route.continue_()
    page.unroute_all()
    for tab in (page, other):
        found(tab, "target", "75 images")


def test_each_typed_path_adds_to_the_zone(adding, server, source, target, more):
    page = adding
    for colour in ("red", "blue", "green"):
        type_path(page, "source", source / colour)
    type_path(page, "target", target)
    type_path(page, "target", target)
    found(page, "source", "24 images in 3 classes")
    found(page, "target", "60 images")
    expect(page.locator(".zone .error")).to_have_count(0)
    zone(page, "target").locator(".path").fill(str(more))
    page.locator("#start").click()
    page.locator(".train").wait_for()
    assert [part.location for part in only_job(server).parts("target")] == [target, more]


def test_a_folder_that_is_away_for_a_while_stays_in_the_zone(adding, target, more):
    page = adding
    type_path(page, "target", more)
    found(page, "target", "5 images")
    away = more.rename(more.with_name("away"))
    page.reload()
    refused(page, "target", "does not exist")
    type_path(page, "target", target)
    expect(page.locator(".part button")).to_have_count(2)
    away.rename(more)
    page.reload()
    found(page, "target", "65 images")


def test_change_settings_asks_before_it_replaces_what_was_added(filled, more):
    page = filled
    page.locator("#start").click()
    button(page, "Cancel").click()
    button(page, "Change settings and run again").click()
    choose(page, "target", more)
    found(page, "target", "65 images")
    for answer, images in (("Cancel", "65 images"), ("Replace", "60 images")):
        link(page, "Your runs").click()
        button(page, "Change settings and run again").click()
        expect(page.locator("dialog")).to_contain_text("more")
        button(page.locator("dialog"), answer).click()
        expect(page.locator("dialog")).to_have_count(0)
        link(page, "Add images").click()
        found(page, "target", images)
