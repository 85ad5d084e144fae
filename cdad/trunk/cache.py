"""Trunk tokens on disk, keyed by weights, preprocessing, image content and view."""

import os
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from cdad import atomic
from cdad.locations import cache_folder

GIGABYTE = 10**9


def _root() -> Path:
    return cache_folder() / "tokens"


def _files() -> list[tuple[float, int, Path]]:
    """(last use, size, path), oldest first. Another run may be evicting at the same time."""
    found = []
    for path in _root().glob("*/*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            found.append((status.st_mtime, status.st_size, path))
    return sorted(found)


def cache_size() -> int:
    return sum(size for _, size, _ in _files())


def clear_cache() -> None:
    for name in ("tokens", "words", "training"):
        shutil.rmtree(cache_folder() / name, ignore_errors=True)


def is_cached(namespace: str, key: str) -> bool:
    return (_root() / namespace / f"{key}.npz").exists()


class TokenCache:
    """One run's use of the cache. It evicts the oldest entries, but never those this run used."""

    def __init__(self, namespace: str, gigabytes: float) -> None:
        self.namespace = namespace
        self._folder = _root() / namespace
        self._cap = gigabytes * GIGABYTE
        self._evictable = {path: size for _, size, path in _files()}
        self._size = sum(self._evictable.values())
        self._make_room(0)

    def reserve(self, key: str) -> bool:
        """Whether the entry is there; if so, it counts as just used."""
        path = self._folder / f"{key}.npz"
        try:
            os.utime(path)
        except OSError:
            return False
        self._evictable.pop(path, None)
        return True

    def get(self, key: str) -> np.ndarray | None:
        """None for a missing entry, or a damaged one, which the archive's checksum gives away."""
        try:
            with (self._folder / f"{key}.npz").open("rb") as file, np.load(file) as archive:
                return archive["tokens"]
        except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
            return None

    def put(self, key: str, tokens: np.ndarray) -> None:
        size = tokens.nbytes + 512
        if not self._make_room(size):
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            # The run itself needs the disk more than the cache does.
            if shutil.disk_usage(self._folder).free < GIGABYTE:
                return
            with atomic.writing(self._folder / f"{key}.npz", durable=False) as file:
                np.savez(file, tokens=tokens)
        except OSError:
            return
        self._size += size

    def _make_room(self, size: int) -> bool:
        while self._size + size > self._cap and self._evictable:
            oldest = next(iter(self._evictable))
            self._size -= self._evictable.pop(oldest)
            with suppress(OSError):
                oldest.unlink()
        return self._size + size <= self._cap
