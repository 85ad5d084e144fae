"""What benchmarks.speed compares cdad with. Each prints the seconds for all of the images."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from benchmarks.peak import matmul_gflops
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.backbones.weights import full_name
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import Runner
from cdad.intake.pixels.decode import decode, square
from cdad.model.geometry import evenly_spaced
from cdad.settings import Config, load_config

_PEER_BATCH = 4
Embed = Callable[[np.ndarray], np.ndarray]
Runtime = Callable[[Any, list[np.ndarray]], Embed]  # From an ONNX model and some of its inputs.


@dataclass(frozen=True)
class Images:
    count: int
    timed: list[Path]  # All of them, or a sample.

    def batches(self, size: int) -> Iterator[list[Path]]:
        return (self.timed[start : start + size] for start in range(0, len(self.timed), size))

    def scaled(self, seconds: float) -> float:
        return seconds * self.count / len(self.timed)


@torch.no_grad()
def plain(images: Images, config: Config) -> dict[str, float]:
    """The script that a user would write: transformers in float32, KMeans and UMAP.

    Only the embedding is scaled up from a sample, and imports are left out. Both flatter it.
    """
    from sklearn.cluster import KMeans
    from transformers import AutoImageProcessor, AutoModel
    from umap import UMAP

    name = full_name(config.backbone)
    processor, model = AutoImageProcessor.from_pretrained(name), AutoModel.from_pretrained(name)
    model, parts, started = getattr(model, "vision_model", model), [], time.perf_counter()
    for batch in images.batches(32):
        inputs = processor([Image.open(file).convert("RGB") for file in batch], return_tensors="pt")
        parts.append(model(**inputs).pooler_output.numpy())
    embeddings, embedded = np.concatenate(parts), time.perf_counter()
    in_target = [file.parents[1].name == "target" for file in images.timed]
    KMeans(len({file.parent.name for file in images.timed})).fit(embeddings[in_target])
    UMAP().fit_transform(embeddings)
    return {"seconds": images.scaled(embedded - started) + time.perf_counter() - embedded}


def eight_bits(images: Images, config: Config, runtime: Runtime) -> dict[str, float]:
    """The same backbone through another runtime in 8 bits, and KMeans. It draws no map.

    Imports, the export, the quantisation and the loading are left out, which flatters it.
    """
    from sklearn.cluster import KMeans

    from cdad.export.onnx.graph import traced

    backbone = load_backbone(config.backbone)
    side, whole = backbone.side, _Whole(backbone.frozen, backbone.trainable)

    def pixels_of(batch: list[Path]) -> np.ndarray:
        pixels = np.zeros((_PEER_BATCH, side, side, 3), np.float32)
        for row, path in enumerate(batch):
            pixels[row] = np.asarray(Image.open(path).convert("RGB").resize((side, side)))
        return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))

    model = traced(whole, torch.zeros(_PEER_BATCH, 3, side, side), {}).model_proto
    del model.graph.value_info[:]
    embed = runtime(model, [pixels_of(batch) for batch in images.batches(_PEER_BATCH)][::8])
    started = time.perf_counter()
    parts = [embed(pixels_of(batch))[: len(batch)] for batch in images.batches(_PEER_BATCH)]
    KMeans(len({file.parent.name for file in images.timed})).fit(np.concatenate(parts))
    return {"seconds": images.scaled(time.perf_counter() - started)}


def with_onnxruntime(model: Any, _: list[np.ndarray]) -> Embed:
    from onnxruntime import InferenceSession
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as scratch:
        quantize_dynamic(model, file := Path(scratch, "model.onnx"), ["MatMul"], per_channel=True)
        session = InferenceSession(file)
    return lambda pixels: session.run(None, {session.get_inputs()[0].name: pixels})[0]


def with_openvino(model: Any, examples: list[np.ndarray]) -> Embed:
    """It needs `pip install openvino nncf`."""
    import nncf
    import openvino

    rounded = nncf.quantize(
        openvino.Core().read_model(model.SerializeToString()),
        nncf.Dataset(examples),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(examples),
    )
    compiled = openvino.compile_model(rounded, "CPU")
    return lambda pixels: compiled(pixels)[0]


class _Whole(torch.nn.Sequential):
    """The frozen blocks give float16, and the trainable ones take float32."""

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        frozen, trainable = self
        return trainable(frozen(pixels).float())


def trunk(images: Images, config: Config) -> dict[str, float]:
    """One bare pass over decoded pixels, and the matrix-product peak in that precision.

    A shared machine's speed drifts, so the peak is read again after each batch. So is the speed
    that the same products keep up, since the peak is the luckiest few milliseconds.
    """
    backbone = load_backbone(config.backbone)
    hardware = choose_hardware(config.device, config.precision)
    runner, seconds = Runner(backbone, hardware, float("inf")), 0.0
    peaks, sustained = [], []

    def products(*, sustained: bool) -> float:
        device, dtype = hardware.device, hardware.dtype
        return max(
            matmul_gflops(device, dtype, side, fused=fused, sustained=sustained)
            for side in (1024, 2048)
            for fused in (False, True)
        )

    for batch in images.batches(128):
        decoded = [decode(file.read_bytes(), config.limits.pixels) for file in batch]
        pixels = torch.from_numpy(np.stack([square(image, backbone.side) for image in decoded]))
        started = time.perf_counter()
        runner.compute(pixels).cpu()
        seconds += time.perf_counter() - started
        peaks.append(products(sustained=False))
        sustained.append(products(sustained=True))

    tokens, width = backbone.prefix + backbone.grid**2, backbone.width
    flops = len(backbone.frozen.model.blocks) * (24 * tokens * width**2 + 4 * tokens**2 * width)
    return {
        "seconds": images.scaled(seconds),
        "images_a_second": len(images.timed) / seconds,
        "gflops": flops * len(images.timed) / seconds / 1e9,
        "median_peak": float(np.median(peaks)),
        "best_peak": max(peaks),
        "median_sustained": float(np.median(sustained)),
    }


if __name__ == "__main__":
    name, folder, settings, sample = sys.argv[1:]
    files = [file for side in ("source", "target") for file in Path(folder, side).glob("*/*")]
    chosen = [files[row] for row in evenly_spaced(len(files), int(sample) or len(files))]
    rivals: dict[str, Callable[[Images, Config], dict[str, float]]] = {
        "plain": plain,
        "onnxruntime": partial(eight_bits, runtime=with_onnxruntime),
        "openvino": partial(eight_bits, runtime=with_openvino),
        "trunk": trunk,
    }
    config = load_config(json.loads(settings), backbone="siglip-base")  # The unit of a pass.
    print(json.dumps(rivals[name](Images(len(files), chosen), config)))
