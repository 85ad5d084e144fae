"""The small networks that make the model's decisions. `python -m benchmarks.fit` fits them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from cdad.model.arrays import Array, floats, is_traced, like, namespace

Inputs = Mapping[str, Array]  # By name. They are broadcast to one shape.
FOLDER = Path(__file__).parent / "nets"


@dataclass(frozen=True)
class Net:
    """From named inputs to a logit: a linear model, and beside it one hidden layer."""

    names: tuple[str, ...]
    low: np.ndarray  # An input is clipped to the range that the fit saw, and scaled to -1 to 1.
    high: np.ndarray
    line: np.ndarray  # [inputs]
    hidden: np.ndarray  # [inputs, units]
    thresholds: np.ndarray  # [units]
    output: np.ndarray  # [units]
    bias: np.ndarray

    def __call__(self, inputs: Inputs) -> Array:
        scaled = self.scaled(stacked(inputs, self.names))
        rows = scaled.reshape(-1, len(self.names))
        line, hidden, thresholds, output, bias = (
            like(rows, part)
            for part in (self.line, self.hidden, self.thresholds, self.output, self.bias)
        )
        units = namespace(rows).tanh(rows @ hidden + thresholds)
        return (rows @ line + units @ output + bias).reshape(scaled.shape[:-1])

    def scaled(self, values: Array) -> Array:
        low, span = like(values, self.low), like(values, self.high - self.low)
        return (2 * (values - low) / span - 1).clip(-1, 1)


def stacked(inputs: Inputs, names: tuple[str, ...]) -> Array:
    """[..., inputs], each broadcast to the shape of all."""
    traced = next(filter(is_traced, inputs.values()), 0)
    xp, columns = namespace(traced), (floats(like(traced, inputs[name])) for name in names)
    return xp.stack(xp.broadcast_arrays(*columns), axis=-1)


@dataclass(frozen=True)
class Nets:
    """The four nets of a model."""

    merge: Net  # Whether two clusters are one category.
    link: Net  # Whether a cluster is a source class.
    place: Net  # Whether a row is in a category.
    trust: Net  # Whether a row has come out under its right name: its calibrated confidence.


def read_nets(folder: Path) -> Nets:
    """From a folder with a JSON file for each, as `benchmarks.fit` writes it."""
    nets = {}
    for path in folder.glob("*.json"):
        stored = json.loads(path.read_bytes())
        names = tuple(stored.pop("names"))
        nets[path.stem] = Net(names, **{k: np.array(v, np.float32) for k, v in stored.items()})
    return Nets(**nets)


@cache
def shipped() -> Nets:
    """The nets that come with cdad."""
    return read_nets(FOLDER)
