"""What the page does in the background: writing a project's CSV files, and exporting models."""

import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from cdad.common.errors import CdadError
from cdad.jobs.queue import own_environment
from cdad.project.opening import open_project
from cdad.project.store import Project
from cdad.project.table import are_behind, catch_up

_PAUSE_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 30
_MANY_ROWS = 20_000  # Their table would hold up the page's other threads.
_SECONDS_A_CALL = 5
_SAID = "cdad: "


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
            if is_large and are_behind(project):
                command = [sys.executable, "-P", "-m", __name__, str(path)]
                done = subprocess.run(command, env=own_environment(), stdin=subprocess.DEVNULL)
                if done.returncode:  # It may be damaged, which opening it again will show.
                    project.stamp = ""
            else:
                catch_up(project)
            has_failed = are_behind(project) and last == project.log.last_id()
            (self.behind.add if has_failed else self.behind.discard)(path)
        with self._lock:
            was_edited_meanwhile = self._edited.pop(path) != seen
        if was_edited_meanwhile:
            self.soon(project)


class ModelExports:
    def __init__(self, most_waiting: int) -> None:
        self._most_waiting = most_waiting
        self._writer = ThreadPoolExecutor(1)
        self._asked: dict[tuple[str, Path, str], tuple[str, Future[Path]]] = {}
        self._asking = threading.Lock()

    def written(self, caller: str, run: Path, version: str, format: str, dest: Path) -> Path | None:
        """None until it is there, so ask again. An unfetched one is written anew after edits."""
        key = caller, run, format
        with self._asking:
            begun, work = self._asked.get(key, ("", None))
            if work is None or (work.done() and not _is_fresh(work, begun == version)):
                if sum(not other.done() for _, other in self._asked.values()) >= self._most_waiting:
                    raise CdadError("Too many models are being written. Try again later.")
                work = self._writer.submit(_write, run, format, dest)
                self._asked[key] = version, work
        if not wait([work], _SECONDS_A_CALL).done:
            return None
        with self._asking:
            self._asked.pop(key, None)
        return work.result()


def _is_fresh(work: Future[Path], is_unedited: bool) -> bool:
    return is_unedited and (work.exception() is not None or work.result().exists())


def _write(run: Path, format: str, dest: Path) -> Path:
    command = [
        sys.executable,
        "-P",
        "-m",
        "cdad",
        "export",
        str(run),
        str(dest),
        "--format",
        format,
    ]
    done = subprocess.run(
        command, env=own_environment(), input="", capture_output=True, errors="replace"
    )
    if done.returncode == 0:
        return dest
    print(done.stderr, file=sys.stderr)
    said = done.stderr.rpartition(_SAID)[2].strip() if done.returncode == 2 else ""
    said = said.replace(str(run), "the run's folder").replace(str(dest), dest.name)
    raise CdadError(said or "The model could not be written. Try again, or see the server's log.")


if __name__ == "__main__":
    catch_up(open_project(Path(sys.argv[1])))
