"""Saying what matters in the page: names, words, several kinds, and whole categories."""

from dataclasses import replace

import numpy as np
from browsing import button, card, choose, edit, link, open_card, said, showing
from looking import layout_faults, serious_for_axe
from playwright.sync_api import expect
from projects import apply_edit, categories


def colours_in(stored, name):
    found = categories(stored)
    return {path.split("/")[0] for path in found.index[found == name]}


def test_the_first_screen_previews_each_names_images_and_keeps_what_was_typed(
    server, new_page, target
):
    page = new_page()
    page.goto(server.url)
    page.get_by_label("What are these pictures of?").fill("a {} circle")
    page.get_by_label("Which categories do you expect?").fill("yellow, <b>purple</b>, red")
    button(page, "Preview each name's images").click()
    said(page, "Add the images to sort first")
    choose(page, "target", target)
    button(page, "Preview each name's images").click()
    names = page.locator(".name-previews strong")
    expect(names).to_have_text(["yellow", "<b>purple</b>", "red"], timeout=200_000)
    expect(page.locator(".name-previews img")).to_have_count(12)
    assert layout_faults(page, (360, 1280)) + serious_for_axe(page) == []
    page.reload()
    expect(page.get_by_label("What are these pictures of?")).to_have_value("a {} circle")


def test_a_class_is_added_and_a_category_split_by_words(page, stored):
    edit(page, "Add a class by name…", "Add", "yellow circle", done="which took 12 images")
    assert colours_in(stored, "yellow circle") == {"yellow"}
    stored.merge(["green"], "red")
    open_card(page, "red")
    showing(page, "red", 24)
    edit(page, "Split", "Split", "red disc, green disc", done="Split red into")
    expect(card(page, "green disc")).to_be_visible()
    assert [colours_in(stored, f"{c} disc") for c in ("red", "green")] == [{"red"}, {"green"}]


def test_a_mixed_group_is_sorted_in_one_grid_and_one_undo_takes_it_back(page, stored):
    stored.merge(["new-1"], "new-2")
    before = categories(stored)
    link(page, "Teach").click()
    button(page, "These are several kinds…").click()
    expect(page.locator(".kind")).to_have_count(24)
    assert layout_faults(page, (360, 1280)) + serious_for_axe(page) == []
    for colour, name in (("yellow", "lemon"), ("purple", "plum")):
        for place in range(3):
            page.locator(f".kind:has(img[alt^={colour}])").nth(place).click()
        page.get_by_placeholder("Another name").fill(name)
        page.keyboard.press("Enter")
    button(page, "Save 6 answers").click()
    said(page, "and 18 more followed")
    assert [colours_in(stored, name) for name in ("lemon", "plum")] == [{"yellow"}, {"purple"}]
    edit(page, "Undo", done="Undid: Sorted 6 images")
    assert categories(stored).equals(before)


def with_red_in_two(stored):
    """As the model itself might have left it."""
    is_red = categories(stored).index.str.startswith("red/")
    stored.split("red")
    names = categories(stored)
    (new,) = set(names[is_red]) - {"red"}

    def by_the_model(now):
        return replace(now, placed=np.zeros_like(now.placed))

    apply_edit(stored, by_the_model)
    return new


def test_a_category_that_may_be_a_class_is_asked_about_as_a_whole(page, stored):
    new = with_red_in_two(stored)
    link(page, "Teach").click()
    expect(page.locator(".pair h3")).to_contain_text(f"{new} looks like red")
    assert layout_faults(page, (360, 1280)) + serious_for_axe(page) == []
    edit(page, "Yes, merge them", done=f"Merged {new}")
    assert list(categories(stored)).count("red") == 12
    expect(page.locator(".pair")).to_have_count(0)


def test_two_categories_that_differ_are_not_asked_about_again(page, stored):
    with_red_in_two(stored)
    link(page, "Teach").click()
    button(page, "No, they differ").click()
    page.reload()
    button(page, "These are several kinds…").wait_for()
    expect(page.locator(".pair")).to_have_count(0)
