"""Converts the caller's arrays and tensors to the NumPy arrays that the backends need, and the results back."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from nki_compiler.api.errors import UsageError
from nki_compiler.target.dtypes import BOOL, DType, dtype_named
from nki_compiler.tracer.arguments import TensorArgument, TensorSpec

Array: TypeAlias = np.ndarray[Any, Any]


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, getattr(torch, "Tensor", ()))


def as_array(tensor: Any) -> Array:
    """Convert a tensor of any framework to a NumPy array, which shares the tensor's memory where possible."""
    if not _is_torch(tensor):
        return np.asarray(tensor)
    tensor, name = tensor.detach().cpu(), str(tensor.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8")):
        return np.asarray(tensor)
    bits = tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}"))  # NumPy lacks these types
    return np.asarray(bits).view(dtype_named(name).numpy)


def _data_of(argument: TensorArgument) -> Array:
    if isinstance(argument.value, TensorSpec):
        raise UsageError(f"`{argument.name}` is given by its shape alone, and a run needs its data")
    array = as_array(argument.value)
    return array.view(BOOL.numpy) if argument.spec.dtype == BOOL.name else array


class Inputs:
    """The input tensors of one run, as dense arrays in native byte order. They are copied only where needed."""

    def __init__(self, arguments: Sequence[TensorArgument], written: Collection[int]) -> None:
        self._wants_torch = any(_is_torch(argument.value) for argument in arguments)
        self._given = [_data_of(argument) for argument in arguments]
        self._written = written
        self.arrays = [
            np.require(array, argument.spec.numpy_dtype, ["C_CONTIGUOUS", "ALIGNED"])
            for array, argument in zip(self._given, arguments)
        ]
        for index in written:
            array, others = self.arrays[index], self.arrays[:index] + self.arrays[index + 1 :]
            if not array.flags.writeable or any(np.may_share_memory(array, other) for other in others):
                self.arrays[index] = array.copy()  # on the device each argument has memory of its own

    def detached(self) -> list[Array]:
        """The arrays with the written ones copied, for a run that must not change the caller's data."""
        return [array.copy() if index in self._written else array for index, array in enumerate(self.arrays)]

    def finish(self, results: Sequence[Array], dtypes: Sequence[DType]) -> list[Any]:
        """Copy written arguments back to the caller, and return the results: torch tensors if any input was one."""
        for index in self._written:
            if self.arrays[index] is not self._given[index] and self._given[index].flags.writeable:
                self._given[index][...] = self.arrays[index]
        arrays = [result.astype(bool) if dtype is BOOL else result for result, dtype in zip(results, dtypes)]
        return [_as_torch(array) for array in arrays] if self._wants_torch else arrays


def _as_torch(array: Array) -> Any:
    """A tensor of the same dtype, or of float32 if torch lacks that."""
    torch = sys.modules["torch"]
    if not hasattr(torch, array.dtype.name):
        array = array.astype(np.float32)
    return torch.from_numpy(np.array(array).view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
