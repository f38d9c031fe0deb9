"""A stand-in for Apple's MPS device, for machines that have none.

Inside `PretendMPS`, ``device="mps"`` gives a CPU tensor whose storage carries a mark, and every
result of a marked tensor is marked too. Marked tensors report the device ``mps:0``, and fail where
real ones would: on float64, on ``eigh``, on ``numpy()``, and when mixed with CPU tensors. The
operations inside a backward pass are not watched.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MPS, CPU = torch.device("mps", 0), torch.device("cpu")
WIDE = torch.float64, torch.complex128
# These take CPU tensors beside device tensors: as a source, as indices, or only for their shape.
MAY_MIX = {"copy_", "__getitem__", "__setitem__", "__set__", "_has_compatible_shallow_copy_type"}
MAY_MIX |= {"expand_as", "view_as", "reshape_as"}


def on_mps(tensor):
    return hasattr(tensor.untyped_storage(), "on_mps")


def tensors_in(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


class PretendMPS(TorchFunctionMode):
    """``operations`` counts those on the device. ``faults`` keeps errors, even swallowed ones."""

    def __init__(self):
        super().__init__()
        self.operations, self.faults = 0, []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__":
            return self.attribute(function, args[0])
        if name in ("to", "cpu"):
            return self.move(args[0], *(args[1:] if name == "to" else [CPU]), **kwargs)
        inputs = list(tensors_in([*args, *kwargs.values()]))
        marked = [on_mps(tensor) for tensor in inputs]
        there = marked[0] if name in MAY_MIX else any(marked)
        if kwargs.get("device") is not None and name != "_parse_to":
            there, kwargs = torch.device(kwargs["device"]).type == "mps", kwargs | {"device": CPU}
            if name == "as_tensor" and inputs and marked[0] != there:
                args = args[0].clone(), *args[1:]
        elif name == "__getitem__" and any(marked) and not there:
            self.fail("A CPU tensor was indexed with an MPS tensor.")
        elif there and name not in MAY_MIX:
            if any(tensor.ndim and not mark for tensor, mark in zip(inputs, marked, strict=True)):
                self.fail(f"{name} was given both CPU and MPS tensors.")
            if name in ("numpy", "__array__", "linalg_eigh") or kwargs.get("generator"):
                self.fail(f"{name} cannot take an MPS tensor in this way.")
        result = function(*args, **kwargs)
        if there:
            self.place(name, tensors_in([result]))
        return result

    def attribute(self, getter, tensor):
        value, name = getter(tensor), getattr(getter.__self__, "__name__", "")
        if not on_mps(tensor):
            return value
        self.place(name, tensors_in([value]))
        return {"device": MPS, "is_cpu": False, "is_mps": True}.get(name, value)

    def move(self, tensor, *args, copy=False, **kwargs):
        """Converting to or from float64 must be a step of its own, on the CPU."""
        if args and isinstance(args[0], Tensor):
            args = MPS if on_mps(args[0]) else CPU, args[0].dtype
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        was = on_mps(tensor)
        there = was if device is None else device.type == "mps"
        if (was or there) and (tensor.dtype in WIDE or dtype in WIDE):
            self.fail("MPS has no float64.")
        layout = layout or torch.preserve_format
        result = tensor.to(dtype or tensor.dtype, copy=copy or was != there, memory_format=layout)
        if there:
            self.place("to", [result])
        return result

    def place(self, name, results):
        self.operations += 1
        for result in results:
            if result.dtype in WIDE:
                self.fail(f"{name} gave {result.dtype}, and MPS has no float64.")
            result.untyped_storage().on_mps = True

    def fail(self, message):
        self.faults.append(error := RuntimeError(message))
        raise error
