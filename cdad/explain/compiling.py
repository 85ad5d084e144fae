"""UMAP compiles itself on first use, for over a minute. Another process can do that meanwhile."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path

import numpy as np


def umap_is_compiled() -> bool:
    """Whether numba has cached it. Asking UMAP itself would start the compiling."""
    beside = str(distribution("umap-learn").locate_file("umap"))
    return any(Path(os.environ.get("NUMBA_CACHE_DIR") or beside).rglob("layouts.*.nbi"))


@contextmanager
def compiling_umap() -> Iterator[None]:
    """UMAP is ready when this block ends."""
    if "umap" in sys.modules or umap_is_compiled():
        yield
        return
    quiet, package_parent = subprocess.DEVNULL, Path(__file__).parents[2]
    with subprocess.Popen(
        [sys.executable, "-m", __name__],
        cwd=package_parent,
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
    ) as compiler:
        try:
            yield
        except BaseException:
            compiler.kill()
            raise


if __name__ == "__main__":
    from cdad.explain.layout import layout

    source, target = np.random.default_rng(0).normal(size=(2, 20, 8))
    layout(source, target, "umap", 0)
