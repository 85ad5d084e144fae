"""How measured values of any depth become the levels of a picture, alike for all of a run's images.

A 16-bit file may hold 10, 12 or 14 bits, so its depth does not tell. The images together do.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from cdad.intake.pixels.capture import NO_CAPTURE, Capture

# What instruments and GIS tools write for "no measurement", often without saying so.
_PLACEHOLDERS = (-9999, -99999, -32767, -32768, -(2**31) + 1, -(2**31))
_ABSURD = 1e30
_STRAY = 3  # A value is a stray if it lies so many times the others' range beyond them.
_TOPS = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
_FLAT = 1 / 4
_STRAYS = 0.05  # At most this share of the images is too far from the others to count.
_SATURATED = 1 / 4  # If this share of the images under a top reaches it, that is their depth.
_APART = 8  # Inputs whose images all differ by this factor come from different instruments.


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


@dataclass(frozen=True)
class Scale:
    kind: Kind
    black: float
    white: float
    lower_tops: tuple[int, ...]  # Those of shallower images among the others.
    dimmest: float
    brightest: float

    def meets(self, other: "Scale") -> bool:
        near = self.dimmest <= _APART * other.brightest and other.dimmest <= _APART * self.brightest
        return self.kind == other.kind and near


def black_and_white(extent: Extent, scales: Sequence[Scale]) -> tuple[float, float]:
    """An image that goes beyond its scale widens it for itself alone, and is not blown out."""
    scale = next((s for s in scales if s.kind == extent.kind), None) or _fit([extent])
    lower = ((0, top) for top in scale.lower_tops if extent.most <= top)
    black, white = next(lower, (scale.black, scale.white))
    return min(black, extent.least), max(white, extent.most)


def shared_scales(*inputs: Sequence[Extent]) -> list[list[Scale]]:
    """For each input, one for each kind. Inputs of one instrument get the same."""
    together = {scale.kind: scale for scale in _own(e for extents in inputs for e in extents)}
    own = [_own(extents) for extents in inputs]
    every = [scale for scales in own for scale in scales]
    apart = {a.kind for a in every for b in every if a.kind == b.kind and not a.meets(b)}
    return [[s if s.kind in apart else together[s.kind] for s in scales] for scales in own]


def continued_scales(extents: Sequence[Extent], earlier: Sequence[Scale]) -> list[Scale]:
    """A later batch is shown as its instrument's images were when the model learned from them."""
    return [next(filter(scale.meets, earlier), scale) for scale in _own(extents)]


def _own(extents: Iterable[Extent]) -> list[Scale]:
    by_kind: dict[Kind, list[Extent]] = {}
    for extent in extents:
        by_kind.setdefault(extent.kind, []).append(extent)
    return [_fit(by_kind[kind]) for kind in sorted(by_kind, key=repr)]


def _fit(extents: list[Extent]) -> Scale:
    kind = extents[0].kind
    least, most = np.array([(extent.least, extent.most) for extent in extents]).T
    sizes = np.maximum(np.abs(least), np.abs(most))
    sizes = sizes[sizes > 0] if sizes.any() else sizes  # A blank image says nothing.
    tops = []
    for top in (1, *_TOPS) if kind.numbers == "float" else _TOPS:
        under = most <= top
        # A colour that is white to eight bits may have been padded with zeros to its depth.
        reached = most[under] >= top - (0 if kind.is_grey else top // 256)
        if under.any() and not under.all() and reached.mean() >= _SATURATED:
            tops.append(top)
            least, most = least[~under], most[~under]
    low = np.quantile(least, _STRAYS, method="lower")
    high = np.quantile(most, 1 - _STRAYS, method="higher")
    if low < high:
        least, most = least[is_near(least, low, high)], most[is_near(most, low, high)]
    black, white = _range(kind, float(least.min()), float(most.max()))
    return Scale(kind, black, white, tuple(tops), float(sizes.min()), float(sizes.max()))


def _range(kind: Kind, least: float, most: float) -> tuple[float, float]:
    if kind.modality is not None:
        return least, most
    if kind.numbers == "float":
        white = 1 if 0.25 < most <= 1 else max(most, 0)
    else:
        white = next((top for top in _TOPS if most <= top), most)
    black = min(least, 0)
    # Heights and temperatures lie far from zero, and would come out as one flat tone.
    flat = kind.is_grey and 0 < most - least < _FLAT * (white - black) and white not in (1, 255)
    return (least, most) if flat else (black, white)
