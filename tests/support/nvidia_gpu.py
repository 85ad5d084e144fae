"""A stand-in for a CUDA GPU. It computes on the CPU, and refuses what the real one refuses."""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

CUDA = torch.device("cuda", 0)
_MAY_MIX = {
    "copy_",
    "_has_compatible_shallow_copy_type",
    "__set__",
    "grad",
    "backward",
    "_parse_to",
}
_used = set()


def _is_on_host(value):
    """A single number may take part from anywhere."""
    return isinstance(value, torch.Tensor) and not isinstance(value, OnCuda) and value.dim() > 0


def _on_host(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.as_subclass(torch.Tensor)


class OnCuda(torch.Tensor):
    device, is_cuda, is_cpu = CUDA, True, False

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__array__" or (name == "numpy" and not kwargs.get("force")):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        operands = (
            (args[0], *args[2:]) if name in ("__getitem__", "__setitem__") else (args, kwargs)
        )
        if name not in _MAY_MIX and any(map(_is_on_host, tree_leaves(operands))):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        _used.add(name)
        result = super().__torch_function__(function, types, args, kwargs)
        if name == "__get__":  # Of a gradient, say.
            return _placed(result, CUDA)
        return _on_host(result) if name == "cpu" else result

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(copy, self.requires_grad) if hasattr(self, "_is_param") else copy


def _placed(result, device):
    if torch.device(device).type == "cuda":
        return tree_map_only(torch.Tensor, _on_cuda, result)
    return tree_map_only(OnCuda, _on_host, result)


def _on_cuda(tensor):
    return tensor if isinstance(tensor, OnCuda) else tensor.as_subclass(OnCuda)


class _Moves(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.pin_memory:
            return args[0]
        if function is torch.Tensor.to:
            like = args[-1] if len(args) > 1 and isinstance(args[-1], torch.Tensor) else None
            given = (like.device, like.dtype) if like is not None else args[1:]
            device, dtype, *_ = torch._C._nn._parse_to(*given, **kwargs)
            if device is not None:
                return _placed(args[0].to(dtype=dtype), device)
        elif (device := kwargs.get("device")) is not None and torch.device(device).type != "meta":
            return _placed(function(*args, **kwargs | {"device": "cpu"}), device)
        return function(*args, **kwargs)


@contextmanager
def nvidia_gpu():
    """Yields the names of the functions that the device is asked for."""
    empty = torch.empty
    stand_ins = {
        "torch.empty": lambda *args, pin_memory=False, **options: empty(*args, **options),
        "torch.__future__._overwrite_module_params_on_conversion": True,
        "torch.cuda.is_available": lambda: True,
        "torch.cuda.device_count": lambda: 1,
        "torch.cuda.set_device": lambda _: None,
        "torch.cuda.device": nullcontext,
        "torch.cuda.get_device_name": lambda _: "a stand-in",
        "torch.cuda.is_bf16_supported": lambda **_: True,
        "torch.optim.Optimizer._accelerator_graph_capture_health_check": lambda _: None,
        "torch.cuda.mem_get_info": lambda: (2**34, 2**34),
    }
    _used.clear()
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(name, stand_in, create=True))
        stack.enter_context(_Moves())
        yield _used
