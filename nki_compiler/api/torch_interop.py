"""Everything that nkic does with torch tensors. It never imports torch: a caller that has a tensor already has."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from nki_compiler.api.errors import UsageError
from nki_compiler.diagnostics import UNKNOWN_SITE, diagnose, warn
from nki_compiler.target.dtypes import dtype_named
from nki_compiler.tracer import site_of
from nki_compiler.tracer.arguments import TensorArgument

__tracebackhide__ = True

P = ParamSpec("P")
R = TypeVar("R")


def is_torch(value: object) -> bool:
    tensor_type = getattr(sys.modules.get("torch"), "Tensor", None)
    return isinstance(tensor_type, type) and isinstance(value, tensor_type)  # torch may be a stub module


def process_group() -> Any:
    """The module `torch.distributed` if this process has joined a process group, and otherwise None."""
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() is True else None


def to_numpy(tensor: Any) -> np.ndarray[Any, Any]:
    """Convert a tensor to an array, which shares its memory unless it is a negated view or on another device."""
    torch = sys.modules["torch"]
    if tensor.is_meta or tensor.layout is not torch.strided:
        kind = "meta" if tensor.is_meta else str(tensor.layout).removeprefix("torch.")
        raise UsageError(f"a run needs dense tensors that hold data, and got a {kind} tensor")
    tensor, name = tensor.detach().cpu().resolve_neg(), str(tensor.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8")):
        return np.asarray(tensor)
    bits = tensor.view(getattr(torch, f"int{8 * tensor.element_size()}"))  # NumPy lacks these types
    return np.asarray(bits).view(dtype_named(name).numpy)


def from_numpy(array: np.ndarray[Any, Any]) -> Any:
    """Copy an array to a tensor of the same dtype, or of float32 if torch lacks that."""
    torch = sys.modules["torch"]
    if not hasattr(torch, array.dtype.name):
        array = array.astype(np.float32)
    return torch.from_numpy(np.array(array).view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def finish_write(tensor: Any, array: np.ndarray[Any, Any]) -> None:
    """Complete a kernel's write to `array`, which `to_numpy` made from the tensor, and tell autograd of it."""
    if tensor.is_neg() or not tensor.is_cpu:
        tensor.detach().copy_(from_numpy(array))
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def warn_of_lost_gradient(arguments: Sequence[TensorArgument]) -> None:
    """Warn at the caller's line if autograd would have recorded an ordinary torch operation on these arguments."""
    names = [f"`{name}`" for name, value, _ in arguments if is_torch(value) and value.requires_grad]
    if names and sys.modules["torch"].is_grad_enabled():
        site = site_of([(frame.f_code, frame.f_lasti) for frame, _ in traceback.walk_stack(sys._getframe())])
        subject = f"{', '.join(names)} {'has' if len(names) == 1 else 'have'}"
        message = f"{subject} requires_grad=True, but no gradient flows through the kernel's outputs"
        warn(diagnose("lost-gradient", site._replace(caller=None) if site else UNKNOWN_SITE, message))


def opaque_to_dynamo(function: Callable[P, R]) -> Callable[P, R]:
    """Make `torch.compile` break its graph at a call of the function, where it would trace through nkic's Python."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        result: R = sys.modules["torch"].compiler.disable(function)(*args, **kwargs)
        return result

    return call
