"""Sort unlabelled images into known classes, and discover the categories nobody labelled.

The names in `__all__` are the public interface. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cdad.common.errors import CdadError

if TYPE_CHECKING:
    from cdad.api import apply, discover
    from cdad.model.estimator import CategoryDiscovery
    from cdad.run import Run

__version__ = "0.4.0"
__all__ = ["CategoryDiscovery", "CdadError", "Run", "apply", "discover"]

# Loaded on first use, so that `cdad --help` does not wait for torch.
_LAZY = {
    "CategoryDiscovery": "cdad.model.estimator",
    "Run": "cdad.run",
    "apply": "cdad.api",
    "discover": "cdad.api",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'cdad' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
