"""Write a project's CSV files in the background, once its reviewers pause."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from cdad.common.errors import CdadError
from cdad.jobs.queue import own_environment
from cdad.project import table_files
from cdad.project.opening import open_project
from cdad.project.store import Project

_PAUSE_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 30
_MANY_ROWS = 20_000  # Their table would hold up the page's other threads.


class TableWriter:
    def __init__(self) -> None:
        self.behind: set[Path] = set()  # The projects whose last writing failed.
        self._edited: dict[Path, float] = {}
        self._lock = threading.Lock()

    def soon(self, project: Project) -> None:
        with self._lock:
            is_awaited, self._edited[project.home] = project.home in self._edited, time.monotonic()
        if not is_awaited:
            threading.Thread(target=self._write, args=(project,), daemon=True).start()

    def _write(self, project: Project) -> None:
        path, is_large, started = project.home, len(project.target) > _MANY_ROWS, time.monotonic()
        pause = _PAUSE_SECONDS * (10 if is_large else 1)
        while (
            wait := min(self._edited[path] + pause, started + _LONGEST_WAIT_SECONDS)
            - time.monotonic()
        ) > 0:
            time.sleep(wait)
        seen = self._edited[path]
        with suppress(OSError, CdadError):
            project = open_project(path) if project.is_replaced() else project
            last = project.log.last_id()
            if is_large and table_files.are_behind(project):
                command = [sys.executable, "-P", "-m", __name__, str(path)]
                done = subprocess.run(command, env=own_environment(), stdin=subprocess.DEVNULL)
                if done.returncode:  # It may be damaged, which opening it again will show.
                    project.stamp = ""
            else:
                table_files.catch_up(project)
            has_failed = table_files.are_behind(project) and last == project.log.last_id()
            (self.behind.add if has_failed else self.behind.discard)(path)
        with self._lock:
            was_edited_meanwhile = self._edited.pop(path) != seen
        if was_edited_meanwhile:
            self.soon(project)


if __name__ == "__main__":
    table_files.catch_up(open_project(Path(sys.argv[1])))
