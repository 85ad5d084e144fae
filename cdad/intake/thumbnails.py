"""Many thumbnails in one file, each with a few plain measures of how its picture was taken."""

import io
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

TRAITS = np.dtype(
    [
        ("brightness", "f2"),  # This and the border's colour are from 0 to 1.
        ("border", "f2", 3),
        ("shape", "f2"),  # The log of width over height.
        ("detail", "f2"),  # The finest.
        ("peak", "f2"),  # In 8-bit levels, as is the contrast, which leaves fine detail out.
        ("contrast", "f2"),
        ("order", "f2"),  # How alike neighbouring pixels are: 0 in noise, and at most 1.
        ("coarse order", "f2"),
        ("blur", "f2"),  # The width of its sharpest edges, as a share of its side.
        ("sketches", "u1", (2, 8, 8)),  # In grey: the whole, and its subject, which a crop spares.
    ]
)
UNKNOWN = np.array([(*[np.nan] * (len(TRAITS.descr) - 1), 0)], TRAITS).tobytes()
_FINE, _COARSE = 64, 16


def measure(jpeg: bytes) -> bytes:
    """One record of TRAITS."""
    image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    colours = np.asarray(image.resize((_COARSE, _COARSE), Image.Resampling.BOX))
    border = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    grey = image.convert("F")
    whole, (fine, coarse) = np.asarray(grey), (_shrunk(grey, side) for side in (_FINE, _COARSE))
    values = (
        colours.mean() / 255,
        np.median(border, axis=0) / 255,
        np.log(image.width / image.height),
        4 / 255 * np.abs(np.diff(whole, 2)).mean() if image.width > 2 else 0,
        fine.max(),
        np.ptp(colours, axis=(0, 1)).max(),
        _order(whole),
        _order(coarse),
        _edge_width(fine) / max(fine.shape),
        [_sketch(fine, box) for box in (None, _subject(fine))],
    )
    return np.array([values], TRAITS).tobytes()


def _shrunk(grey: Image.Image, side: int) -> np.ndarray:
    factor = min(side / max(grey.size), 1)
    size = [max(round(factor * length), 1) for length in grey.size]
    return np.asarray(grey.resize((size[0], size[1]), Image.Resampling.BOX))


def _sketch(values: np.ndarray, box: tuple[float, float, float, float] | None) -> np.ndarray:
    return np.asarray(Image.fromarray(values).resize((8, 8), Image.Resampling.BOX, box)).round()


def _subject(values: np.ndarray) -> tuple[float, float, float, float]:
    """The box around what differs from the usual level."""
    weights, ends = np.square(values - np.median(values)) + 1e-6, []
    for profile in (weights.sum(axis=0), weights.sum(axis=1)):
        places, shares = np.arange(len(profile)) + 0.5, profile / profile.sum()
        centre = float(places @ shares)
        reach = 2 * float((places - centre) ** 2 @ shares) ** 0.5 + 1
        ends.append((max(centre - reach, 0), min(centre + reach, len(profile))))
    (left, right), (top, bottom) = ends
    return left, top, right, bottom


def _steps(values: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [np.diff(values, axis=0).ravel(), np.diff(values).ravel(), [0]], dtype="f4"
    )


def _order(values: np.ndarray) -> float:
    steps = _steps(values)
    return float(1 - steps @ steps / len(steps) / 2 / max(values.var(), 1e-6))


def _edge_width(values: np.ndarray) -> float:
    """A further blur flattens a sharp edge far more than one that is already soft."""
    soft = values
    for _ in range(4):  # Twice along each axis, which has a deviation of one pixel.
        soft = np.pad(soft, ((1, 1), (0, 0)), "edge")
        soft = ((soft[:-2] + 2 * soft[1:-1] + soft[2:]) / 4).T
    before, after = (np.square(np.square(np.square(_steps(each)))).sum() for each in (values, soft))
    kept = min(float(after / max(before, 1e-9)) ** 0.25, 0.99)
    return (kept / (1 - kept)) ** 0.5


class Thumbnails:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.places: dict[str, tuple[int, int]] = {}  # Start and size, by the file's digest.
        self.traits: dict[str, bytes] = {}
        self._lock = threading.Lock()
        path.touch()

    def put(self, digest: str, jpeg: bytes, traits: bytes | None = None) -> None:
        with suppress(OSError):  # One from an earlier run may be damaged.
            self.traits[digest] = traits or measure(jpeg)
        self.places[digest] = self.append(jpeg)

    def append(self, jpeg: bytes) -> tuple[int, int]:
        with self._lock, self.path.open("ab") as file:
            return file.tell(), file.write(jpeg)

    def traits_of(self, digests: Iterable[str]) -> np.ndarray:
        return np.frombuffer(b"".join(self.traits.get(each, UNKNOWN) for each in digests), TRAITS)

    def get(self, digest: str) -> bytes:
        return read_thumbnail(self.path, *self.places[digest])


def read_thumbnail(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        if len(jpeg := file.read(size)) < size:
            raise EOFError
        return jpeg
