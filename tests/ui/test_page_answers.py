"""An answer in Teach or Sign off reaches the images that were meant, and none is lost."""

import json

import numpy as np
import pytest
from browsing import CALLS, button, edit, hold_back, link, said, wait_in
from looking import layout_faults, serious_for_axe
from playwright.sync_api import expect
from projects import apply_edit, categories, opened
from test_page_teaching import asked, checked

from cdad.pipeline.words import Suggestions
from cdad.project.assignments import with_flawed
from cdad.project.folder import WORDS

UNHURRIED = 250  # Milliseconds between keys: a fast rhythm, but no double press.


def suggest(page, stored, word):
    """The tiny backbone suggests no names of its own."""
    (stored.path / WORDS).write_text(json.dumps([word]))
    batch = stored.path / "batches" / opened(stored).target.batches[0].key
    Suggestions([word], np.zeros((60, 1), int), np.ones((60, 1))).save(batch, np.arange(60))
    page.reload()


def sign_off(page, stored):
    link(page, "Sign off").click()
    edit(page, "Check 50 random images", done="Drew 50 images")
    return stored.spot_check(50)


def test_a_suggestion_names_the_category_and_moves_no_image(page, stored):
    suggest(page, stored, "fox")
    before = categories(stored)
    stored.confirm([path for path in before.index if path != "yellow/0.png"])
    link(page, "Teach").click()
    button(page.locator(".naming"), "fox").click()
    said(page, f"Renamed {before['yellow/0.png']} to fox")
    assert set(categories(stored).filter(like="yellow/")) == {"fox"}

    page.keyboard.press("1")
    expect(page.locator(".naming")).to_contain_text(f"{before['purple/0.png']} has no name yet")
    assert layout_faults(page, (360, 1280)) + serious_for_axe(page) == []
    edit(page, "Name it…", "Rename", text="plum", done="to plum")
    expect(page.locator(".naming")).to_have_count(0)


def test_enter_takes_a_name_only_if_it_begins_as_typed(page, stored):
    stored.rename("red", "elephant")
    link(page, "Teach").click()
    first = asked(page)
    page.keyboard.type("ant\n")
    said(page, "to ant")
    second = asked(page)
    page.keyboard.type("ele\n")
    said(page, "to elephant")
    assert checked(stored) == dict.fromkeys(first, "ant") | dict.fromkeys(second, "elephant")

    third = asked(page)
    button(page, "Another category…").click()
    page.keyboard.type("lep\n")
    said(page, "to lep")
    assert checked(stored)[third[0]] == "lep"


def test_an_image_that_is_left_out_stays_and_is_asked_about(page, stored):
    link(page, "Teach").click()
    before, (large, *others) = categories(stored), asked(page)
    page.keyboard.type("0fox\n")
    said(page, "Moved 1 image to fox")
    assert (categories(stored) != before).sum() == 1
    assert set(asked(page)) <= set(others)
    page.keyboard.type("owl\n")
    said(page, "to owl")
    assert categories(stored)[large] == "fox"


def test_a_stray_of_a_skipped_group_takes_its_answer_alone(page, stored):
    stored.confirm([f"{colour}/{n}.png" for colour in ("red", "green", "blue") for n in range(12)])
    stored.set_aside([f"purple/{n}.png" for n in range(1, 12)])
    stored.merge(["new-1"], "new-2")
    link(page, "Teach").click()
    while asked(page) != ["purple/0.png"]:
        shown = asked(page)[0]
        button(page, "Skip").click()
        expect(page.locator(".subject")).not_to_have_attribute("alt", shown)
    expect(page.locator(".naming")).not_to_contain_text("type")
    page.keyboard.type("plum\n")
    said(page, "Moved 1 image to plum")
    assert set(categories(stored).filter(like="yellow/")) == {"new-2"}


def test_left_after_right_takes_back_the_skip(page, stored):
    link(page, "Teach").click()
    first = asked(page)
    page.keyboard.press("1")
    said(page, "Confirmed")
    second = asked(page)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".subject")).not_to_have_attribute("alt", second[0])
    page.reload()
    asked(page)
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".subject")).to_have_attribute("alt", second[0])
    assert set(checked(stored)) == set(first)
    page.wait_for_timeout(UNHURRIED)
    page.keyboard.press("ArrowLeft")
    said(page, "Undid: Confirmed")


def test_no_key_answers_a_question_that_is_not_in_sight(page, stored):
    hold_back(page, "pictures")
    page.goto(page.url.replace("step=review", "step=teach"))
    page.reload()
    first = asked(page)
    expect(page.locator(".subjects img[src^='data:image/jpeg']")).to_have_count(len(first))

    held = hold_back(page, "question")
    page.keyboard.press("1")
    wait_in(page, lambda: held)
    page.keyboard.press("2")
    said(page, "That key was not taken")
    held[0].continue_()
    expect(page.locator(".subject")).not_to_have_attribute("alt", first[0])
    assert set(checked(stored)) == set(first)


def test_steady_keys_each_answer_the_image_in_sight_however_slow_the_server(page, stored):
    sample, seen = sign_off(page, stored), []
    held = hold_back(page, "spot_answer", "set_aside")
    for key in ["1", "1", "1", "Backspace", "1", "1"]:
        seen += asked(page)
        page.keyboard.press(key)
        page.wait_for_timeout(UNHURRIED)
    assert seen == sample[:6]
    expect(page.locator(".teach h2")).to_have_text("Spot check: 7 of 50")
    expect(page.locator(".teach")).to_contain_text("counts as a mistake")
    page.keyboard.press("ArrowLeft")
    for number in range(6):
        wait_in(page, lambda: len(held) > number)  # noqa: B023
        held[number].continue_()
    said(page, "Undid: Confirmed")
    assert checked(stored).keys() == set(sample[:5]) and checked(stored)[sample[3]] == "set-aside"
    assert asked(page) == sample[5:6]


def test_an_answer_that_could_not_be_saved_is_asked_again(page, stored):
    sample = sign_off(page, stored)
    held = hold_back(page, "spot_answer")
    page.keyboard.type("11", delay=UNHURRIED)
    expect(page.locator(".teach h2")).to_have_text("Spot check: 3 of 50")
    wait_in(page, lambda: held)
    held[0].abort()
    said(page, "not saved")
    assert asked(page) == sample[:1] and not checked(stored)


def test_typing_the_true_names_in_a_spot_check_is_no_error(page, stored):
    sample = sign_off(page, stored)
    typed = [
        path for colour in ("yellow", "purple") for path in [p for p in sample if colour in p][:2]
    ]
    stored.confirm([path for path in sample if path not in typed])
    for number in range(47, 51):
        expect(page.locator(".teach h2")).to_have_text(f"Spot check: {number} of 50")
        page.keyboard.type(f"{asked(page)[0].split('/')[0]}\n")
        expect(page.locator("dialog")).to_have_count(0)
    expect(page.locator(".sign-off")).to_contain_text("You corrected 0 of 50")
    assert all(path.startswith(f"{name}/") for path, name in categories(stored).items())


def release(page, held):
    """Answer the calls that `hold_back` has kept waiting, and let later ones pass."""
    wait_in(page, lambda: held)
    page.route(CALLS, lambda route: route.continue_())
    for route in held:
        route.continue_()


@pytest.mark.parametrize("before", ["1", "fox\n"])
def test_a_name_that_is_typed_early_counts_whole_or_not_at_all(page, stored, before):
    link(page, "Teach").click()
    first = asked(page)
    held = hold_back(page, "answer")
    page.keyboard.type(f"{before}mule\n")
    said(page, "“mule” was not taken")
    page.keyboard.type("hp")
    page.keyboard.press("Backspace")
    page.keyboard.type("o")
    release(page, held)
    expect(page.locator("dialog input")).to_have_value("ho")
    second = asked(page)
    page.keyboard.type("rse\n")
    said(page, "to horse")
    assert checked(stored).keys() == {*first, *second}
    assert {checked(stored)[path] for path in second} == {"horse"}


def test_a_name_is_lost_whole_if_the_answer_before_it_fails(page, stored):
    link(page, "Teach").click()
    asked(page)
    held = hold_back(page, "answer")
    page.keyboard.type("fox\nho")
    wait_in(page, lambda: held)
    held[0].abort()
    expect(page.locator("dialog")).to_contain_text("not saved")
    page.keyboard.type("rse\n")
    expect(page.locator("dialog input")).to_have_value("fox")
    assert len(held) == 1 and not checked(stored)


def test_a_suggestion_spares_an_image_that_is_left_out(page, stored):
    suggest(page, stored, "fox")
    link(page, "Teach").click()
    before, left_out = categories(stored), asked(page)[1]
    page.locator(".companion").first.click()
    button(page.locator(".naming"), "fox").click()
    said(page, "to fox")
    assert categories(stored)[left_out] == before[left_out]
    assert (categories(stored) == "fox").sum() == 11 and asked(page) == [left_out]


def test_teach_ends_by_saying_what_is_left(page, stored):
    paths = opened(stored).target.paths
    stored.confirm(paths[3:])
    apply_edit(stored, with_flawed, np.arange(60) < 2)
    link(page, "Teach").click()
    assert asked(page) == [paths[2]]
    button(page, "Skip").click()
    expect(page.locator(".teach .empty p")).to_contain_text(["1 image that you", "2 junk images"])
    assert layout_faults(page, (360, 1280)) == []


def test_a_spot_check_stops_early_and_goes_on(page, stored):
    sample = sign_off(page, stored)
    page.keyboard.type("111", delay=UNHURRIED)
    button(page, "Stop here").click()
    expect(page.locator(".sign-off")).to_contain_text("You corrected 0 of 3 random images")
    page.reload()
    expect(page.locator(".interval")).to_be_visible()
    assert layout_faults(page, (360, 1280)) == []
    button(page, "Go on checking").click()
    assert asked(page) == sample[3:4]
    page.keyboard.press("1")
    said(page, "Confirmed")
    expect(page.locator(".so-far")).to_contain_text("By the first 3 answers, between")
