"""What the page shows of training, and training again from it."""

from browsing import button, drop, start
from helpers import target_files, write
from playwright.sync_api import expect
from projects import accept_changes, opened

LONG = {"timeout": 180_000}


def test_the_train_step_says_what_training_did(page):
    page.get_by_role("link", name="Train").click()
    expect(page.locator(".account")).to_contain_text("6 labelled images that were held out")
    expect(page.locator(".curve.accuracy")).to_contain_text("100% → 100%")


def test_a_long_run_shows_a_first_look_that_says_it_is_one(server, new_page, source, tmp_path):
    page = new_page()
    page.goto(server.url)
    drop(page, "source", source)
    drop(page, "target", write(tmp_path / "pile", target_files(90, first=3000)))
    page.get_by_text("More settings").click()
    page.get_by_label("Other settings").fill("train.steps=100000")
    start(page)
    look = page.locator(".first-look")
    expect(look).to_contain_text("Provisional, from 100 of the images: 3 known classes", **LONG)
    page.reload()
    expect(look.locator("figure", has_text="blue").locator("img")).to_have_count(4)
    expect(look).to_contain_text("A new category")
    button(page, "Cancel").click()
    expect(look).to_have_count(0)


def test_training_again_can_be_stopped_and_undone(page, stored):
    stored.confirm("red/0.png")
    stored.retrain({"train.steps": 5})
    facts = opened(stored).model_folder / "training.json"
    facts.write_text(facts.read_text().replace('"steps": 5,', '"steps": 100000,'))
    accept_changes(stored)
    page.reload()
    page.get_by_role("button", name="Train again…").click()
    expect(page.get_by_role("dialog")).to_contain_text("the 1 image that you checked", **LONG)
    expect(page.get_by_role("button", name="Thoroughly, about")).to_be_visible()
    page.get_by_role("button", name="As before, about").dblclick()
    expect(page.locator(".curve.accuracy")).to_be_visible(**LONG)
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator(".retraining")).to_contain_text("You can go on working")
    page.get_by_role("link", name="Details").click()
    page.get_by_role("button", name="Stop training and keep the best").click(**LONG)
    expect(page.locator(".account")).to_contain_text("Training was stopped at step", **LONG)

    page.get_by_role("link", name="Review the result").click()
    expect(page.get_by_text("Retrain, which moved")).to_be_visible()
    page.locator(".head").get_by_role("button", name="Undo").click()
    expect(page.get_by_text("Undid: Retrain")).to_be_visible()
    assert opened(stored).course["planned"] == 7
    page.get_by_role("link", name="Your runs").click()
    expect(page.locator(".run")).to_have_count(1)
