"""The arguments of a kernel: which are tensors, and which are constants of the compile."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nki_compiler.target.dtypes import as_dtype, dtype_named
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.containers import map_leaves
from nki_compiler.tracer.values.integers import as_ints


@dataclass(frozen=True, init=False)
class TensorSpec:
    """The shape and dtype of a tensor. It stands for an array wherever the data is not needed."""

    shape: tuple[int, ...]
    dtype: str
    """Its name in `nki.language`. The constructor also takes a short name, or a NumPy or torch dtype."""

    def __init__(self, shape: Iterable[int] | int, dtype: object) -> None:
        extents = as_ints(shape, "shape")
        if min(extents, default=1) < 1:
            raise ValueError(f"each entry of a shape must be positive, not {extents}")
        object.__setattr__(self, "shape", extents)
        object.__setattr__(self, "dtype", as_dtype(dtype).name)

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        """The type in which an array holds its bits."""
        return dtype_named(self.dtype).numpy

    def __str__(self) -> str:
        return f"{dtype_named(self.dtype).short}[{','.join(map(str, self.shape))}]"


class TensorArgument(NamedTuple):
    name: str
    """The parameter, with the way into it if it is a container: `weights[0]`, `config.bias`."""
    value: Any
    spec: TensorSpec


@dataclass(frozen=True)
class TensorPlaceholder:
    """What stands for a tensor among the constants."""

    position: int


@dataclass(frozen=True)
class Call:
    """A kernel's arguments, matched to its parameters."""

    signature: inspect.Signature
    tensors: list[TensorArgument]
    """In the order of the `nki.argument` ops."""
    constants: dict[str, Any]
    """The value of every parameter, with a `TensorPlaceholder` for each tensor."""

    def with_tensors(self, tensors: Sequence[object]) -> inspect.BoundArguments:
        """The arguments, with these in the place of the tensors."""
        bound = self.signature.bind_partial()
        for name, value in self.constants.items():
            bound.arguments[name] = fill_placeholders(value, tensors)
        return bound


def fill_placeholders(value: Any, tensors: Sequence[object]) -> Any:
    return map_leaves(value, lambda leaf: type(leaf) is TensorPlaceholder, lambda _, mask: tensors[mask.position])


def bind(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Call:
    """Match arguments to a kernel's parameters. Raises TypeError if they do not fit, or if a tensor cannot be one."""
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*args, **(kwargs or {}))
    except TypeError as error:
        raise TypeError(f"{name_of(function)}({', '.join(signature.parameters)}): {error}") from None
    bound.apply_defaults()
    tensors: list[TensorArgument] = []

    def mask(name: str, value: Any) -> TensorPlaceholder:
        tensors.append(TensorArgument(name, value, _spec_of(name, value)))
        return TensorPlaceholder(len(tensors) - 1)

    constants = {name: map_leaves(value, is_tensor, mask, name) for name, value in bound.arguments.items()}
    return Call(signature, tensors, constants)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(getattr(function, "func", function), "__name__", "kernel")


def is_tensor(value: object) -> bool:
    """Whether an argument becomes a tensor in HBM, and is no constant of the compile."""
    return isinstance(value, TensorSpec) or (hasattr(type(value), "__array__") and not isinstance(value, np.generic))


def _spec_of(name: str, value: Any) -> TensorSpec:
    if isinstance(value, TensorSpec):
        return value
    is_described = isinstance(value, NkiTensor) or type(getattr(value, "dtype", None)).__module__ == "torch"
    if not is_described and not isinstance(getattr(value, "dtype", None), np.dtype):
        value = np.asarray(value)
    try:
        dtype = as_dtype(value.dtype)
    except ValueError:
        advice = "convert it, for example to float32"
        raise TypeError(f"the argument `{name}` has the dtype {value.dtype}, which NKI lacks; {advice}") from None
    if 0 in value.shape:
        raise TypeError(f"the argument `{name}` has the shape {tuple(value.shape)}, which holds no element")
    return TensorSpec(tuple(value.shape), dtype)
