"""The address holds the person's place, and the page follows the server."""

import subprocess
import sys

from browsing import button, call, card, edit, finished, link, open_card, showing, shown_paths
from playwright.sync_api import expect

import cdad


def test_reload_back_forward_and_a_pasted_address(page, new_page):
    open_card(page, "red")
    page.get_by_label("Search", exact=True).press_sequentially("/1")
    showing(page, "red", 3)
    page.locator(".look").first.click()
    expect(page.locator(".inspector")).to_contain_text(shown_paths(page)[0])
    inspecting, paths = page.url, shown_paths(page)
    link(page, "Export").click()
    page.reload()
    expect(page.locator(".export")).to_be_visible()

    page.go_back()
    expect(page.locator(".inspector")).to_contain_text(paths[0])
    assert shown_paths(page) == paths
    for _ in range(2):
        page.go_back()
    showing(page, "red", 12)
    expect(page.get_by_label("Search", exact=True)).to_have_value("")
    page.go_back()
    showing(page, "All images", 60)
    page.go_forward()
    showing(page, "red", 12)

    for tab in (page, new_page()):
        tab.goto(inspecting)
        showing(tab, "red", 3)
        expect(tab.locator(".inspector")).to_contain_text(paths[0])
    page.goto(f"{inspecting.split('&category')[0]}&category=x&page=99&image=9999&sort=no&like=-")
    showing(page, "All images", 60)


def test_the_score_and_the_lists_follow_the_server(page, job, new_page):
    link(page, "Export").click()
    expect(page.locator(".score").last).to_contain_text("60.0%")  # Two have no name yet.
    expect(page.locator(".confusion tr")).to_have_count(6)
    cdad.Run.open(job.run_path).move([f"red/{number}.png" for number in range(6)], "blue")
    expect(page.locator(".score").last).to_contain_text("50.0%")

    other = new_page(beside=page)
    other.goto(page.url.replace("export", "runs"))
    expect(other.locator(".run")).to_contain_text("60 images: 3 known classes found, 2 new")
    button(other, "Delete").click()
    button(other.locator("dialog"), "Delete").click()
    expect(page.locator(".error")).to_contain_text("It was deleted")
    link(page, "See your runs").click()
    expect(page.locator(".runs")).to_contain_text("No runs yet")


def test_a_cancelled_demo_is_not_the_landing_page(server, new_page):
    page = new_page()
    page.goto(server.url)
    button(page, "Try the demo").dblclick()
    expect(page.locator(".run-settings")).to_have_text("Default settings")
    page.goto(server.url)
    button(page, "Cancel").click()
    expect(page.locator(".train")).to_contain_text("was cancelled")
    assert len(call(page, "runs")["value"]) == 1
    page.goto(server.url)
    expect(page.locator("#start")).to_be_visible()


def test_show_opens_a_run_in_place_and_removing_it_from_the_list_keeps_it(run, new_page, home):
    script = "import cdad, sys; cdad.Run.open(sys.argv[1]).show(); print('not blocked', flush=True)"
    command = ["env", "BROWSER=true", sys.executable, "-i", "-c", script, run.path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as python:
        try:
            page = new_page()
            page.goto(python.stdout.readline().split()[-1])
            assert python.stdout.readline() == "not blocked\n"
            finished(page)
            open_card(page, "new-1")
            edit(page, "Rename", "Rename", text="fox", done="Renamed")
            run.rename("fox", "owl")
            expect(card(page, "owl")).to_be_visible()
            link(page, "Your runs").click()
            button(page, "Remove").click()
            button(page.locator("dialog"), "Remove").click()
            expect(page.locator(".runs")).to_contain_text("No runs yet")
        finally:
            python.kill()
    assert "owl" in set(cdad.Run.open(run.path).assignments()["category"])


def test_serving_a_folder_that_is_no_run_is_refused(cli, home, tmp_path):
    status, _, error = cli("serve", tmp_path)
    assert (status, "does not hold a finished run" in error) == (2, True)
