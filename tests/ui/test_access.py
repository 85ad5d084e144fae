"""Who may call the server, and as whom."""

import os
import re
import socket
import stat
from urllib.parse import quote

import httpx
import pytest
from browsing import OWNERS_KEY, button, call, choose, download, finished, link, serving, zone
from hosts import own_site
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from cdad.jobs.job import Job
from cdad.settings import load_config
from cdad.ui.access import Access
from cdad.ui.site import Site

OWNER = {"X-Cdad-Key": OWNERS_KEY}
VISITOR = {"X-Cdad-Visitor": "ab" * 16}
LOCKED_OUT = "Only its owner can use this server"


def ask(server, headers, name="hello", **arguments):
    return httpx.post(f"{server.url}cdad-api/{name}", json=arguments, headers=headers)


def send(server, headers, size=3):
    files = {"files": ("a.part", bytes(size))}
    return httpx.post(f"{server.url}gradio_api/upload", files=files, headers=headers)


def sign_in(server, secret, headers=None):
    return httpx.post(f"{server.url}cdad-api/sign-in", content=secret, headers=headers)


def token_of(server):
    return server.owners_address.partition("token=")[2]


@pytest.fixture(scope="module")
def public(tmp_path_factory, tiny):
    with serving(tmp_path_factory.mktemp("public"), tiny, CDAD_PUBLIC="1") as server:
        yield server


@pytest.fixture(scope="module")
def on_ipv6(tmp_path_factory, tiny):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    with serving(tmp_path_factory.mktemp("six"), tiny, host="::1") as server:
        yield server


@pytest.mark.parametrize("kind", ["server", "on_ipv6", "public"])
def test_calls_and_uploads_from_other_sites_are_refused_whatever_key_they_have(request, kind):
    server = request.getfixturevalue(kind)
    own = server.url.rstrip("/")
    foreign = [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://other.invalid"},
        {"Origin": own.replace(str(server.port), "1")},
        {"Origin": "null"},
    ]
    for headers in foreign:
        headers |= OWNER | VISITOR
        replies = ask(server, headers), send(server, headers), sign_in(server, "x", headers)
        assert all(r.status_code == 403 and "other sites" in r.text for r in replies)
    proxied = {"Origin": "http://lab.invalid:81", "X-Forwarded-Host": "lab.invalid:81, inner"}
    for headers in ({}, {"Origin": own}, {"Sec-Fetch-Site": "same-origin"}, proxied):
        headers |= OWNER | VISITOR
        assert ask(server, headers).is_success and send(server, headers).is_success


def test_another_site_cannot_pose_as_a_proxy(public):
    asking = {"Host": "lab.invalid", "Origin": "http://other.invalid"}
    asking["Access-Control-Request-Method"] = "POST"
    asking["Access-Control-Request-Headers"] = "x-cdad-visitor,x-forwarded-host"
    reply = httpx.options(f"{public.url}cdad-api/hello", headers=asking)
    assert "forwarded" not in reply.headers.get("Access-Control-Allow-Headers", "")


def test_a_page_on_another_port_cannot_upload_to_a_public_server(public, new_page):
    page, before = new_page(), set(public.home.rglob("*.part"))
    post = """async ([address, headers]) => {
        const body = new FormData();
        body.append("files", new Blob(["other"]), "b.part");
        return (await fetch(address, { method: "POST", headers, body })).status }"""
    with own_site() as (port, _):
        page.goto(f"http://127.0.0.1:{port}/")
        assert page.evaluate(post, [f"{public.url}gradio_api/upload", VISITOR]) == 403
    assert set(public.home.rglob("*.part")) == before


@pytest.mark.parametrize("kind", ["server", "on_ipv6"])
def test_a_private_server_answers_only_to_its_own_names(request, kind):
    server = request.getfixturevalue(kind)
    for name, status in (("localhost:1", 200), ("[::1]:1", 200), ("other.invalid", 400)):
        assert httpx.get(server.url, headers={"Host": name}).status_code == status
        assert ask(server, OWNER | {"Host": name}).status_code == status


def test_without_the_key_a_caller_from_this_machine_gets_nothing(server, job):
    """Such as a proxy's, where CDAD_PUBLIC was forgotten."""
    for headers in ({}, VISITOR, VISITOR | {"X-Cdad-Key": "0" * 32}):
        assert ask(server, headers, "runs").status_code == send(server, headers).status_code == 401
    # The token itself opens the endpoint alone.
    assert ask(server, {"X-Cdad-Key": token_of(server)}, "runs").status_code == 401
    assert [sign_in(server, guess).status_code for guess in ("", "é", "0" * 32)] == [403] * 3
    assert [run["id"] for run in ask(server, OWNER, "runs").json()] == [job.id]
    for address in ("", "config"):
        sent = httpx.get(server.url + address).text
        assert OWNERS_KEY not in sent and token_of(server) not in sent


def test_gradios_other_routes_are_closed_and_a_download_is_sent_once(server, job, page):
    (blob,) = send(server, OWNER).json()
    for route in (f"file={quote(blob)}", f"file/{quote(blob)}", "queue/status"):
        assert httpx.get(f"{server.url}gradio_api/{route}", headers=OWNER).status_code == 404
    for route in ("gradio_api/component_server", "gradio_api/run/other", "login"):
        assert httpx.post(server.url + route, json={}, headers=OWNER).status_code == 404
    assert httpx.post(f"{server.url}gradio_api/queue/join", json={}).status_code == 401
    taken = download(page, button(page, "Download CSV"))
    assert "red/0.png" in taken.path().read_text()
    assert httpx.get(taken.url).status_code == 404


def test_the_schema_of_the_calls_is_not_served(server):
    for place in ("", "cdad-api/", "gradio_api/"):
        for name in ("openapi.json", "docs", "redoc"):
            assert httpx.get(server.url + place + name, headers=OWNER).status_code == 404


def test_on_a_public_server_the_owner_alone_has_paths_settings_and_high_limits(public, run, source):
    owner = {"X-Cdad-Key": sign_in(public, token_of(public)).json()}
    job = Job.create(public.home / "runs", {"owner": "local", "name": "Mine"}, {"run": run.path})
    estimate = {"settings": {"extra": "seed=3"}, "source": 0, "target": None, "probes": []}
    calls = {
        "status": {"run": job.id},
        "preview": {"side": "source", "places": [{"name": "a", "path": str(source)}]},
        "estimate": estimate,
    }
    for name, arguments in calls.items():
        assert ask(public, owner, name, **arguments).is_success
        assert "error" in ask(public, VISITOR, name, **arguments).json()
    limits = [ask(public, who).json()["limits"]["files"] for who in (owner, VISITOR)]
    assert limits == [1_000_000, 5_000]
    if os.name == "posix":
        assert stat.S_IMODE((public.home / "owner-key").stat().st_mode) == 0o600


def test_a_visitors_upload_is_held_to_the_visitors_limit(public):
    head = f"Host: x\r\nX-Cdad-Visitor: {'ab' * 16}\r\nContent-Length: {2 * 10**9}\r\n"
    head += "Content-Type: multipart/form-data; boundary=x\r\n"
    with socket.create_connection(("127.0.0.1", public.port), timeout=60) as connection:
        connection.sendall(f"POST /gradio_api/upload HTTP/1.1\r\n{head}\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_the_owner_signs_in_once_and_a_bookmark_works_after_a_restart(
    new_page, run, tiny, tmp_path
):
    page, sent = new_page(stranger=True), []
    waiting = new_page(beside=page)
    page.on("request", lambda request: sent.append(f"{request.url} {request.headers}"))
    with serving(tmp_path / "home", tiny, run=[run.path]) as first:
        for tab in (waiting, page):
            tab.goto(first.url)
            expect(tab.locator(".entrance")).to_contain_text(LOCKED_OUT)
        page.goto(first.owners_address)
        finished(page)
        finished(waiting)
        assert "token" not in page.url and not page.context.cookies()
        assert not [request for request in sent if token_of(first) in request]
    with serving(tmp_path / "home", tiny, first.port) as second:
        page.goto(f"{first.url}#step=runs")
        page.reload()
        expect(page.locator(".run")).to_contain_text("60 images")
        late = new_page(stranger=True)
        late.goto(first.owners_address)
        expect(late.locator(".entrance .error")).to_contain_text("an earlier start")
        late.get_by_label("paste that address").fill(second.owners_address)
        late.keyboard.press("Enter")
        finished(late)


def test_a_visitor_who_turns_out_to_be_the_owner_keeps_their_runs(public, new_page, source):
    page = new_page(stranger=True)
    page.goto(f"{public.url}#token=0")
    expect(page.locator(".message")).to_contain_text("an earlier start")
    choose(page, "source", source)
    expect(zone(page, "source").locator(".found")).to_be_visible()
    assert page.locator(".path").count() == 0
    button(page, "Try the demo").click()
    button(page, "Cancel").click()
    (run,) = call(page, "runs")["value"]
    link(page, "Your runs").click()
    expect(page.locator(".runs")).to_contain_text(re.compile("kept until.*Is this your server?"))
    page.goto(public.owners_address)
    page.locator(".path").first.wait_for()
    assert call(page, "status", run=run["id"])["value"]["expires"] is None


def access_to(home, public=False, password=""):
    config = load_config()
    return Access(Site(config, public, home / "web"), config, home / "owner-key", password)


@given(key=st.text(), visitor=st.text() | st.just("ab" * 16), password=st.sampled_from(["", "pw"]))
def test_no_made_up_header_lets_anyone_in(home, key, visitor, password):
    access = access_to(home, public=bool(password), password=password)
    assert access.caller({"x-cdad-key": key, "x-cdad-visitor": visitor}) is None


def test_an_empty_key_file_is_no_empty_key(home):
    home.mkdir()
    (home / "owner-key").write_text("\n")
    assert access_to(home).caller({"x-cdad-key": ""}) is None


def test_the_token_on_a_browsers_command_line_works_once(home):
    access = access_to(home)
    token = access.new_token(once=True)
    assert access.caller({"x-cdad-key": access.sign_in({}, token)}).id == "local"
    with pytest.raises(ValueError, match="not the address"):
        access.sign_in({}, token)


def test_a_password_makes_a_visitor_until_it_is_changed(home):
    key = access_to(home, True, "old").sign_in({}, "old")
    headers = {"x-cdad-key": key, "x-cdad-visitor": "ab" * 16}
    assert access_to(home, True, "old").caller(headers).site.public
    assert access_to(home, True, "new").caller(headers) is None
