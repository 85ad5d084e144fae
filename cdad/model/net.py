"""The small networks that make the model's decisions. `python -m benchmarks.fit` fits them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

Cues = Mapping[str, np.ndarray | float]
FOLDER = Path(__file__).parent / "nets"


@dataclass(frozen=True)
class Net:
    """From named cues to a logit: a straight line, and beside it one hidden layer."""

    names: tuple[str, ...]
    low: np.ndarray  # A cue is held to the range that the fit saw, and scaled to -1 to 1.
    high: np.ndarray
    line: np.ndarray  # [cues]
    hidden: np.ndarray  # [cues, units]
    thresholds: np.ndarray  # [units]
    output: np.ndarray  # [units]
    bias: np.ndarray

    def __call__(self, cues: Cues) -> np.ndarray:
        scaled = self.scaled(table(cues, self.names))
        rows = scaled.reshape(-1, len(self.names))
        units = np.tanh(rows @ self.hidden + self.thresholds)
        return (rows @ self.line + units @ self.output + self.bias).reshape(scaled.shape[:-1])

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return (2 * (values - self.low) / (self.high - self.low) - 1).clip(-1, 1)


def table(cues: Cues, names: tuple[str, ...]) -> np.ndarray:
    """[..., cues], each broadcast to the shape of all."""
    return np.stack(np.broadcast_arrays(*(cues[name] for name in names)), -1, dtype=np.float32)


@dataclass(frozen=True)
class Nets:
    weigh: Net  # How much a view should count.
    merge: Net  # Whether two groups are one category.
    link: Net  # Whether a group is a labelled class.
    place: Net  # Whether a row is in a category.
    trust: Net  # Whether a row has come out under its right name.

    def less_sure(self, logit: float) -> "Nets":
        return replace(self, trust=replace(self.trust, bias=self.trust.bias - np.float32(logit)))


def read_net(path: Path) -> Net:
    stored = json.loads(path.read_bytes())
    names = tuple(stored.pop("names"))
    return Net(names, **{name: np.array(values, np.float32) for name, values in stored.items()})


@cache
def shipped() -> Nets:
    return Nets(**{path.stem: read_net(path) for path in FOLDER.glob("*.json")})
