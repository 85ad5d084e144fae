"""A stand-in for Apple's GPU. It computes on the CPU, and refuses what the real one cannot do."""

import threading
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

MPS = torch.device("mps")
_used = set()


class OnDevice(torch.Tensor):
    device = MPS
    is_cpu = False

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        assert threading.current_thread() is threading.main_thread(), f"{name} in a second thread"
        assert name != "numpy" or kwargs.get("force"), "numpy() of a tensor on the device"
        if name.startswith("adaptive_"):
            assert not any(side % args[1] for side in args[0].shape[-2:]), "an uneven pooling"
        _used.add(name)
        result = super().__torch_function__(function, types, args, kwargs)
        if name == "cpu":
            return result.as_subclass(torch.Tensor)
        assert not (isinstance(result, cls) and _is_double(result)), f"float64 from {name}"
        return result


def _is_double(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.dtype == torch.float64


class _Moves(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.to and not isinstance(args[-1], torch.Tensor):
            device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args[1:], **kwargs)
            if device == MPS:
                assert isinstance(args[0], OnDevice) or not non_blocking, "a non-blocking copy"
                return _moved(args[0].to(dtype=dtype))
        elif kwargs.get("device") is not None:
            made = function(*args, **kwargs | {"device": "cpu"})
            return _moved(made) if kwargs["device"] == MPS else made.as_subclass(torch.Tensor)
        return function(*args, **kwargs)


def _moved(tensor):
    assert not _is_double(tensor), "float64 sent to the device"
    return tensor.as_subclass(OnDevice)


@contextmanager
def apple_gpu():
    """Yields the names of the functions that the device is asked for."""
    _used.clear()
    with patch("torch.backends.mps.is_available", lambda: True), _Moves():
        yield _used
