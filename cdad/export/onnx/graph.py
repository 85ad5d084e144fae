"""From a module that takes one image to an ONNX file, and running that file."""

import logging
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import compose
from onnxruntime.quantization import quantize_dynamic
from onnxscript import ir, opset18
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
    program = traced(model, example, {0: free, 1: free})
    program.model.graph.inputs[0].shape = ir.Shape(["height", "width", 3])
    program.save(file, external_data=False)


def to_eight_bits(file: Path) -> None:
    """The weights use seven, or their sums would overflow on processors without VNNI."""
    model = onnx.load(file)
    del model.graph.value_info[:]  # The quantiser infers them again, and stumbles on these.
    # It logs to the root, which without a handler would get one that prints for good.
    logging.root.addHandler(quiet := logging.NullHandler())
    try:
        quantize_dynamic(model, file, ["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.root.removeHandler(quiet)


def append(file: Path, head: nn.Module, width: int) -> None:
    """The file's output, of that many numbers, goes on through `head`."""
    first = compose.add_prefix(onnx.load(file), "eyes/", rename_inputs=False)
    second = compose.add_prefix(
        traced(head, torch.zeros(width), {}).model_proto, "head/", rename_outputs=False
    )
    onnx.save(compose.merge_models(first, second, [(f"eyes/{OUTPUT}", f"head/{INPUT}")]), file)


def traced(model: nn.Module, example: Tensor, free: dict[int, Any]) -> torch.onnx.ONNXProgram:
    for talker in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(talker).setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval(),
            (example,),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=(free,),
            opset_version=_OPSET,
            dynamo=True,
            custom_translation_table={torch.ops.aten.sort.stable: _stable_sort},
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    # Each node would keep its stack trace, with this machine's paths.
    parts: list[Any] = [graph, *graph.all_nodes(), *graph.inputs, *graph.initializers.values()]
    for part in (*parts, *(value for node in graph.all_nodes() for value in node.outputs)):
        part.metadata_props.clear()
    return program


def _stable_sort(rows: Any, stable: bool = True) -> Any:
    """Upwards, along the last axis. The exporter lacks it, though ONNX's TopK is stable."""
    return opset18.TopK(rows, opset18.Shape(rows, start=-1), largest=0)


def run(file: Path, images: Iterable[np.ndarray]) -> np.ndarray:
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return np.array([session.run([OUTPUT], {INPUT: image})[0] for image in images])
