"""Which device to compute on, and in what precision."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from cdad.errors import CdadError

T = TypeVar("T")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    trunk_dtype: torch.dtype

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> AbstractContextManager[Any]:
        """Mixed precision for training. The tail is too small to gain from it off CUDA."""
        mixed = self.is_cuda and self.trunk_dtype != torch.float32
        return torch.autocast("cuda" if mixed else "cpu", self.trunk_dtype, enabled=mixed)

    def upload(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.is_cuda and tensor.device.type == "cpu":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    # ZeroGPU reports a GPU that exists only inside its own decorator.
    cuda = torch.cuda.is_available() and not os.environ.get("SPACES_ZERO_GPU")
    available = {"cuda": cuda, "mps": torch.backends.mps.is_available(), "cpu": True}
    if device == "auto":
        device = next(name for name, present in available.items() if present)
    if not available[device]:
        raise CdadError(f"This machine has no {device} device. Use --device auto or cpu.")
    dtype = _fast_dtype(device) if precision == "auto" else getattr(torch, precision)
    if device != "cuda":
        return Hardware(torch.device(device), dtype)
    index = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
    torch.cuda.set_device(index)
    torch.backends.cudnn.deterministic = True
    return Hardware(torch.device("cuda", index), dtype)


def _fast_dtype(device: str) -> torch.dtype:
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    # Without its own instructions, bfloat16 is far slower than float32.
    if device == "cpu" and torch.cpu._is_avx512_bf16_supported():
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
