"""An action touches only what the person can see, once, and says how it went."""

import numpy as np
import pytest
from browsing import (
    CALLS,
    button,
    card,
    csv,
    doubt_all,
    edit,
    hold_back,
    link,
    name_of,
    open_card,
    said,
    showing,
    shown_paths,
    wait_in,
)
from playwright.sync_api import expect


def corrected(run):
    table = run.assignments().query("origin == 'user'")
    return dict(zip(table["path"], table["category"], strict=True))


def test_an_image_that_leaves_the_view_leaves_the_selection(page, stored):
    open_card(page, "new-1")
    button(page, "Select all").click()
    edit(page, "Split", "Split", done="Split new-1")
    left = len(shown_paths(page))
    assert left < 12
    expect(page.locator(".selection strong")).to_have_text(f"{left} selected")
    edit(page, "Undo", done="Undid")

    doubt_all(stored)
    link(page, "Needs review").click()
    showing(page, "Needs review", 60)
    expect(page.locator(".selection")).to_have_count(0)
    kept, *others = shown_paths(page)[:3]
    page.locator(".pick").nth(0).click()
    page.locator(".pick").nth(2).click(modifiers=["Shift"])
    button(page.locator(".tile").first, "Confirm").click()
    expect(page.locator(".selection strong")).to_have_text("2 selected")
    edit(page, "Set aside", done="Set 2 images aside")
    placed = corrected(stored)
    assert placed.pop(kept) != "set-aside"
    assert placed == dict.fromkeys(others, "set-aside")


def test_an_edit_against_what_has_since_changed_is_refused(page, stored):
    open_card(page, "red")
    path = shown_paths(page)[0]
    page.locator(".pick").first.click()
    button(page, "Move to…").click()
    stored.move([path], "blue")
    page.get_by_role("option").get_by_text("green").click()
    said(page, "was moved elsewhere")
    showing(page, "red", 11)
    expect(page.locator("dialog, .selection")).to_have_count(0)

    button(page, "Merge").click()
    stored.move(["green/0.png"], "red")
    page.get_by_role("option").get_by_text("blue").click()
    said(page, "“red” were changed elsewhere")
    assert corrected(stored) == {path: "blue", "green/0.png": "red"}


def test_a_selection_that_another_tab_shrinks_says_so(page, stored):
    open_card(page, "red")
    button(page, "Select all").click()
    stored.move(["red/0.png", "red/1.png"], "blue")
    expect(page.locator(".selection strong")).to_have_text("10 selected")
    said(page, "2 images are no longer selected")


def test_confirm_all_confirms_only_what_the_view_holds(page, stored):
    stored.merge(["new-1"], "red")
    open_card(page, "red")
    showing(page, "red", 24)
    page.locator(".subgroup a").last.click()
    expect(page.locator(".total").first).to_contain_text("of 24 images")
    subgroup = shown_paths(page)
    edit(page, "Confirm all", done=f"Confirmed {len(subgroup)} image")

    open_card(page, "green")
    page.get_by_label("Search", exact=True).fill("green/1")
    showing(page, "green", 3)
    filtered = shown_paths(page)
    page.locator(".pick").first.focus()
    page.keyboard.press("w")
    said(page, "Confirmed 3 images in green")
    assert set(stored.assignments().query("checked")["path"]) == {*subgroup, *filtered}


def test_the_map_marks_the_lassoed_images_only_while_the_gallery_shows_them(page, stored):
    def marks(rows):
        script = """(rows) => !document.querySelector(".plot .selectionlayer path") &&
          `${document.querySelector(".plot")._fullData
            .flatMap((trace) => [...(trace.selectedpoints ?? [])].map((n) => trace.customdata[n]))
            .sort((a, b) => a - b)}` === `${rows}`"""
        page.wait_for_function(script, arg=rows)

    page.locator(".map-labels span").first.wait_for()
    box = page.locator(".plot").bounding_box()
    corners = [(0.01, 0.02), (0.5, 0.02), (0.5, 0.98), (0.01, 0.98)]
    for number, (x, y) in enumerate(corners):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        if not number:
            page.mouse.down()
    page.mouse.up()
    showing(page, "Lassoed on the map")
    rows = sorted(page.locator(".tile").evaluate_all("(all) => all.map((t) => +t.dataset.row)"))
    marks(rows)
    open_card(page, "red")
    marks([])
    page.go_back()
    showing(page, "Lassoed on the map", len(rows))
    page.locator(".pick").first.click()
    edit(page, "New category…", "Create", text="fox", done="to fox")
    marks(rows)
    button(page, "Select all").click()
    edit(page, "Move to…", option="fox", done=f"{len(rows)} images to fox")
    showing(page, "All images", 60)
    marks([])


def test_a_double_click_or_a_second_enter_does_nothing_more(page, stored):
    doubt_all(stored)
    link(page, "Needs review").click()
    showing(page, "Needs review", 60)
    first, second = shown_paths(page)[:2]
    button(page.locator(".tile").first, "Confirm").click()
    said(page, "Confirmed")
    showing(page, "Needs review", 59)
    page.mouse.down(click_count=2)  # The next tile's Confirm has slid under the pointer.
    page.mouse.up(click_count=2)

    page.locator(".pick").first.click()
    button(page, "New category…").click()
    page.locator("dialog input").fill("fox")
    held = hold_back(page, "create")
    page.keyboard.down("Enter")
    wait_in(page, lambda: held)
    button(page.locator("dialog"), "Create").click(force=True)
    held[0].continue_()
    said(page, "Moved 1 image to fox")
    page.keyboard.down("Enter")  # The key is still down, and the focus is now on a tile.
    page.keyboard.up("Enter")
    assert (len(held), "image=" in page.url) == (1, False)
    assert corrected(stored).keys() == {first, second}


def test_a_dialog_that_is_sent_while_an_edit_is_saved_waits_its_turn(page, stored):
    doubt_all(stored)
    link(page, "Needs review").click()
    showing(page, "Needs review", 60)
    paths, held = shown_paths(page), hold_back(page, "confirm")
    button(page.locator(".tile").first, "Confirm").click()
    wait_in(page, lambda: held)
    page.locator(".pick").nth(1).click()
    button(page, "New category…").click()
    page.locator("dialog input").fill("fox")
    page.keyboard.press("Enter")
    held[0].continue_()
    said(page, "Moved 1 image to fox")
    assert corrected(stored).keys() == set(paths[:2])


def test_keys_that_are_pressed_while_an_edit_is_saved_wait_their_turn(page, stored):
    paths, held = shown_paths(page), hold_back(page, "confirm")
    for key in ("g", "k", "k", "ArrowRight", "a"):
        page.keyboard.press(key)
    wait_in(page, lambda: held)
    held[0].continue_()
    said(page, "Set 1 image aside")
    assert len(held) == 1 and corrected(stored).keys() == set(paths[:2])


def test_after_a_network_cut_the_page_says_what_was_lost_and_recovers(page, stored):
    page.locator(".pick").first.click()
    page.route(CALLS, lambda route: route.abort())
    edit(page, "Set aside", done="That change was not saved")
    expect(page.locator(".connection")).to_contain_text("not answering")
    card(page, "green").locator("strong").click()
    assert not corrected(stored)
    page.unroute(CALLS)
    showing(page, "green", 12)
    expect(page.locator(".connection")).to_have_count(0)
    expect(page.locator(".tile img[src^='data:image/jpeg']")).to_have_count(12)

    def lose_the_answer(route):
        if name_of(route) == "confirm":
            route.fetch()
            route.abort()
        else:
            route.continue_()

    page.route(CALLS, lose_the_answer)
    page.locator(".pick").first.click()
    edit(
        page, "Confirm", done="Saved after all. The last change is now: Confirmed 1 image in green"
    )


def test_names_that_are_taken_or_refused(page, stored):
    open_card(page, "new-1")
    dialog = page.locator("dialog")
    button(page, "Rename").click()
    for typed, why in (("set-aside", "is kept for"), ("RED", "already a category called “red”")):
        dialog.locator("input").fill(typed)
        button(dialog, "Rename").click()
        expect(dialog).to_contain_text(why)
        expect(dialog.locator("input")).to_have_value(typed)
    button(dialog, "Merge into “red”").click()
    showing(page, "red", 24)
    edit(page, "Rename", "Rename", text="Red", done="Renamed red to Red")

    page.locator(".pick").first.click()
    button(page, "Move to…").click()
    expect(dialog.get_by_role("option")).to_have_count(3)
    expect(dialog.locator("[aria-selected=true]")).to_have_count(0)
    page.keyboard.press("Enter")
    button(dialog, "Cancel").click()
    edit(page, "New category…", "Create", text="Blue", done="Renamed red")
    button(dialog, "Move to “blue”").click()
    said(page, "Moved 1 image to blue")


def test_empty_categories_and_bringing_back(page, stored):
    before = stored.assignments()["category"]
    for name in ("fox", "owl", "red"):
        stored.move(["red/0.png"], name)
    expect(page.locator(".cards h3")).to_have_text(
        ["2 new categories", "3 known classes", "2 with no images"]
    )
    expect(page.locator(".summary")).to_have_text("3 known classes found, 2 new")
    open_card(page, "fox")
    edit(page, "Delete", done="Deleted fox")
    open_card(page, "owl")
    edit(page, "Merge", option="red", done="Merged owl into red")

    open_card(page, "new-2")
    button(page, "Select all").click()
    edit(page, "Set aside", done="Set 12 images aside")
    expect(page.locator(".card")).to_have_count(4)
    link(page, "Set aside").click()
    expect(page.locator(".tile").first).to_contain_text("from new-2")
    button(page.locator(".tile").first, "Bring back").click()
    said(page, "Brought 1 image back to new-2")
    button(page, "Select all").click()
    edit(page, "Bring back", done="Brought 11 images back to new-2")
    assert stored.assignments()["category"].equals(before)


def test_a_whole_review_by_keyboard(page, stored):
    def focused():
        return page.locator(".tile:has(:focus)")

    def press(*keys, done=None):
        for key in keys:
            page.keyboard.press(key)
        if done:
            said(page, done)

    press("?")
    expect(page.locator("dialog")).to_contain_text("Set it aside")
    press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    press("c", "g", "r", "Enter")
    showing(page, "green", 12)
    paths = shown_paths(page)
    expect(focused()).to_have_attribute("title", paths[0])
    press("ArrowRight")
    expect(focused()).to_have_attribute("title", paths[1])
    press("Enter")
    expect(page.locator(".inspector")).to_be_focused()
    press("Escape")
    expect(focused()).to_have_attribute("title", paths[1])
    press("a", done="Set 1 image aside")
    expect(focused()).to_have_attribute("title", paths[2])
    press("Shift+ArrowRight", "m", "b", "l", "Enter", done="Moved 2 images to blue")
    expect(focused()).to_have_attribute("title", paths[4])
    press("k", done="Confirmed 1 image")
    press("u", done="Undid: Confirmed")
    expect(focused()).to_have_attribute("title", paths[4])
    press("ArrowDown")
    assert paths.index(focused().get_attribute("title")) > 5
    press("F2", "f", "r", "o", "g", "Enter", done="Renamed green to frog")
    expect(focused()).to_have_count(1)
    assert corrected(stored) == {paths[1]: "set-aside", paths[2]: "blue", paths[3]: "blue"}

    press("c", "b", "l", "Enter")
    showing(page, "blue", 14)
    expect(focused()).to_have_count(1)
    button(page, "Undo").focus()
    press("Space", done="Undid: Renamed")
    expect(button(page, "Undo")).to_be_focused()


def test_certainty_follows_a_merge_that_makes_no_sense(page, stored):
    def certainty():
        shown = page.locator(".tile .sorted .muted").all_inner_texts()
        return np.mean([int(text.rstrip("%")) for text in shown])

    page.get_by_label("Search", exact=True).fill("purple/")
    showing(page, "All images", 12)
    before, name = certainty(), stored.assignments().set_index("path")["category"]["purple/0.png"]
    stored.merge([name], "green")
    expect(page.locator(".tile").first).to_contain_text("green")
    after = csv(page).filter(like="purple/", axis=0)["confidence"].mean()
    assert certainty() == pytest.approx(100 * after, abs=1)
    assert certainty() < before


def test_fewer_and_more_spare_a_name_and_undo_each_other(page, stored):
    stored.rename("new-1", "fox")
    expect(card(page, "fox")).to_be_visible()
    before = stored.assignments()["category"]
    edit(page, "More", done="new-2")
    expect(page.locator(".summary")).to_contain_text("3 new")
    assert (stored.assignments()["category"] == "fox").equals(before == "fox")
    button(page, "Fewer").click()
    expect(page.locator(".summary")).to_contain_text("2 new")
    said(page, "new-2")
    assert stored.assignments()["category"].equals(before)


def test_with_everything_set_aside_the_page_gives_no_figure(page, stored):
    stored.set_aside(stored.assignments()["path"])
    expect(page.locator(".summary")).to_contain_text("0 known classes")
    for step, sign in (("Review", ".head"), ("Teach", ".teach"), ("Sign off", ".sign-off")):
        link(page, step).first.click()
        expect(page.locator(sign)).to_contain_text("set aside")
        expect(page.locator(sign)).not_to_contain_text("%")
    link(page, "Export").first.click()
    expect(page.locator(".score strong")).to_have_text(["–"] * 4)
