"""The page where others host it: in another site's frame, behind a TLS proxy, and on ZeroGPU."""

import re
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import browsing
import pytest
from helpers import ROOT, wait_for
from playwright.sync_api import expect

PASSWORD = "sesame"


@contextmanager
def own_site(html=""):
    """Answers every request with `html`, and notes its path."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(html.encode())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield site.server_port, asked
        site.shutdown()


@contextmanager
def framed(page, address):
    """`localhost` is another site than 127.0.0.1. The frame grows to fit, as a Space's does."""
    html = f'<body style="margin:0"><iframe src="{address}" width="100%" height="600"></iframe>'
    with own_site(html) as (port, _):
        page.goto(f"http://localhost:{port}/")
        frame = page.frames[1]

        def grow():
            height = frame.evaluate("document.documentElement.scrollHeight")
            page.locator("iframe").evaluate("(frame, height) => (frame.height = height)", height)
            return height

        yield frame, grow


@pytest.fixture(scope="module")
def locked(tmp_path_factory, tiny, finished):
    home = tmp_path_factory.mktemp("locked")
    options = {"run": [finished.path], "CDAD_PASSWORD": PASSWORD, "CDAD_PUBLIC": "1"}
    with browsing.serving(home, tiny, **options) as server:
        yield server


def sign_in(page):
    page.get_by_label("password").fill(PASSWORD)
    page.get_by_role("button", name="Login").click()


def test_in_a_growing_frame_the_inspector_and_the_bar_are_in_sight(server, job, new_page):
    page = new_page()
    with framed(page, f"{server.url}#run={job.id}") as (frame, grow):
        frame.locator(".tile").first.wait_for()
        assert grow() == grow() < 900
        frame.locator(".tile .pick").last.click()
        frame.get_by_role("button", name="Set aside").click()
        expect(frame.locator(".message")).to_be_in_viewport()
        frame.locator(".tile").last.hover()
        frame.locator(".tile").last.get_by_role("button", name="Inspect").click()
        expect(frame.locator(".inspector .pair img").first).to_be_in_viewport()
        assert grow() < 900


def test_a_frame_without_storage_says_so_and_offers_a_tab(server, new_page):
    page = new_page()
    refuse = "{get() {throw new DOMException('', 'SecurityError')}}"
    page.add_init_script(f"Object.defineProperty(window, 'localStorage', {refuse})")
    with framed(page, server.url) as (frame, _), page.expect_popup() as opened:
        expect(frame.locator(".no-storage")).to_contain_text("a reload would lose your runs")
        frame.get_by_role("link", name="Open cdad in its own tab").click()
    opened.value.locator("#start").wait_for()
    expect(opened.value.locator(".no-storage")).to_have_count(0)


def test_sign_in_offers_a_tab_and_needs_no_user_name(locked, new_page):
    page = new_page()
    with framed(page, locked.url) as (frame, _), page.expect_popup() as opened:
        frame.get_by_role("link", name="open cdad in its own tab").click()
    sign_in(opened.value)
    browsing.finished(opened.value)


@pytest.mark.parametrize("place", ["/", "/tools/cdad/"])
def test_behind_nginx_with_the_manuals_config(locked, browser, tmp_path, place):
    nginx = browsing.needed(browsing.on_path("nginx", "/usr/sbin/nginx"), "nginx")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert"
    subprocess.run(certify.split(), cwd=tmp_path, check=True, capture_output=True)
    manual = (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8")
    location = re.search(r"^location /cdad/ .*?^}", manual, re.DOTALL | re.MULTILINE)[0]
    location = location.replace("/cdad/", place).replace("7860", str(locked.port))
    folders = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders}"
        f"server {{ listen 127.0.0.1:{port} ssl; ssl_certificate cert; ssl_certificate_key key;"
        f"{location} }} }}"
    )

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    proxy = subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    try:
        wait_for(listens, 30)
        with browser.new_context(ignore_https_errors=True) as context:
            page = context.new_page()
            page.goto(f"https://127.0.0.1:{port}{place}")
            sign_in(page)
            browsing.finished(page)
            assert len(browsing.csv(page)) == 60
            browsing.link(page, "Add images").click()
            browsing.choose(page, "target", ROOT / "assets" / "demo" / "target")
            expect(page.locator(".found")).to_have_count(1)
    finally:
        proxy.kill()
        proxy.wait()


def test_on_zero_gpu_a_space_trains_its_demo_starts_and_explains(tmp_path, tiny, new_page):
    with own_site() as (port, asked):
        zero = {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{port}"}
        zero |= {"SPACE_ID": "you/cdad", "ZEROGPU_OFFLOAD_DIR": str(tmp_path / "tensors")}
        with browsing.serving(tmp_path, tiny | {"device": "auto"}, **zero) as space:
            assert "/startup-report" in asked
            page = new_page()
            page.goto(space.url)
            browsing.finished(page)
            (demo,) = browsing.call(page, "runs")["value"]
            assert browsing.call(page, "status", run=demo["id"])["value"]["training"]["curves"]
            assert browsing.call(page, "explain", run=demo["id"], row=0)["value"]["strip"]
            assert browsing.call(page, "retraining_offer", run=demo["id"])["value"]["seconds"]
