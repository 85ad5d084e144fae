"""The loop in the page: answering, confirming, refitting and signing off."""

import re

from browsing import button, card, edit, link, open_card, said, showing, shown_paths
from looking import layout_faults, serious_for_axe
from playwright.sync_api import expect
from projects import opened


def asked(page):
    """The question's images that an answer would be for."""
    images = page.locator(".subject, .companion[aria-pressed=true] img")
    images.first.wait_for()
    return images.evaluate_all("(images) => images.map((image) => image.alt)")


def checked(stored):
    table = stored.assignments().query("checked")
    return dict(zip(table["path"], table["category"], strict=True))


def test_typing_names_a_group_and_one_key_answers_one(page, stored):
    link(page, "Teach").click()
    expect(page.locator(".naming")).to_contain_text("has no name yet")
    left_out = asked(page)[1]
    page.locator(".companion").first.click()
    group = asked(page)
    assert layout_faults(page, (360, 768, 900, 1920)) + serious_for_axe(page) == []
    page.keyboard.type("Fox 2\n")
    said(page, "to Fox 2")
    assert checked(stored) == dict.fromkeys(group, "Fox 2")
    assert stored.assignments().set_index("path")["category"][left_out].startswith("new-")
    expect(page.locator(".teach")).to_contain_text(f"{len(group)} of 60 images checked")

    second = asked(page)
    assert second == [left_out]
    page.keyboard.press("ArrowRight")
    expect(page.locator(".subject")).not_to_have_attribute("alt", second[0])
    third = asked(page)
    page.reload()
    assert asked(page) == third
    name = page.locator(".choice strong").first.inner_text()
    page.keyboard.type("11")
    said(page, "Confirmed")
    assert checked(stored) == dict.fromkeys(group, "Fox 2") | dict.fromkeys(third, name)
    page.keyboard.press("ArrowLeft")
    said(page, "Undid: Confirmed")
    assert asked(page) == third


def test_an_answer_to_a_question_that_has_since_changed_is_refused(page, stored):
    link(page, "Teach").click()
    first = asked(page)[0]
    button(page, "Another category…").click()
    stored.confirm([first])
    page.get_by_role("option").get_by_text("blue").click()
    said(page, "changed elsewhere")
    assert list(checked(stored)) == [first]


def test_confirming_a_card_and_a_page_and_moving_a_sub_group(page, stored):
    stored.merge(["new-1"], "red")
    open_card(page, "red")
    showing(page, "red", 24)
    page.locator(".subgroup a").last.click()
    expect(page.locator(".total")).to_contain_text("of 24 images")
    strays = shown_paths(page)
    assert len({path.split("/")[0] for path in strays}) == 1
    page.locator(".subgroup button").last.click()
    page.get_by_role("option").get_by_text("blue").click()
    said(page, "to blue")
    showing(page, "red", 24 - len(strays))
    assert checked(stored) == dict.fromkeys(strays, "blue")
    expect(card(page, "blue").locator(".checked")).to_have_text(f"✓ {len(strays)}")

    open_card(page, "green")
    edit(page, "Confirm all", done="Confirmed 12 images in green")
    expect(card(page, "green").locator(".checked")).to_have_text("✓ all")


def test_needs_review_is_a_shortlist_that_empties(page, stored):
    stored.split("red", 4)
    table = stored.assignments()
    doubtful = set(table.query("confidence < 0.7")["path"])
    assert 0 < len(doubtful) < 30
    link(page, f"Needs review {len(doubtful)}").click()
    showing(page, "Needs review", len(doubtful))
    edit(page, "Confirm page", done="Confirmed")
    assert set(checked(stored)) == doubtful
    stored.confirm(
        stored.assignments().query("confidence < 0.7 or path.str.contains('red')")["path"]
    )
    expect(page.locator(".gallery")).to_contain_text("No doubtful image is left")


def test_refit_shows_what_it_moved_and_one_undo_takes_it_back(page, stored):
    name = stored.assignments().set_index("path")["category"]["purple/0.png"]
    stored.move([f"purple/{number}.png" for number in range(9)], "plum")
    stored.confirm([f"{c}/{n}.png" for c in ("red", "green", "blue") for n in range(6)])
    before = stored.assignments()["category"]
    expect(page.locator(".head")).to_contain_text("27 checked")
    edit(page, "Refit to my corrections", done="Refit, which moved")
    after = stored.assignments()
    moved = set(after["path"][after["category"] != before])
    showing(page, "Moved by cdad", len(moved))
    assert set(shown_paths(page)) == moved
    expect(page.locator(".tile").first).to_contain_text(f"was {name}")
    edit(page, "Undo", done="Undid: Refit")
    showing(page, "All images")
    assert stored.assignments()["category"].equals(before)


def test_a_spot_check_ends_in_an_interval(page, stored):
    link(page, "Sign off").click()
    edit(page, "Check 50 random images", done="Drew 50 images")
    assert layout_faults(page, (360, 1280)) + serious_for_axe(page) == []
    sample = stored.spot_check(50)
    assert asked(page) == sample[:1]
    stored.confirm(sample[2:])
    expect(page.locator(".teach h2")).to_have_text("Spot check: 49 of 50")
    page.keyboard.press("2")
    expect(page.locator(".teach h2")).to_have_text("Spot check: 50 of 50")
    assert not opened(stored).assignments().asked.any()
    page.keyboard.press("1")

    expect(page.locator(".sign-off")).to_contain_text("You corrected 1 of 50")
    low, high = map(float, re.findall(r"[\d.]+", page.locator(".interval").inner_text()))
    quality = stored.quality(goal=1)
    assert low <= 100 * quality["low"] < low + 0.1 and high >= 100 * quality["high"]
    page.get_by_label("My goal").fill("100")
    expect(page.locator(".verdict")).to_contain_text(f"about {quality['checks_needed']} more check")
    page.get_by_label("My goal").fill("80")
    page.reload()
    expect(page.locator(".verdict")).to_have_text("Your goal of 80% is met.")
    assert layout_faults(page, (360, 1280)) + serious_for_axe(page) == []
