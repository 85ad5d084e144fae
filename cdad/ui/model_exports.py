"""Write models for the page, one at a time. That takes minutes, and may train, as a run does."""

import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from cdad.common.errors import CdadError
from cdad.jobs.queue import own_environment

_SECONDS_A_CALL = 5
_SAID = "cdad: "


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
