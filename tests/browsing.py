"""A real server on loopback, and the steps that a visitor takes on its page."""

import os
import socket
from contextlib import contextmanager, suppress

import pandas as pd
from helpers import set_flags, start_cdad, wait_for
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


@contextmanager
def serving(home, settings, port=None, **environment):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = port or probe.getsockname()[1]
    environment = (
        os.environ | {"CDAD_HOME": str(home), "GRADIO_TEMP_DIR": str(home / "web")} | environment
    )
    server = start_cdad(
        "serve", "--host", "127.0.0.1", "--port", port, *set_flags(settings), env=environment
    )

    def answers():
        assert server.poll() is None, "the server stopped"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    try:
        wait_for(answers)
        server.port, server.url = port, f"http://127.0.0.1:{port}/"
        yield server
    finally:
        server.kill()
        server.wait()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def choose(page, zone, place):
    picker = "input[webkitdirectory]" if place.is_dir() else "input[accept]"
    page.locator(f"#zone-{zone} {picker}").set_input_files(place)


def drop(page, zone, place):
    """A drag from the file manager, which only the browser's own protocol can imitate."""
    box = page.locator(f"#zone-{zone}").bounding_box()
    data = {"items": [], "files": [str(place)], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for type in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent",
            {"type": type, "x": box["x"] + 99, "y": box["y"] + 99, "data": data},
        )


def start(page):
    expect(page.locator(".found")).to_have_count(2)
    page.locator("#cdad-start").click()
    page.locator(".train").wait_for()


def finished(page):
    page.locator(".summary, .train .error").wait_for(timeout=400_000)
    assert not page.locator(".train .error").all_inner_texts()
    page.locator(".tile").first.wait_for()


def download(page, control):
    with page.expect_download() as event:
        control.click()
    return event.value


def csv(page):
    return pd.read_csv(download(page, button(page, "Download CSV")).path()).set_index("path")


def call(page, name, **arguments):
    """One of the page's own calls, as this visitor."""
    script = """([name, args]) => import("/cdad/api.js").then((api) => api.call(name, args))
        .then((value) => ({ value }), (error) => ({ error: error.message }))"""
    return page.evaluate(script, [name, arguments])
