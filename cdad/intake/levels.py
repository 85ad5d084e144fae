"""Bring measured values, of any depth and range, into the 256 levels of a picture."""

import numpy as np

# What instruments and GIS tools write for "no measurement", often without saying so.
_PLACEHOLDERS = (-9999, -99999, -32767, -32768, -(2**31) + 1, -(2**31))
_ABSURD = 1e30
_FLAT = 1 / 4


def measured(values: np.ndarray) -> np.ndarray:
    """Which values are real ones."""
    if values.dtype.kind == "u":
        return np.ones(values.shape, dtype=bool)
    with np.errstate(over="ignore"):
        return (np.abs(values) < _ABSURD) & ~np.isin(values, _PLACEHOLDERS)


def to_bytes(values: np.ndarray, real: np.ndarray | None = None) -> np.ndarray:
    """Scale by the range that the `real` values use, which a container's depth does not tell."""
    real = measured(values) if real is None else real
    if not real.any():
        return np.zeros(values.shape, dtype=np.uint8)
    grey = np.atleast_3d(values).shape[-1] == 1
    return between(values, *_range(values[real], grey), real)


def between(values: np.ndarray, low: float, high: float, real: np.ndarray | bool) -> np.ndarray:
    """`low` becomes black and `high` white. What is not `real` is black."""
    scaled = np.where(real, values, low).astype(np.float32)
    scaled -= low
    scaled *= 255 / ((high - low) or 1)
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def _range(values: np.ndarray, grey: bool) -> tuple[float, float]:
    least, most = float(values.min()), float(values.max())
    if values.dtype.kind == "f":
        high = 1 if 0.25 < most <= 1 else max(most, 0)
    else:
        high = next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if most < 2**bits), most)
    low = min(least, 0)
    # Heights and temperatures lie far from zero, and would come out as one flat tone.
    flat = grey and 0 < most - least < _FLAT * (high - low) and high not in (1, 255)
    return (least, most) if flat else (low, high)
