"""Read a labelled data set as it is distributed."""

import io
import pickle
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cdad.common.errors import CdadError
from cdad.intake.containers.entries import Entry
from cdad.intake.containers.listing import open_listing
from cdad.intake.layouts.folders import folder_classes
from cdad.settings.config import load_config

Domain = dict[str, list[Entry]]  # Class -> its images.
ONE_DOMAIN = "all"
ROOMY_LIMITS = load_config({"limits.files": 20_000_000}).limits
_CIFAR_PIXELS = 3 * 32 * 32


@contextmanager
def open_dataset(root: Path) -> Iterator[dict[str, Domain]]:
    if batches := sorted(
        [*root.glob("data_batch_*"), *root.glob("train.bin"), *_pickled_100(root)]
    ):
        yield {ONE_DOMAIN: _cifar(batches)}
        return
    with open_listing(root, ROOMY_LIMITS) as listing:
        entries = sorted(listing.entries, key=lambda entry: entry.path)
        # Index files lie beside the folders, so the usual depth tells the layout.
        has_domains = bool(entries) and np.median([e.path.count("/") for e in entries]) >= 2
        members = defaultdict(list)
        for entry in entries:
            members[entry.path.split("/")[0] if has_domains else ONE_DOMAIN].append(entry)
        domains = {name: found for name in members if (found := _by_class(members[name]))}
        if not domains:
            raise CdadError(f"{root} is not a <domain>/<class>/<image> or <class>/<image> tree.")
        yield domains


def _by_class(entries: list[Entry]) -> Domain:
    """The domain's own folder is passed over, as is Office-31's `images` inside it."""
    domain: Domain = defaultdict(list)
    for entry, name in zip(entries, folder_classes([e.path for e in entries]), strict=True):
        if name is not None:
            domain[name].append(entry)
    return dict(domain) if len(domain) > 1 else {}


def _pickled_100(root: Path) -> list[Path]:
    return [root / "train"] if (root / "train").is_file() else []


def _cifar(batches: list[Path]) -> Domain:
    """The training split of CIFAR-10 or CIFAR-100, in its binary or its Python version."""
    domain: Domain = defaultdict(list)
    for batch in batches:
        if batch.suffix == ".bin":
            header = 2 if batch.stem == "train" else 1  # CIFAR-100 has a coarse label first.
            records = np.fromfile(batch, np.uint8).reshape(-1, header + _CIFAR_PIXELS)
            labels, pixels = records[:, header - 1], records[:, header:]
        else:
            fields = _ArraysOnly(io.BytesIO(batch.read_bytes()), encoding="latin1").load()
            labels, pixels = fields.get("fine_labels") or fields["labels"], fields["data"]
        for number, (label, image) in enumerate(zip(labels, pixels, strict=True)):
            entry = Entry(f"{batch.stem}-{number}.png", _CIFAR_PIXELS, partial(_png, image))
            domain[f"class_{label:02}"].append(entry)
    return dict(domain)


class _ArraysOnly(pickle.Unpickler):
    """CIFAR's Python version is a pickle. This reads its arrays, and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        array = module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype")
        if not array and (module, name) != ("_codecs", "encode"):
            raise CdadError(f"This is not a CIFAR batch: it asks for {module}.{name}.")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def _png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels.reshape(3, 32, 32).transpose(1, 2, 0)).save(buffer, "PNG")
    return buffer.getvalue()
