"""One image's measured values, of any depth, and how they become the levels of a picture."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from cdad.intake.pixels.capture import NO_CAPTURE, Capture

# What instruments and GIS tools write for "no measurement", often without saying so.
_PLACEHOLDERS = (-9999, -99999, -32767, -32768, -(2**31) + 1, -(2**31))
_ABSURD = 1e30
_STRAY = 3  # A value is a stray if it lies so many times the others' range beyond them.


@dataclass(frozen=True)
class Kind:
    """Only values of one kind can be compared."""

    numbers: str  # "float", or the name of a whole number's type.
    is_grey: bool
    modality: str | None = None  # Of a grey DICOM file.


@dataclass(frozen=True)
class Extent:
    kind: Kind
    least: float
    most: float


@dataclass(frozen=True)
class Measured:
    """Values [height, width, 1 or 3] whose file does not say which are black and white."""

    values: np.ndarray
    real: np.ndarray
    is_inverted: bool = False
    alpha: np.ndarray | None = None  # In bytes.
    modality: str | None = None

    @classmethod
    def of(cls, values: np.ndarray, alpha: np.ndarray | None = None) -> "Measured":
        values = np.atleast_3d(values)
        return cls(values, real_values(values), alpha=alpha)

    def extent(self) -> Extent:
        """Without hot and dead pixels, which would leave the others a few levels."""
        numbers = "float" if self.values.dtype.kind == "f" else self.values.dtype.name
        kind = Kind(numbers, self.values.shape[-1] == 1, self.modality)
        values = self.values if self.real.all() else self.values[self.real]
        if not values.size:
            return Extent(kind, 0, 0)
        whole = _blocks(self.real, np.logical_and)
        if whole.any():
            low = float(_blocks(self.values, np.maximum)[whole].min())
            high = float(_blocks(self.values, np.minimum)[whole].max())
            if low < high:
                values = values[is_near(values, low, high)]
        return Extent(kind, float(values.min()), float(values.max()))

    def levels(self, black: float, white: float, dtype: type = np.uint8) -> np.ndarray:
        levels = between(self.values, black, white, self.real, dtype)
        return np.invert(levels) if self.is_inverted else levels


@dataclass(frozen=True)
class Stored:
    """The picture in a file, and what the file says about showing it."""

    content: Image.Image | Measured
    profile: bytes | None = None
    orientation: object = None  # As in EXIF, so it may be junk.
    is_plain: bool = True  # Whether it is simply the file's first frame.
    capture: Capture = NO_CAPTURE
    frames: int = 1  # How many the file has.


def real_values(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "bu":
        return np.ones(values.shape, dtype=bool)
    with np.errstate(over="ignore"):
        return (np.abs(values) < _ABSURD) & ~np.isin(values, _PLACEHOLDERS)


def is_near(values: np.ndarray, low: float, high: float) -> np.ndarray:
    reach = _STRAY * (high - low)
    with np.errstate(over="ignore"):
        return (values >= low - reach) & (values <= high + reach)


def between(
    values: np.ndarray,
    black: float,
    white: float,
    real: np.ndarray | bool = True,
    dtype: type = np.uint8,
) -> np.ndarray:
    """What is not `real` is black."""
    top = np.iinfo(dtype).max
    scaled = values.astype(np.result_type(values, np.float32))
    np.copyto(scaled, black, where=np.logical_not(real))
    scaled -= black
    scaled *= top / ((white - black) or 1)
    return scaled.clip(0, top, out=scaled).round(out=scaled).astype(dtype)


def as_image(levels: np.ndarray, alpha: np.ndarray | None = None) -> Image.Image:
    image = Image.fromarray(levels[..., 0] if levels.shape[2:] == (1,) else levels)
    if alpha is not None:
        image.putalpha(Image.fromarray(alpha))
    return image


def _blocks(values: np.ndarray, join: np.ufunc) -> np.ndarray:
    """One value for each two by two pixels."""
    rows = join(values[1:], values[:-1])
    return join(rows[:, 1:], rows[:, :-1])
