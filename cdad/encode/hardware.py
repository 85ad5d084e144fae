"""Which device to compute on, and in what precision."""

import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from cdad.common.errors import CdadError

T = TypeVar("T")
_GET_TORCH = "pytorch.org/get-started says how to install one that fits."


@dataclass(frozen=True)
class Hardware:
    """The device and the precision that a run computes in."""

    device: torch.device
    dtype: torch.dtype  # Of the frozen blocks.
    why_no_gpu: str | None = None

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def in_words(self) -> str:
        cores = torch.get_num_threads()
        threads = f"{cores} threads" if cores > 1 else "1 thread"
        name = {"cpu": f"the CPU, with {threads}", "mps": "Apple's GPU"}
        used = name.get(self.device.type) or torch.cuda.get_device_name(self.device)
        return f"Computing on {used}. {self.why_no_gpu or ''}".strip()

    def autocast(self, wanted: bool = True) -> AbstractContextManager[Any]:
        """Mixed precision for training. Off CUDA, only whole blocks gain: see `run_trainable`."""
        mixed = wanted and self.is_cuda and self.dtype != torch.float32
        return torch.autocast("cuda" if mixed else "cpu", self.dtype, enabled=mixed)

    def upload(self, tensor: Tensor) -> Tensor:
        if self.is_cuda and tensor.device.type == "cpu":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def download_later(self, tensor: Tensor) -> Callable[[], np.ndarray]:
        """For another thread to call. Only CUDA may be used from there, and need not wait now."""
        kept = tensor if self.is_cuda else tensor.cpu()
        return lambda: kept.numpy(force=True)

    def staged(self, rows: list[Tensor]) -> Tensor:
        """Stacked where `upload` need not copy them again: in pinned memory, for a GPU."""
        if not rows:
            return torch.empty(0)
        with torch.cuda.device(self.device if self.is_cuda else -1):  # Each thread has its own.
            shape, kind = (len(rows), *rows[0].shape), rows[0].dtype
            return torch.stack(rows, out=torch.empty(shape, dtype=kind, pin_memory=self.is_cuda))

    def place_for(self, size: int) -> torch.device:
        """The GPU if it can easily spare that many bytes, and else the CPU."""
        fits = self.is_cuda and size < torch.cuda.mem_get_info()[0] // 4
        return self.device if fits else torch.device("cpu")


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    """From the settings of those names. `auto` takes the fastest that works here."""
    obstacle = _cuda_obstacle() if device in ("auto", "cuda") else None
    cuda = torch.cuda.is_available() and not obstacle
    available = {"cuda": cuda, "mps": torch.backends.mps.is_available(), "cpu": True}
    if device == "auto":
        device = next(name for name, present in available.items() if present)
    if not available[device]:
        cause = obstacle or f"This machine has no {device} device."
        raise CdadError(f"{cause} Use --device auto or cpu.")
    chosen = torch.device("cuda", _cuda_index()) if device == "cuda" else torch.device(device)
    if device == "cuda":
        torch.cuda.set_device(chosen)
        torch.backends.cudnn.deterministic = True
    dtype = _fast_dtype(device) if precision == "auto" else getattr(torch, precision)
    return Hardware(chosen, dtype, obstacle)


def _cuda_index() -> int:
    return int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()


def _cuda_obstacle() -> str | None:
    """Why a GPU that is there cannot be used."""
    if os.environ.get("SPACES_ZERO_GPU"):
        return "ZeroGPU lends its GPU only to the page's own process, and runs have their own."
    if torch.cuda.is_available():
        try:
            # A GPU that is too old for the wheel is reported as available, until it must compute.
            torch.ones(1, device=f"cuda:{_cuda_index()}").add(1).item()
        except RuntimeError as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            return f"The GPU fails with this torch ({cause:.120}). {_GET_TORCH}"
        return None
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if torch.version.cuda is None:
        return (
            f"There is an NVIDIA driver, but this torch was built for the CPU alone. {_GET_TORCH}"
        )
    return f"torch finds no GPU for its CUDA {torch.version.cuda}. Update the NVIDIA driver."


def cpu_has(feature: str) -> bool:
    """By torch's private checks, which any release may drop."""
    return bool(getattr(torch.cpu, f"_is_{feature}_supported", bool)())


def _fast_dtype(device: str) -> torch.dtype:
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    # Without its own instructions, bfloat16 is far slower than float32.
    if device == "cpu" and cpu_has("avx512_bf16"):
        return torch.bfloat16
    return torch.float32


def with_smaller_batches(attempt: Callable[[int], T], batch_size: int, smallest: int = 1) -> T:
    """Call `attempt`, halving the batch each time the GPU runs out of memory."""
    while batch_size >= smallest:
        try:
            return attempt(batch_size)
        except RuntimeError as error:
            # MPS raises a plain RuntimeError.
            if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                raise
        torch.cuda.empty_cache()
        batch_size //= 2
    raise CdadError("The GPU ran out of memory even with the smallest batch. Use --device cpu.")


@dataclass
class Batches:
    """Takes rows through a network in parts, and keeps to the size that last fitted."""

    size: int

    def through(self, forward: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        def attempt(size: int) -> Tensor:
            self.size = size
            return torch.cat([forward(part) for part in rows.split(size)])

        return with_smaller_batches(attempt, self.size)
