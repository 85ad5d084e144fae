"""Let the page start on a Space with ZeroGPU, which stops any app that has no GPU function."""

import os


def declare_gpu_function() -> None:
    """It is never called: the GPU is lent for one request, and a run outlives its request."""
    if os.environ.get("SPACES_ZERO_GPU"):
        import spaces  # Every Space has it.

        spaces.GPU(_nothing)


def _nothing() -> None:
    pass
