"""Splits a kernel's arguments into tensors and compile-time constants."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nki_compiler.target.dtypes import as_dtype, dtype_named
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.containers import map_leaves
from nki_compiler.tracer.values.integers import as_ints

_NARROWED = {"int64": "int32", "uint64": "uint32"}


@dataclass(frozen=True, init=False)
class TensorSpec:
    """The shape and dtype of a tensor. Pass one in place of an array wherever the data is not needed."""

    shape: tuple[int, ...]
    dtype: str
    """The dtype's name in `nki.language`. The constructor also takes a short name, or a NumPy or torch dtype."""
    is_torch: bool = field(init=False, compare=False, repr=False)
    """Whether the dtype was given as torch's. The spec then stands for a torch tensor, and is narrowed like one."""

    def __init__(self, shape: Iterable[int] | int, dtype: object) -> None:
        extents = as_ints(shape, "shape")
        if min(extents, default=1) < 1:
            raise ValueError(f"each entry of a shape must be positive, not {extents}")
        object.__setattr__(self, "shape", extents)
        object.__setattr__(self, "is_torch", type(dtype).__module__ == "torch")
        is_double = self.is_torch and str(dtype) == "torch.float64"
        object.__setattr__(self, "dtype", "float32" if is_double else as_dtype(dtype).name)

    def narrowed(self) -> TensorSpec:
        """The spec of the tensor as it reaches a device: torch's 64-bit integers become 32-bit ones."""
        return TensorSpec(self.shape, _NARROWED[self.dtype]) if self.is_torch and self.dtype in _NARROWED else self

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        """The NumPy dtype that stores elements of this dtype."""
        return dtype_named(self.dtype).numpy

    def __str__(self) -> str:
        return f"{dtype_named(self.dtype).short}[{','.join(map(str, self.shape))}]"


class TensorArgument(NamedTuple):
    """One tensor among a kernel's arguments."""

    name: str
    """The parameter's name, followed by the path inside a container: `weights[0]`, `config.bias`."""
    value: Any
    spec: TensorSpec


@dataclass(frozen=True)
class TensorPlaceholder:
    """Marks where a tensor belongs in a nested argument or result, by its position in the list of tensors."""

    position: int


@dataclass(frozen=True)
class Call:
    """A kernel's arguments, bound to its parameters."""

    signature: inspect.Signature
    tensors: list[TensorArgument]
    """The tensor arguments, in the order of the `nki.argument` ops."""
    constants: dict[str, Any]
    """The value of every parameter, with a `TensorPlaceholder` for each tensor."""

    def with_tensors(self, tensors: Sequence[object]) -> inspect.BoundArguments:
        """Return the bound arguments, with `tensors` substituted for the placeholders."""
        bound = self.signature.bind_partial()
        for name, value in self.constants.items():
            bound.arguments[name] = fill_placeholders(value, tensors)
        return bound


def fill_placeholders(value: Any, tensors: Sequence[object]) -> Any:
    """Return `value` with each `TensorPlaceholder` replaced by its entry of `tensors`."""
    return map_leaves(value, lambda leaf: type(leaf) is TensorPlaceholder, lambda _, leaf: tensors[leaf.position])


def bind(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Call:
    """Bind arguments to a kernel's parameters. Raises TypeError for a mismatch or an unsupported array."""
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*args, **(kwargs or {}))
    except TypeError as error:
        raise TypeError(f"{name_of(function)}({', '.join(signature.parameters)}): {error}") from None
    bound.apply_defaults()
    tensors: list[TensorArgument] = []

    def to_placeholder(name: str, value: Any) -> TensorPlaceholder:
        tensors.append(TensorArgument(name, value, _spec_of(name, value)))
        return TensorPlaceholder(len(tensors) - 1)

    constants = {name: map_leaves(value, is_tensor, to_placeholder, name) for name, value in bound.arguments.items()}
    return Call(signature, tensors, constants)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(getattr(function, "func", function), "__name__", "kernel")


def is_tensor(value: object) -> bool:
    """Whether an argument becomes a tensor in HBM. Any other argument is a compile-time constant."""
    return isinstance(value, TensorSpec) or (hasattr(type(value), "__array__") and not isinstance(value, np.generic))


def _spec_of(name: str, value: Any) -> TensorSpec:
    if isinstance(value, TensorSpec):
        return value
    has_shape_and_dtype = isinstance(value, NkiTensor) or type(getattr(value, "dtype", None)).__module__ == "torch"
    if not has_shape_and_dtype and not isinstance(getattr(value, "dtype", None), np.dtype):
        value = np.asarray(value)
    if 0 in value.shape:
        raise TypeError(f"the argument `{name}` has the shape {tuple(value.shape)}, which holds no element")
    try:
        return TensorSpec(tuple(value.shape), value.dtype)
    except ValueError:
        advice = "convert it, for example to float32"
        raise TypeError(f"the argument `{name}` has the dtype {value.dtype}, which NKI lacks; {advice}") from None
