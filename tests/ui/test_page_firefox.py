"""The page in an ordinary Firefox, which Playwright cannot drive."""

import pytest
from browsing import free_port, needed, on_path
from helpers import source_files, wait_for, write_zip
from looking import FAULTS

import cdad

ENTER = "\ue007"  # As WebDriver spells it.


@pytest.fixture
def firefox(tmp_path):
    program = needed(on_path("firefox-esr", "firefox"), "Firefox on PATH")
    from marionette_driver.marionette import Marionette

    port = free_port()
    driver = Marionette(
        bin=program,
        app="fxdesktop",
        headless=True,
        port=port,
        gecko_log=str(tmp_path / "firefox.log"),
        prefs={"network.dns.disabled": True},  # Or Firefox calls its maker's servers.
    )
    try:
        driver.start_session({"strictFileInteractability": False})
        driver.timeout.implicit = 120
        driver.set_window_rect(width=1280, height=900)
        yield driver
    finally:
        driver.cleanup()
        driver.instance = None  # Its profile complains if it is still there when Python exits.


def test_reviewing_and_adding_images(firefox, server, job, tmp_path):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def press(text):
        firefox.find_element("xpath", f"//*[@id='cdad']//*[text()='{text}']").click()

    def shows(selector, text):
        script = "return document.querySelector(arguments[0])?.textContent ?? ''"
        wait_for(lambda: text in firefox.execute_script(script, [selector]))

    firefox.navigate(f"{server.owners_address}&run={job.id}&category=2")
    find(".plot .point")
    find(".pick img[src^='data:image/jpeg']").click()
    press("Move to…")
    find("dialog input").send_keys(f"blu{ENTER}")
    shows(".message", "Moved 1 image to blue")
    find(".pick:focus").send_keys("a")
    shows(".message", "Set 1 image aside")
    firefox.refresh()
    shows(".total", "10 images")
    assert firefox.execute_script(f"return ({FAULTS})()") == []
    table = cdad.Run.open(job.run_path).assignments().query("origin == 'user'")
    assert sorted(table["category"]) == ["blue", "set-aside"]

    press("Add images")
    archive = write_zip(tmp_path / "labelled.zip", source_files())
    find("#zone-source input[accept]").send_keys(str(archive))
    shows("#zone-source .found", "24 images in 3 classes")
