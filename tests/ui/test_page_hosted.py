"""The page where others host it: in another site's frame, and behind a proxy."""

import re
import socket
import subprocess
from contextlib import contextmanager, suppress

import browsing
import pytest
from helpers import DRAWINGS, ROOT, wait_for
from hosts import own_site
from playwright.sync_api import expect

PASSWORD = "sesame"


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
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_label("Your name").fill("Ana")
    page.get_by_role("button", name="Go on").click()


def test_in_a_growing_frame_the_inspector_and_the_bar_are_in_sight(server, job, new_page):
    page = new_page()
    with framed(page, f"{server.owners_address}&run={job.id}") as (frame, grow):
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
    page = new_page(stranger=True)
    refuse = "{get() {throw new DOMException('', 'SecurityError')}}"
    page.add_init_script(f"Object.defineProperty(window, 'localStorage', {refuse})")
    with framed(page, server.owners_address) as (frame, _), page.expect_popup() as opened:
        expect(frame.locator(".no-storage")).to_contain_text("a reload would lose your runs")
        frame.get_by_role("link", name="Open cdad in its own tab").click()
    opened.value.locator("#start").wait_for()
    expect(opened.value.locator(".no-storage")).to_have_count(0)


def test_the_password_and_uploads_work_inside_another_sites_frame(locked, new_page, source):
    with framed(new_page(), locked.url) as (frame, _):
        sign_in(frame)
        browsing.finished(frame)
        browsing.link(frame, "Add images").click()
        browsing.choose(frame, "source", source)
        expect(frame.locator(".found")).to_have_count(1)


@pytest.mark.parametrize(("place", "secure"), [("/", True), ("/tools/cdad/", True), ("/", False)])
def test_behind_nginx(locked, browser, tmp_path, place, secure):
    """With the manual's config, or else over plain HTTP with nginx's own Host header."""
    nginx = browsing.needed(browsing.on_path("nginx", "/usr/sbin/nginx"), "nginx")
    port = browsing.free_port()
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert"
    subprocess.run(certify.split(), cwd=tmp_path, check=True, capture_output=True)
    manual = (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8")
    location = re.search(r"^location /cdad/ .*?^}", manual, re.DOTALL | re.MULTILINE)[0]
    location = location.replace("/cdad/", place).replace("7860", str(locked.port))
    if not secure:
        location = location.replace("proxy_set_header Host $http_host;", "")
    folders = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders}"
        f"server {{ listen 127.0.0.1:{port} {'ssl' * secure};"
        "ssl_certificate cert; ssl_certificate_key key;"
        f"{location} }} }}"
    )

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    proxy = subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    try:
        wait_for(listens, 30)
        # A browser trusts 127.0.0.1 even without TLS, so the proxy is given a name.
        named = ["--host-resolver-rules=MAP lab.test 127.0.0.1", "--no-proxy-server"]
        with browser.browser_type.launch(executable_path=browsing.chromium(), args=named) as own:
            page = own.new_page(ignore_https_errors=True)
            page.goto(f"http{'s' * secure}://lab.test:{port}{place}")
            sign_in(page)
            browsing.finished(page)
            assert len(browsing.csv(page)) == 60
            browsing.link(page, "Add images").click()
            browsing.choose(page, "target", DRAWINGS)
            expect(page.locator(".found")).to_have_count(1)
    finally:
        proxy.kill()
        proxy.wait()
