"""What benchmarks.speed compares cdad with."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from cdad.config import load_config
from cdad.nets.weights import full_name

CONFIG = load_config()


def image_files(*folders: Path) -> list[Path]:
    return sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())


def batches(files: list[Path], size: int) -> Iterator[list[Path]]:
    return (files[start : start + size] for start in range(0, len(files), size))


@torch.no_grad()
def plain(source: Path, target: Path) -> dict[str, float]:
    """The script that a user would write: transformers in float32, KMeans and UMAP."""
    from sklearn.cluster import KMeans
    from transformers import AutoImageProcessor, SiglipVisionModel
    from umap import UMAP

    name, files = full_name(CONFIG.backbone), image_files(source, target)
    processor, model = (
        AutoImageProcessor.from_pretrained(name),
        SiglipVisionModel.from_pretrained(name),
    )
    parts = []
    for batch in batches(files, 32):
        inputs = processor([Image.open(file).convert("RGB") for file in batch], return_tensors="pt")
        parts.append(model(**inputs).pooler_output.numpy())
    embeddings = np.concatenate(parts)
    in_target = [file.is_relative_to(target) for file in files]
    KMeans(len(list(target.iterdir()))).fit(embeddings[in_target])
    UMAP().fit_transform(embeddings)
    return {}


def trunk(source: Path, target: Path) -> dict[str, float]:
    """One bare pass over decoded pixels, and the matrix-product peak in that precision."""
    from cdad.hardware import choose_hardware
    from cdad.intake.decode import decode, square
    from cdad.nets.backbone import load_backbone
    from cdad.trunk.runner import TrunkRunner

    backbone, hardware = load_backbone(CONFIG.backbone), choose_hardware()
    runner, files = TrunkRunner(backbone, hardware, float("inf")), image_files(source, target)
    seconds = 0.0
    for batch in batches(files, 256):
        images = [decode(file.read_bytes(), CONFIG.limits.pixels) for file in batch]
        pixels = torch.from_numpy(np.stack([square(image, backbone.side) for image in images]))
        started = time.perf_counter()
        runner.compute(pixels).cpu()
        seconds += time.perf_counter() - started

    tokens, width = backbone.prefix + backbone.grid**2, backbone.width
    flops = len(backbone.trunk.model.blocks) * (24 * tokens * width**2 + 4 * tokens**2 * width)
    matrix, times = torch.randn(2048, 2048).to(hardware.device, hardware.trunk_dtype), []
    for _ in range(10):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - started)
    return {
        "seconds": seconds,
        "gflops": flops * len(files) / seconds / 1e9,
        "peak_gflops": 2 * 2048**3 / min(times) / 1e9,
    }


def conventional(source: Path, target: Path) -> dict[str, float]:
    """The same steps with a full forward pass for each view. Extrapolated from one batch."""
    from cdad.hardware import choose_hardware
    from cdad.nets.backbone import load_backbone

    backbone, hardware, settings = load_backbone(CONFIG.backbone), choose_hardware(), CONFIG.train
    backbone.trunk.to(hardware.device).model.to(hardware.trunk_dtype)
    tail, size = backbone.tail.to(hardware.device), settings.batch_size
    pixels = torch.zeros(
        size, 3, backbone.side, backbone.side, dtype=torch.uint8, device=hardware.device
    )
    for count in (2, size):  # The first only warms up.
        started = time.perf_counter()
        loss = tail(backbone.trunk(pixels[:count]).float()).sum()
        loss.backward()
        loss.item()
    per_view = (time.perf_counter() - started) / size

    images = len(image_files(source, target))
    aligning = settings.steps // 5
    # A metric step sees the source, the target, its views, and four images a quadruplet.
    views = (settings.warmup_steps + aligning) * size + (settings.steps - aligning) * 2 * size
    refreshes = settings.steps // settings.epoch_steps + 1
    return {"seconds": per_view * (views + refreshes * min(images, settings.max_images) + images)}


if __name__ == "__main__":
    rival = {"plain": plain, "trunk": trunk, "conventional": conventional}[sys.argv[1]]
    print(json.dumps(rival(Path(sys.argv[2]), Path(sys.argv[3]))))
