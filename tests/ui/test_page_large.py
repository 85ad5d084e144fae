"""A hundred categories, and enough images for the WebGL map."""

import itertools

import numpy as np
import pytest
from browsing import button, card, finished, said, showing
from helpers import encoded, write
from looking import layout_faults, overlapping_labels
from PIL import Image
from playwright.sync_api import expect

import cdad
from cdad.jobs.job import Job

SHADES = list(itertools.product(range(20, 250, 55), repeat=3))[:100]


def swatches(classes, each, seed):
    rng = np.random.default_rng(seed)
    return {
        f"Arla-Ecological-Sour-Cream-{number}/{copy}.png": encoded(
            Image.fromarray(np.uint8(shade + rng.integers(-9, 9, (8, 8, 3)))).resize((32, 32))
        )
        for number, shade in enumerate(SHADES[:classes])
        for copy in range(each)
    }


@pytest.fixture(scope="module")
def large(tmp_path_factory, tiny):
    root = tmp_path_factory.mktemp("large")
    source, target = write(root / "a", swatches(60, 2, 0)), write(root / "b", swatches(100, 16, 1))
    return cdad.discover(source, target, root / "run", tiny, clusters=100)


@pytest.fixture
def page(server, large, new_page):
    job = Job.create(server.home / "runs", {"owner": "local", "name": "Many"}, {"run": large.path})
    page = new_page()
    page.set_viewport_size({"width": 1440, "height": 900})
    page.goto(f"{server.url}#run={job.id}")
    finished(page)
    return page


def test_finding_a_category_among_a_hundred(page):
    names, name = page.locator(".card strong"), "Arla-Ecological-Sour-Cream-42"
    assert names.count() >= 100
    assert page.locator(".tile").first.bounding_box()["y"] < 350
    assert max(box.bounding_box()["height"] for box in page.locator(".card").all()[::10]) < 50
    assert layout_faults(page, widths=[360, 1024, 1440]) == []

    page.get_by_label("Order of the categories").select_option("name")
    page.get_by_label("Find a category").fill("sour 2")
    numbers = [int(text.rpartition("-")[2]) for text in names.all_inner_texts()]
    assert sorted(numbers) == [number for number in range(60) if "2" in str(number)]
    assert numbers.index(2) < numbers.index(12) < numbers.index(20)
    expect(card(page, name).locator("img.example[src^='data:image/jpeg']")).to_be_visible()

    small = page.locator(".tile").first.bounding_box()["width"]
    page.get_by_label("Tile size").press("End")
    page.reload()
    assert page.locator(".tile").first.bounding_box()["width"] > 1.5 * small

    page.locator(".pick").first.click()
    button(page, "Move to…").click()
    page.keyboard.type("cream 42")
    offered = page.locator("dialog").get_by_role("option").first
    expect(offered).to_contain_text(name)
    expect(offered.locator("img.example[src^='data:image/jpeg']")).to_be_visible()
    page.keyboard.press("Enter")
    said(page, name)

    button(page, "Select page").click()
    button(page, "Select all 1,600").click()
    expect(page.locator(".selection strong")).to_contain_text("1,600 selected, on 27 pages")
    first = page.locator(".tile").first.get_attribute("data-row")
    button(page, "Next").click()
    expect(page.locator(".tile").first).not_to_have_attribute("data-row", first)
    expect(page.locator(".selection strong")).to_contain_text("1,600 selected, on 27 pages")


def test_the_webgl_map_zooms_resets_lassoes_and_folds_away(page):
    def drag(*corners):
        box = page.locator(".plot").bounding_box()
        spots = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in corners]
        page.mouse.move(*spots[0])
        page.mouse.down()
        for spot in spots[1:]:
            page.mouse.move(*spot, steps=3)
        page.mouse.up()

    plot = "document.querySelector('.plot')"
    expect(page.locator(".map")).to_have_count(0)
    button(page, "Show map").click()
    page.locator(".map-labels span").first.wait_for()
    assert set(page.evaluate(f"{plot}.data.map((trace) => trace.type)")) == {"scattergl"}
    assert page.locator(".map-labels span:visible").count() > 10
    assert overlapping_labels(page) == []

    whole = page.evaluate(f"{plot}.layout.xaxis.range")
    page.get_by_label("Dragging").select_option("zoom")
    page.wait_for_function(f"{plot}.layout.dragmode == 'zoom'")
    drag((0.3, 0.2), (0.7, 0.8))
    page.wait_for_function(f"(whole) => {plot}.layout.xaxis.range[0] > whole[0]", arg=whole)
    assert overlapping_labels(page) == []
    button(page, "Reset zoom").click()
    page.wait_for_function(f"{plot}.layout.xaxis.autorange")
    assert page.evaluate(f"{plot}.layout.xaxis.range") == pytest.approx(whole)

    page.get_by_label("Dragging").select_option("lasso")
    page.wait_for_function(f"{plot}.layout.dragmode == 'lasso'")
    drag((0.02, 0.02), (0.5, 0.02), (0.5, 0.98), (0.02, 0.98))
    showing(page, "Lassoed on the map")
    assert 0 < int(page.locator(".total").inner_text().split()[0].replace(",", "")) < 1600
    button(page, "Hide map").click()
    expect(page.locator(".map")).to_have_count(0)
