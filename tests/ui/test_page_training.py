"""What the page shows of training, and training again from it."""

import re

from browsing import button, call, card, drop, edit, finished, link, open_card, showing, start
from helpers import target_files, write
from playwright.sync_api import expect
from projects import accept_changes, opened

import cdad
from cdad.jobs.job import Job

LONG = {"timeout": 180_000}


def test_the_train_step_says_what_training_did(page):
    page.get_by_role("link", name="Train").click()
    expect(page.locator(".account")).to_contain_text("6 labelled images that were held out")
    expect(page.locator(".curve.accuracy")).to_contain_text("100% → 100%")


def test_a_run_that_was_told_not_to_train_can_train_compare_and_go_back(
    server, new_page, source, target
):
    page = new_page()
    page.goto(server.url)
    drop(page, "source", source)
    drop(page, "target", target)
    page.get_by_label("Training", exact=True).select_option("no")
    start(page)
    finished(page)
    link(page, "Train").click()
    expect(page.locator(".skipped-stage")).to_have_count(2)
    expect(page.locator(".run-settings")).to_have_text("told not to train")
    button(page, "Train now…").click()
    page.get_by_role("button", name="Train, about").click()
    expect(page.locator(".comparison")).to_contain_text("Nothing says yet which", **LONG)
    expect(page.locator(".skipped-stage")).to_have_count(0)
    expect(page.locator(".small-map svg")).to_have_count(2, **LONG)
    button(page, "Use the untrained result").click()
    expect(button(page, "Train now…")).to_be_visible(**LONG)
    link(page, "Review the result").click()
    page.locator(".head").get_by_role("button", name="Undo").click()
    expect(page.get_by_text("Undid: Used the untrained result")).to_be_visible()
    link(page, "Your runs").click()
    expect(page.locator(".run")).to_contain_text("Trained · about")


def test_what_moved_opens_those_images_and_another_run_can_be_compared(page, server, stored, run):
    Job.create(server.home / "runs", {"owner": "local", "name": "Second"}, {"run": run.path})
    stored.move(["red/0.png", "red/1.png"], "blue")
    link(page, "Train").click()
    expect(page.locator(".verdict")).to_contain_text("Of 2 checked images")
    page.get_by_label("Compare with").select_option(index=1)
    page.reload()
    expect(page.locator(".moves")).to_contain_text("The other run")
    page.get_by_role("link", name="Show the 2 images from red to blue").click()
    showing(page, "From red to blue", 2)


def test_the_inspector_says_why_and_the_hole_and_the_companion_can_be_chosen(page):
    open_card(page, "red")
    page.get_by_text("Its typical images").click()
    page.get_by_label("Inspect this typical image").first.click(**LONG)
    expect(page.locator(".reason")).to_contain_text("It is in red because")
    page.get_by_label("Why not another category").select_option(label="Why not blue?")
    expect(page.locator(".inspector .grad-cam")).to_have_count(2)
    page.get_by_role("button", name="Enlarge").click()
    fill = page.locator("dialog .fill").nth(1)
    before = fill.get_attribute("src")
    page.locator(".holed").click(position={"x": 5, "y": 5})
    expect(page.locator(".hole")).to_have_attribute("style", "left:0%;top:0%")
    expect(fill).not_to_have_attribute("src", before)
    page.get_by_label("Companions").select_option(label="blue")
    button(page, "Companion 12").click()
    expect(page.get_by_role("dialog")).to_contain_text("From your choice")


def test_a_result_is_scored_against_a_column(page, stored, tmp_path):
    rows = [f"{path},{'warm' if path[0] in 'ry' else 'cold'}" for path in target_files()]
    (tmp_path / "table.csv").write_text("\n".join(["file,tone", *rows]))
    stored.add_metadata(tmp_path / "table.csv")
    link(page, "Export").click()
    expect(page.locator(".score").first).to_contain_text("100.0%")
    page.get_by_label("True classes", exact=True).select_option(label="tone")
    expect(page.locator(".score").first).to_contain_text("40.0%")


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


def test_the_first_images_can_be_reviewed_while_the_run_goes_on(server, new_page, source, tmp_path):
    page = new_page()
    page.goto(server.url)
    drop(page, "source", source)
    drop(page, "target", write(tmp_path / "pile", target_files(110, first=5000)))
    page.get_by_text("More settings").click()
    page.get_by_label("Other settings").fill("train.steps=100000\ntrain.max_images=124")
    start(page)
    link(page, "Review the first images").click(**LONG)
    expect(page.locator(".early")).to_contain_text("The others are still being sorted")
    expect(page.locator(".head")).to_contain_text("100 images")
    expect(link(page, "Counts")).to_be_disabled()
    run = re.search("run=(\\w+)", page.url)[1]
    assert "has not finished" in call(page, "score", run=run)["error"]
    open_card(page, "new-1")
    edit(page, "Rename", "Rename", "lemon", done="Renamed")

    call(page, "enough", run=run)
    expect(page.locator(".message")).to_contain_text("Kept your work on the first 100", **LONG)
    expect(page.locator(".head")).to_contain_text("550 images")
    expect(page.locator(".early")).to_have_count(0)
    table = cdad.Run.open(Job(server.home / "runs" / run).run_path).assignments()
    lemons = table[table["category"] == "lemon"]
    assert lemons["subfolder"].value_counts().tolist() == [110]
    # Those that fit nothing have a card of their own.
    fitting = (lemons["flag"] != "no-fit").sum()
    expect(card(page, "lemon")).to_contain_text(str(fitting))
