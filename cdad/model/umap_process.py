"""UMAP, in a process of its own that lasts as long as this one.

It takes seconds to load, and over a minute to compile itself on first use. Another core can do
that while the run goes on.
"""

import atexit
import io
import os
import subprocess
import sys
import threading
import warnings
from importlib.metadata import distribution
from pathlib import Path
from typing import IO

import numpy as np

from cdad.common import npy
from cdad.common.errors import CdadError

_lock = threading.RLock()
_process: "subprocess.Popen[bytes] | None" = None


def umap_is_compiled() -> bool:
    """Whether numba has cached it. Asking UMAP itself would start the compiling."""
    beside = str(distribution("umap-learn").locate_file("umap"))
    return any(Path(os.environ.get("NUMBA_CACHE_DIR") or beside).rglob("layouts.*.nbi"))


def start_umap() -> "subprocess.Popen[bytes]":
    """Start its process, if that is not running, so that it loads while other work goes on."""
    global _process
    with _lock:
        if _process is None or _process.poll() is not None:
            _process = subprocess.Popen(
                [sys.executable, "-m", __name__],
                cwd=Path(__file__).parents[2],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C may end the training, and a map is still wanted.
            )
            atexit.register(_process.kill)
        return _process


def umap(indices: np.ndarray, distances: np.ndarray, start: np.ndarray, seed: int) -> np.ndarray:
    """[N, 2], from each point's neighbours and the place where it starts."""
    with _lock:
        process = start_umap()
        assert process.stdin and process.stdout
        try:
            _send(process.stdin, indices, distances, start, np.array(seed))
            return _receive(process.stdout)[0]
        except BaseException as error:
            process.kill()  # Or its answer would be taken for the next one.
            process.wait()
            if not isinstance(error, BrokenPipeError | EOFError):
                raise
            raise CdadError(
                f"UMAP stopped. If memory was not short, `python -m {__name__}` shows why."
            ) from error


def _send(pipe: IO[bytes], *arrays: np.ndarray) -> None:
    np.savez(message := io.BytesIO(), *arrays)
    pipe.write(len(message.getvalue()).to_bytes(8) + message.getvalue())
    pipe.flush()


def _receive(pipe: IO[bytes]) -> list[np.ndarray]:
    """Raises EOFError once the other side has gone."""
    with npy.archive(io.BytesIO(pipe.read(int.from_bytes(pipe.read(8))))) as arrays:
        return list(arrays.values())


def _fit(
    indices: np.ndarray, distances: np.ndarray, start: np.ndarray, seed: np.ndarray
) -> np.ndarray:
    from umap import UMAP

    return UMAP(
        n_neighbors=indices.shape[1],
        min_dist=0.4,
        n_epochs=150,
        init=start,
        precomputed_knn=(indices, distances),
        random_state=int(seed),
    ).fit_transform(start)


def _serve() -> None:
    warnings.simplefilter("ignore")
    points = np.random.default_rng(0).random((20, 2), dtype=np.float32)
    gaps = np.linalg.norm(points[:, None] - points, axis=-1)
    _fit(gaps.argsort()[:, :5].astype(np.int32), np.sort(gaps)[:, :5].copy(), points, np.array(0))
    while not sys.stdin.isatty() and sys.stdin.buffer.peek():  # type: ignore[union-attr]
        _send(sys.stdout.buffer, _fit(*_receive(sys.stdin.buffer)))


if __name__ == "__main__":
    _serve()
