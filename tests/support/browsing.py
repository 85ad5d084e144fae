"""A real server on loopback, and the steps that a visitor takes on its page."""

import os
import re
import shutil
import socket
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd
import pytest
from helpers import set_flags, start_cdad, wait_for
from playwright.sync_api import expect
from projects import apply_edit

CALLS = "**/cdad-api/*"
OWNERS_KEY = "0123456789abcdef" * 4

expect.set_options(timeout=30_000)


def needed(tool, what):
    """A test skips without its tool, except in CI, which installs them all."""
    if not tool:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return tool


def on_path(*names):
    return next(filter(None, map(shutil.which, names)), None)


def chromium():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    return needed(on_path(*names), "Chromium on PATH or in CHROMIUM")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(home, settings, port=None, run=(), host="127.0.0.1", **environment):
    """A private server takes `OWNERS_KEY`, which `new_page` has. `owners_address` works on any."""
    home.mkdir(parents=True, exist_ok=True)
    if not {"SPACE_ID", "CDAD_PUBLIC", "CDAD_PASSWORD"} & set(environment):
        (home / "owner-key").write_text(OWNERS_KEY)
    port = port or free_port()
    environment = (
        os.environ | {"CDAD_HOME": str(home), "GRADIO_TEMP_DIR": str(home / "web")} | environment
    )
    log, arguments = home / "printed.txt", ["--host", host, "--port", port, *set_flags(settings)]
    with log.open("w") as printed:
        server = start_cdad("serve", *run, *arguments, env=environment, stdout=printed)

    def started():
        assert server.poll() is None, "the server stopped"
        return re.search(r"cdad is at (\S+) ", log.read_text())

    try:
        server.owners_address = wait_for(started, 600)[1]
        server.home, server.port, server.url = home, port, server.owners_address.partition("#")[0]
        yield server
    finally:
        server.kill()
        server.wait()


def doubt_all(run):
    """Put every unchecked image on the shortlist, by flagging it no-fit."""
    apply_edit(run, lambda now: replace(now, rejected=~now.checked))


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name)


def zone(page, side):
    return page.locator(f"#zone-{side}")


def choose(page, side, place):
    picker = "input[webkitdirectory]" if place.is_dir() else "input[accept]"
    zone(page, side).locator(picker).set_input_files(place)


def drop(page, side, *places):
    """A drag from the file manager, which only the browser's own protocol can imitate."""
    box = zone(page, side).bounding_box()
    data = {"items": [], "files": list(map(str, places)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for type in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent",
            {"type": type, "x": box["x"] + 99, "y": box["y"] + 99, "data": data},
        )


def start(page):
    expect(page.locator(".found")).to_have_count(2)
    page.locator("#start").click()
    page.locator(".train").wait_for()


def finished(page):
    page.locator(".summary, .train .error").wait_for(timeout=400_000)
    assert not page.locator(".train .error").all_inner_texts()
    page.locator(".tile").first.wait_for()


def card(page, name):
    return page.locator(".card").filter(has=page.locator("strong").get_by_text(name, exact=True))


def showing(page, title, tiles=None):
    expect(page.locator(".gallery h2")).to_have_text(title)
    if tiles is not None:
        expect(page.locator(".tile")).to_have_count(tiles)


def open_card(page, name):
    card(page, name).locator("strong").click()
    showing(page, name)


def shown_paths(page):
    return page.locator(".tile").evaluate_all("(tiles) => tiles.map((tile) => tile.title)")


def said(page, text):
    expect(page.locator(".message")).to_contain_text(text)


def edit(page, opener, confirm=None, text=None, option=None, *, done):
    button(page, opener).last.click()
    dialog = page.locator("dialog")
    if text:
        dialog.locator("input").fill(text)
    if option:
        dialog.get_by_role("option").get_by_text(option, exact=True).click()
    if confirm:
        button(dialog, confirm).click()
    said(page, done)


def download(page, control):
    with page.expect_download() as event:
        control.click()
    return event.value


def csv(page):
    return pd.read_csv(download(page, button(page, "Download CSV")).path()).set_index("path")


def call(page, name, /, **arguments):
    """One of the page's own calls, as this visitor."""
    script = """([name, args]) => import("/cdad-page/core/api.js")
        .then((api) => api.call(name, args))
        .then((value) => ({ value }), (error) => ({ error: error.message }))"""
    return page.evaluate(script, [name, arguments])


def name_of(route):
    return route.request.url.rpartition("/")[2]


def hold_back(page, *names):
    """Leave these calls unanswered, as a slow network would. Returns the routes that wait."""
    held = []

    def handle(route):
        if name_of(route) in names:
            held.append(route)
        else:
            route.continue_()

    page.route(CALLS, handle)
    return held


def wait_in(page, condition):
    """Playwright handles routes only while it is being called."""
    wait_for(lambda: page.wait_for_timeout(20) or condition())
