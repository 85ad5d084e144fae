"""From a module that takes one image to an ONNX file, and running that file."""

import logging
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxscript import ir
from torch import Tensor, nn
from torch.nn import functional as F

INPUT, OUTPUT = "image", "probabilities"
_OPSET = 18  # The first that can resize without aliasing.


def squared(image: Tensor, side: int) -> Tensor:
    """Bytes [height, width, 3] -> [1, 3, side, side], with the levels that Pillow would give."""
    pixels = image.permute(2, 0, 1)[None].float()
    return F.interpolate(pixels, (side, side), mode="bicubic", antialias=True).round().clamp(0, 255)


def save(model: nn.Module, file: Path) -> None:
    example, free = torch.zeros(300, 400, 3, dtype=torch.uint8), torch.export.Dim.DYNAMIC
    for talker in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(talker).setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval(),
            (example,),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: free, 1: free},),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    graph.inputs[0].shape = ir.Shape(["height", "width", 3])
    # Each node would keep its stack trace, with this machine's paths.
    parts: list[Any] = [graph, *graph.all_nodes(), *graph.inputs, *graph.initializers.values()]
    for part in (*parts, *(value for node in graph.all_nodes() for value in node.outputs)):
        part.metadata_props.clear()
    program.save(file, external_data=False)


def run(file: Path, images: Iterable[np.ndarray]) -> np.ndarray:
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return np.array([session.run([OUTPUT], {INPUT: image})[0] for image in images])
