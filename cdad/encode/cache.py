"""The frozen blocks' tokens on disk, keyed by weights, precision, image and augmentation."""

import os
import shutil
import zipfile
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from cdad.common import atomic, npy
from cdad.common.locations import cache_folder

GIGABYTE = 10**9
FAST = "-fast"  # Ends the key of a fast pass's tokens.
_BACKLOG = 3  # Batches.
_DIGEST = 32  # A key starts with its file's digest, which is this long.
_HASH = "[0-9a-f]" * _DIGEST
_OWN = ("tokens/*/*.npz", f"words/{_HASH}.npz", f"training/{_HASH}.safetensors", f"derived/{_HASH}")
LEDGER = "CDAD_TOKEN_LEDGER"  # In a worker's environment: the file that lists what it has cached.


def _root() -> Path:
    return cache_folder() / "tokens"


def _files() -> list[tuple[float, int, Path]]:
    """(last use, size, path), oldest first. Another run may be evicting at the same time."""
    found = []
    for path in (*_root().glob("*/*.npz"), *cache_folder().glob(f"derived/{_HASH}/*/*.npy")):
        with suppress(FileNotFoundError):
            status = path.stat()
            found.append((status.st_mtime, status.st_size, path))
    return sorted(found)


def cache_size() -> int:
    return sum(size for _, size, _ in _files())


def make_room(size: int, gigabytes: float) -> None:
    """Evict what was used longest ago, until a further file of `size` bytes fits."""
    TokenCache("", gigabytes).room_for(size)


def clear_cache() -> None:
    for pattern in _OWN:
        for path in list(cache_folder().glob(pattern)):
            with suppress(OSError):
                atomic.remove(path)


def forget(digests: Collection[str]) -> None:
    """Remove the tokens of every view of these files, under every backbone."""
    for path in _root().glob("*/*.npz") if digests else ():
        if path.name[:_DIGEST] in digests:
            with suppress(OSError):
                path.unlink()


def noted_in(file: Path) -> set[str]:
    """The digests in a ledger."""
    return {key[:_DIGEST] for key in file.read_text().split()} if file.exists() else set()


def is_cached(namespace: str, key: str) -> bool:
    return any((_root() / namespace / f"{key}{kind}.npz").exists() for kind in ("", FAST))


class TokenCache:
    """One run's use of the cache. It evicts the oldest entries, but never those this run used."""

    def __init__(self, namespace: str, gigabytes: float) -> None:
        self.namespace = namespace
        self._folder = _root() / namespace
        self._cap = gigabytes * GIGABYTE
        self._reserved: set[str] = set()
        self._evictable: deque[tuple[int, Path]] | None = None
        self._size = 0

    def reserve(self, key: str) -> bool:
        """Whether the entry is there; if so, it counts as just used."""
        try:
            os.utime(self._folder / f"{key}.npz")
        except OSError:
            return False
        self._reserved.add(key)
        return True

    def get(self, key: str) -> np.ndarray | None:
        """None for a missing entry, or a damaged one, which the archive's checksum gives away."""
        try:
            with (self._folder / f"{key}.npz").open("rb") as file, npy.archive(file) as archive:
                return archive["tokens"]
        except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
            return None

    def put(self, keys: list[str], batch: np.ndarray) -> None:
        """As many as there is room for."""
        # Under torchrun, this machine's other processes write as much.
        size = (batch[0].nbytes + 512) * int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        fitting = int(self.room_for(len(keys) * size) // size)
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            # The run itself needs the disk more than the cache does.
            if shutil.disk_usage(self._folder).free < GIGABYTE + batch.nbytes:
                return
            if ledger := os.environ.get(LEDGER):
                with Path(ledger).open("a") as lines:
                    print(*keys[:fitting], file=lines)
            for key, tokens in zip(keys[:fitting], batch, strict=False):
                with atomic.writing(self._folder / f"{key}.npz", durable=False) as file:
                    np.savez(file, tokens=tokens)
                self._size += size

    def room_for(self, wanted: int) -> float:
        if not self._cap:  # It takes no part in the cache, which others use.
            return 0
        if self._evictable is None:  # Listing takes seconds, and a warm run writes nothing.
            self._evictable = deque((size, path) for _, size, path in _files())
            self._size = sum(size for size, _ in self._evictable)
        while self._size + wanted > self._cap and self._evictable:
            size, oldest = self._evictable.popleft()
            if oldest.parent != self._folder or oldest.stem not in self._reserved:
                self._size -= size
                with suppress(OSError):
                    oldest.unlink()
        return min(max(self._cap - self._size, 0), wanted)


class CacheWriter:
    """Writes batches in the background. Unless `patient`, it drops those that would have to wait.

    A fast GPU makes tokens again sooner than a disk stores them.
    """

    def __init__(self, cache: TokenCache, patient: bool) -> None:
        self._cache = cache
        self._patient = patient
        self._thread = ThreadPoolExecutor(1)
        self._writing: deque[Future[None]] = deque()

    def __enter__(self) -> "CacheWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()

    def put(self, keys: list[str], fetch: Callable[[], np.ndarray]) -> None:
        """`fetch` is called in the background too, since it waits for the device."""
        if len(self._writing) == _BACKLOG:
            if not (self._patient or self._writing[0].done()):
                return
            self._writing.popleft().result()
        self._writing.append(self._thread.submit(lambda: self._cache.put(keys, fetch())))
