"""Maps torch's accelerator devices, "xla" and "neuron", to the CPU."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_DEVICE_TYPES = ("xla", "neuron")
_COMPILE_BACKENDS = ("openxla", "neuron")
_TAKE_POSITIONAL_DEVICE = ("device", "to", "_parse_to")  # `Module.to` calls the last
_ON_DEVICE = "_nkic_on_device"


class Accelerator(str):
    """The device that `torch_xla.device()` returns. To torch it is the string "cpu"; it acts like a `torch.device`."""

    type = "cpu"
    index = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return str(other) == "cpu"

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


ACCELERATOR = Accelerator("cpu")


@contextmanager
def accelerator_on_cpu(torch: Any) -> Iterator[None]:
    """Inside the block, and in this thread, torch puts on the CPU whatever is sent to the accelerator.

    Moving a tensor to the accelerator copies it, so that a kernel that writes the copy leaves the original as it was.
    A matmul of 16-bit floats is computed in float32 and rounded once, as on a device. Torch's own is tens of times
    slower on a CPU that has no instructions for those types.
    """
    accelerator = torch.device("cpu")  # what `torch.device("xla")` returns; it is recognized by identity
    matmuls = [getattr(owner, name) for owner in (torch, torch.Tensor) for name in ("matmul", "mm", "bmm")]

    def is_accelerator(value: object) -> bool:
        if isinstance(value, str):
            return value is ACCELERATOR or value.partition(":")[0] in _DEVICE_TYPES
        return value is accelerator or (isinstance(value, torch.device) and value.type in _DEVICE_TYPES)

    def are_16_bit_matrices(operands: Sequence[Any]) -> bool:
        dtypes = {getattr(each, "dtype", None) for each in operands}
        return dtypes in ({torch.bfloat16}, {torch.float16}) and not torch.is_autocast_enabled("cpu")

    class AcceleratorOnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs = kwargs or {}
            if function in matmuls and not kwargs and are_16_bit_matrices(args):
                return function(*[each.float() for each in args]).to(args[0].dtype)
            may_name_device = "device" in kwargs or getattr(function, "__name__", "") in _TAKE_POSITIONAL_DEVICE
            if not (may_name_device and any(map(is_accelerator, (*args, *kwargs.values())))):
                return function(*args, **kwargs)
            if function is torch.device:
                return accelerator
            args = ["cpu" if is_accelerator(value) else value for value in args]
            result = function(*args, **{name: "cpu" if is_accelerator(v) else v for name, v in kwargs.items()})
            if isinstance(result, torch.Tensor) and not torch.compiler.is_compiling():
                if args and result is args[0] and not hasattr(result, _ON_DEVICE):
                    result = result.clone()
                setattr(result, _ON_DEVICE, True)
            return result

    original_compile = torch.compile

    @functools.wraps(original_compile)
    def compile_for_cpu(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("backend") in _COMPILE_BACKENDS:
            kwargs = {**kwargs, "backend": "eager", "options": None, "fullgraph": False}  # a kernel breaks the graph
        return original_compile(*args, **kwargs)

    torch.compile = compile_for_cpu
    try:
        with AcceleratorOnCpu():
            yield
    finally:
        torch.compile = original_compile
