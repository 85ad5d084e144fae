"""How fast this machine can multiply matrices."""

import threading
import time

import torch

from cdad.encode.backbones.eight_bit import FusedLinear, can_fuse

# The page's threads may ask at once, which would spoil the timing and crash Apple's GPU.
_measuring = threading.Lock()


def matmul_gflops(
    device: torch.device,
    dtype: torch.dtype,
    side: int = 1024,
    *,
    fused: bool = False,
    sustained: bool = False,
) -> float:
    """The best speed of square matrix products in about a third of a second, or else their mean.

    `fused` multiplies as the trunk does, which on some processors is twice as fast.
    """
    with _measuring:
        times = _product_times(device, dtype, side, fused)
    return 2 * side**3 / (sum(times) / len(times) if sustained else min(times)) / 1e9


def _product_times(device: torch.device, dtype: torch.dtype, side: int, fused: bool) -> list[float]:
    matrix = torch.ones(side, side, dtype=dtype, device=device)
    layer = torch.nn.Linear(side, side, device=device, dtype=dtype).requires_grad_(False)
    multiply = FusedLinear(layer) if fused and can_fuse(device, dtype) else layer
    times: list[float] = []
    while sum(times) < 0.3:
        started = time.perf_counter()
        multiply(matrix)[0, 0].item()
        times.append(time.perf_counter() - started)
    return times
