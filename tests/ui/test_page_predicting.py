"""Try an image, the endpoint, and boxes and frames in the page."""

import base64
import http.server
import json
import threading
import zipfile

import httpx
import pytest
from browsing import (
    OWNERS_KEY,
    button,
    choose,
    chromium,
    download,
    drop,
    finished,
    link,
    serving,
    start,
    zone,
)
from films import as_megadetector, as_yolo, scenes, shots, stack, video
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from helpers import COLOURS, blob, encoded, write
from playwright.sync_api import expect
from zones import found, only_job, open_add

import cdad

GREEN = encoded(blob("green", 900, (225, 225, 225)))
AS_TEXT = base64.b64encode(GREEN).decode()
PASTE = """async (data) => {
  const clipboardData = new DataTransfer();
  const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
  clipboardData.items.add(new File([bytes], "<b>.png"));
  dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
}"""


@pytest.fixture
def green(tmp_path):
    return write(tmp_path, {"green.png": GREEN}) / "green.png"


def post(server, data, key=OWNERS_KEY, **headers):
    address = f"{server.url}gradio_api/run/predict"
    return httpx.post(
        address, json={"data": data}, headers={"X-Cdad-Key": key} | headers, timeout=120
    )


def test_trying_an_image(page, stored, tmp_path):
    before = stored.history()
    link(page, "Try an image").click()
    files = write(
        tmp_path, {"red.png": encoded(blob("red", 900, (225, 225, 225))), "a.txt": b"words"}
    )
    page.locator("input[accept]").set_input_files(files / "red.png")
    expect(page.locator(".tried h2")).to_contain_text("red")
    expect(page.locator(".tried .grad-cam")).to_be_visible()
    expect(page.locator(".tried .five figcaption")).to_have_text(["red"] * 10)
    page.evaluate(PASTE, AS_TEXT)
    expect(page.locator(".tried h2")).to_contain_text("green")
    expect(page.locator(".tried")).to_contain_text("<b>.png")
    page.locator("input[accept]").set_input_files(files / "a.txt")
    expect(page.locator(".message")).to_contain_text("a.txt gives no image")
    expect(page.locator(".tried")).to_have_count(0)
    assert stored.history().equals(before)


def test_the_camera_is_on_only_while_it_is_shown(browser, server, job):
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with browser.browser_type.launch(executable_path=chromium(), args=flags) as with_camera:
        page = with_camera.new_page()
        page.goto(f"{server.owners_address}&run={job.id}&step=try")
        button(page, "Use the camera").click()
        page.wait_for_function("document.querySelector('video')?.videoWidth")
        track = page.evaluate_handle("document.querySelector('video').srcObject.getTracks()[0]")
        button(page, "Take the picture").click()
        expect(page.locator(".tried")).to_contain_text("camera.jpg", timeout=120_000)
        link(page, "Review").click()
        page.wait_for_function("(track) => track.readyState === 'ended'", arg=track)


def test_the_endpoint_answers_as_predict_does(server, job, stored, green):
    expected = stored.predict(green).drop(columns="path").to_dict("records")[0]
    token = server.owners_address.partition("token=")[2]
    client = Client(server.url, headers={"X-Cdad-Key": token}, verbose=False)
    assert client.predict(handle_file(green), job.id, api_name="/predict") == expected
    with pytest.raises(AppError, match="Say which project"):
        client.predict(handle_file(green), api_name="/predict")
    client.close()
    assert post(server, [AS_TEXT, job.id]).json()["data"] == [expected]
    address, owner = f"{server.url}gradio_api/call/predict", {"X-Cdad-Key": OWNERS_KEY}
    event = httpx.post(
        address, json={"data": [f"data:image/png;base64,{AS_TEXT}", job.id]}, headers=owner
    )
    answer = httpx.get(f"{address}/{event.json()['event_id']}", headers=owner, timeout=120)
    assert '"category": "green"' in answer.text
    assert post(server, [AS_TEXT, job.id], key="").status_code == 401
    assert post(server, [AS_TEXT, job.id], Origin="http://other.invalid").status_code == 403


def test_the_endpoint_reads_only_what_was_sent(server, job, green):
    asked = []

    class Mock(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Mock) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{mock.server_port}/a.png"
        as_file = {"path": address, "meta": {"_type": "gradio.FileData"}}
        replies = [
            post(server, [image, job.id])
            for image in (as_file, address, {"path": str(green)}, str(green))
        ]
        mock.shutdown()
    assert not asked and all("as an upload" in reply.text for reply in replies)


def test_a_served_run_keeps_the_pages_rules_and_limits(tmp_path, tiny, run):
    limits = {"limits.file_megabytes": 0.01, "limits.pixels": 5000}
    with serving(tmp_path / "home", tiny | limits, run=[run.path], CDAD_PASSWORD="open") as server:
        assert post(server, [AS_TEXT, ""], key="wrong").status_code == 401
        assert post(server, [AS_TEXT, ""], key="open").json()["data"][0]["category"] == "green"
        assert "error" in post(server, [AS_TEXT, "0" * 32], key="open").json()
        assert post(server, ["A" * 40_000, ""], key="open").status_code == 413
        large = base64.b64encode(encoded(blob("red", 0, side=90))).decode()
        assert "limits.pixels" in post(server, [large, ""], key="open").text


def test_the_model_is_a_download(page):
    link(page, "Export").click()
    with page.expect_download(timeout=400_000) as event:
        page.locator("[data-format=onnx]").click()
        expect(page.locator("[data-format=onnx]")).to_have_text("Writing it…")
    with zipfile.ZipFile(event.value.path()) as archive:
        assert json.loads(archive.read("labels.json"))[-1] == "no-fit"


def test_boxes_from_the_drop_to_the_inspector(server, new_page, tmp_path):
    known = write(tmp_path / "set", as_yolo(scenes(count=8)))
    pile = write(tmp_path / "pile", as_megadetector(scenes(list(COLOURS), 15, first=100)))
    page = open_add(server, new_page)
    choose(page, "source", known)
    found(page, "source", "24 images in 3 classes")
    choose(page, "target", pile / "site")
    found(page, "target", "15 images")
    choose(page, "target", pile / "md.json")
    found(page, "target", "45 images")
    button(zone(page, "target"), "Take the images whole").click()
    found(page, "target", "15 images")
    button(page, "Use the boxes again").click()
    found(page, "target", "45 images")
    start(page)
    finished(page)
    page.goto(f"{page.url}&image=0")
    expect(page.locator(".inspector .scene .box")).to_be_visible()
    link(page, "Export").click()
    with zipfile.ZipFile(download(page, page.locator("[data-format=coco]")).path()) as archive:
        assert len(json.loads(archive.read("annotations.json"))["annotations"]) == 45


def test_the_preview_offers_every_page(server, new_page, source, tmp_path):
    pages = [blob(colour, n, (225, 225, 225)) for colour in COLOURS for n in range(2)]
    files = {
        "a.tif": stack(pages),
        "b.mp4": video(shots(["red", "blue"])),
        "cut.mp4": video(shots(["red"]))[:900],
    }
    page = open_add(server, new_page)
    choose(page, "source", source)
    drop(page, "target", write(tmp_path / "pile", files))
    found(page, "target", "Up to 21 images")
    expect(zone(page, "target")).to_contain_text("cut.mp4 (a video that is damaged or cut short")
    button(page, "Use every frame and page").click()
    found(page, "target", "Up to 30 images")
    start(page)
    finished(page)
    table = cdad.Run.open(only_job(server).run_path).assignments()
    assert table["file"].value_counts().to_dict() == {"a.tif": 10, "b.mp4": 20}
