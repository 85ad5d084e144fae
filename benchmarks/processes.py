"""Start what a benchmark times: a command, the server, a browser. Linux or macOS."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Result = dict[str, Any]
RSS_PER_GIGABYTE = 1e9 if sys.platform == "darwin" else 1e9 / 1024


def timed(*arguments: object, within: Path | None = None, code: int = 0) -> Result:
    """Wall seconds and peak memory of `python -m ...`, and any JSON that it ends with."""
    started = time.perf_counter()
    command = [sys.executable, "-m", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output, cwd=within).pid, 0)
        seconds = time.perf_counter() - started
        if os.waitstatus_to_exitcode(status) != code:
            raise SystemExit(f"{command} failed")
        output.seek(0)
        last = output.read().rstrip().rpartition("\n")[2]
    told = json.loads(last) if last.startswith("{") else {}
    return {"seconds": seconds, "gigabytes": usage.ru_maxrss / RSS_PER_GIGABYTE} | told


@contextmanager
def serving() -> Iterator[str]:
    """The owner's address of a server on loopback, as soon as its page answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "cdad", "serve", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline() if server.stdout else ""
            if not (printed := re.search(r"http\S+", line)):
                raise SystemExit("The server stopped.")
            yield printed[0]
        finally:
            server.kill()


@contextmanager
def browsing() -> Iterator[Any]:
    """A blank page in Chromium."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.set_default_timeout(600_000)
        yield page
