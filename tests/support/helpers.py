"""Small images, folders and backbones that the tests make for themselves."""

import io
import json
import subprocess
import sys
import time
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageDraw
from safetensors.torch import save_file

from cdad.intake.inputs import open_inputs
from cdad.settings import load_config

ROOT = Path(__file__).parents[2]
EMOJI, DRAWINGS = (ROOT / "tests" / "images" / name for name in ("emoji", "drawings"))
COLOURS = {
    "red": (210, 30, 30),
    "green": (30, 170, 50),
    "blue": (30, 60, 220),
    "yellow": (230, 210, 20),
    "purple": (160, 30, 190),
}
KNOWN = ("blue", "green", "red")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
SHORT = {"train.warmup_steps": 2, "train.steps": 10, "train.epoch_steps": 5, "train.batch_size": 16}
# A random backbone has nothing to gain, so it is hardly changed.
SHORT |= {"train.view_share": 0, "train.learning_rate": 2e-5, "train.adapter_rank": 0}


def blob(colour, seed, ground=(255, 255, 255), side=48):
    """A patch of colour. Even a random backbone tells the colours apart."""
    rng = np.random.default_rng([seed, *COLOURS[colour]])
    image = Image.new("RGB", (side, side), ground)
    left, top, right, bottom = rng.uniform(0, 0.15, 4) * side
    shade = tuple(np.clip(COLOURS[colour] + rng.integers(-35, 35, 3), 0, 255).tolist())
    ImageDraw.Draw(image).ellipse((left, top, side - right, side - bottom), shade)
    return image


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def write(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def source_files(count=8):
    return {f"{c}/{n}.png": encoded(blob(c, n)) for c in KNOWN for n in range(count)}


def target_files(count=12, first=100):
    grey = (225, 225, 225)
    return {
        f"{c}/{n}.png": encoded(blob(c, first + n, grey)) for c in COLOURS for n in range(count)
    }


def read_inputs(source, target=DRAWINGS, limits=None, **answers):
    """The listings that a run would get. A ZIP's files can no longer be read."""
    config = load_config({"input": answers, "limits": limits or {}})
    with open_inputs(source, target, config) as sides:
        return sides


def classes_read(source, **options):
    return Counter(read_inputs(source, **options)[0].labels.values())


def make_backbone(folder, architecture="vit_tiny_patch16_224", depth=2):
    """A weights folder in timm's format, with a tiny seeded network."""
    options = {"img_size": 32, "patch_size": 8, "embed_dim": 24, "depth": depth, "num_heads": 3}
    model = timm.create_model(architecture, num_classes=0, **options)
    rng = np.random.RandomState(0)  # Unlike torch's, this stream never changes between releases.
    for name, parameter in sorted(model.named_parameters()):
        gain = "norm" in name and name.endswith("weight")
        scale = parameter[0].numel() ** -0.5 if parameter.dim() in (2, 4) else 0.05
        parameter.data = torch.tensor(gain + scale * rng.randn(*parameter.shape)).float()
    folder.mkdir(parents=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    metadata = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.5] * 3}
    config = {"architecture": architecture, "model_args": options, "pretrained_cfg": metadata}
    (folder / "config.json").write_text(json.dumps(config))
    return model.eval()


def set_flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def start_cdad(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "cdad", *map(str, arguments)], cwd=ROOT, **options
    )


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result
