import os
import shutil

import browsing
import pytest
from helpers import SHORT, make_backbone, source_files, target_files, write
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

import cdad
from cdad.cli import main
from cdad.jobs.job import Job
from cdad.jobs.queue import JobQueue
from cdad.settings import load_config

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_home(tmp_path_factory):
    os.environ["CDAD_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty CDAD_HOME, for a test that looks at the cache."""
    monkeypatch.setenv("CDAD_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Settings for a run that takes a second."""
    folder = tmp_path_factory.mktemp("weights") / "tiny"
    make_backbone(folder)
    return SHORT | {"backbone": str(folder), "device": "cpu", "precision": "float32"}


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data") / "labelled", source_files())


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data") / "pile", target_files())


@pytest.fixture(scope="session")
def finished(tmp_path_factory, source, target, tiny):
    """Shared, so only for reading."""
    return cdad.discover(source, target, tmp_path_factory.mktemp("run") / "run", tiny)


@pytest.fixture
def run(finished, tmp_path):
    return cdad.Run.open(shutil.copytree(finished.path, tmp_path / "copy"))


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def browser():
    program = browsing.chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def new_page(browser):
    """Each page is in a browser of its own, unless it is a tab `beside` one. None may throw.

    It is the owner's on a private server, unless it is a `stranger`, and a visitor's on any other.
    """
    contexts, errors = [], []

    def open_page(beside=None, stranger=False):
        if beside is None:
            contexts.append(browser.new_context(viewport={"width": 1280, "height": 900}))
            if not stranger:
                contexts[-1].add_init_script(
                    f"try {{ localStorage['cdad-key'] ??= '{browsing.OWNERS_KEY}' }} catch {{}}"
                )
        page = (beside.context if beside else contexts[-1]).new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error.stack))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture(scope="session")
def _shared_server(tmp_path_factory, tiny):
    with browsing.serving(tmp_path_factory.mktemp("server"), tiny) as server:
        yield server


@pytest.fixture
def server(_shared_server):
    """A local server with no runs. A test's own are cancelled and deleted after it."""
    yield _shared_server
    queue = JobQueue(_shared_server.home / "runs", load_config().limits)
    for job in queue.jobs():
        queue.delete(job)


@pytest.fixture
def job(server, run):
    request = {"owner": "local", "name": "Colours"}
    return Job.create(server.home / "runs", request, {"run": run.path})


@pytest.fixture
def stored(job):
    """The page's run, as Python sees it."""
    return cdad.Run.open(job.run_path)


@pytest.fixture
def page(server, job, new_page):
    """In Review, on 60 images: the known blue, green and red, and two new colours."""
    page = new_page()
    page.goto(f"{server.url}#run={job.id}")
    browsing.finished(page)
    return page
