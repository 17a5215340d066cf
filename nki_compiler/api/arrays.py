"""Converts the caller's arrays and tensors to the NumPy arrays that the backends need, and the results back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from nki_compiler.api import torch_interop
from nki_compiler.api.errors import UsageError
from nki_compiler.api.torch_interop import is_torch
from nki_compiler.target.dtypes import BOOL, DType
from nki_compiler.tracer.arguments import TensorArgument, TensorSpec

Array: TypeAlias = np.ndarray[Any, Any]


def as_array(tensor: Any) -> Array:
    """Convert a tensor of any framework to a NumPy array, which shares the tensor's memory where possible."""
    return torch_interop.to_numpy(tensor) if is_torch(tensor) else np.asarray(tensor)


def first_out_of_range(array: Array, dtype: np.dtype[Any]) -> tuple[int, ...] | None:
    """The index of the first element that a narrower dtype cannot hold. A float that is only rounded fits."""
    with np.errstate(over="ignore"):
        narrow = array.astype(dtype)
    misfits = np.argwhere(np.isinf(narrow) & np.isfinite(array) if dtype.kind == "f" else narrow != array)
    return tuple(misfits[0].tolist()) if len(misfits) else None


def _data_of(argument: TensorArgument) -> Array:
    if isinstance(argument.value, TensorSpec):
        raise UsageError(f"`{argument.name}` is given by its shape alone, and a run needs its data")
    array = as_array(argument.value)
    return array.view(BOOL.numpy) if argument.spec.dtype == BOOL.name else array


def _is_broadcast(array: Array) -> bool:
    return any(stride == 0 and extent > 1 for stride, extent in zip(array.strides, array.shape))


def as_results(results: Sequence[Array], dtypes: Sequence[DType], inputs: Sequence[object]) -> list[Any]:
    """Convert a run's results for the caller: to torch tensors if any input was one."""
    arrays = [result.astype(bool) if dtype is BOOL else result for result, dtype in zip(results, dtypes)]
    return list(map(torch_interop.from_numpy, arrays)) if any(map(is_torch, inputs)) else arrays


class Inputs:
    """The input tensors of one run, as dense arrays in native byte order. They are copied only where needed."""

    def __init__(self, arguments: Sequence[TensorArgument], written: Collection[int]) -> None:
        from nki_compiler.backends.memory.sharing import sharing_memory  # a compile alone loads no backend

        self._names = [argument.name for argument in arguments]
        self._arguments = arguments
        self._given = [_data_of(argument) for argument in arguments]
        self._written = written
        with np.errstate(over="ignore"):  # a float64 argument that is only written may hold anything
            self.arrays = [
                np.require(array, argument.spec.numpy_dtype, ["C_CONTIGUOUS", "ALIGNED"])
                for array, argument in zip(self._given, arguments)
            ]
        shared = sharing_memory(self._given) if written else set()
        self._aliased = {index for index in written if index in shared or _is_broadcast(self._given[index])}
        for index in written:
            if index in self._aliased or not self.arrays[index].flags.writeable:
                self.arrays[index] = self.arrays[index].copy()  # the compiler assumes that arguments do not overlap

    def detached(self) -> list[Array]:
        """The arrays with the written ones copied, for a run that must not change the caller's data."""
        return [array.copy() if index in self._written else array for index, array in enumerate(self.arrays)]

    def finish(self, results: Sequence[Array], dtypes: Sequence[DType]) -> list[Any]:
        """Copy written arguments back to the caller, and return the results in the kind of the inputs."""
        self._merge_aliased()
        for index in self._written:
            given = self._given[index]
            if self.arrays[index] is not given and given.flags.writeable and index not in self._aliased:
                given[...] = self.arrays[index]
            if is_torch(self._arguments[index].value):
                torch_interop.finish_write(self._arguments[index].value, self._given[index])
        if not all(dtype.is_integer for dtype in dtypes) or any(
            self.arrays[i].dtype.kind not in "iu" for i in self._written
        ):
            torch_interop.warn_of_lost_gradient(self._arguments)
        return as_results(results, dtypes, [argument.value for argument in self._arguments])

    def _merge_aliased(self) -> None:
        """Copy back only the changed elements of the arguments that share memory, so that none undoes another's writes.

        Raises UsageError if one element was changed in two ways, since the order of those writes is not defined.
        """
        changes = {index: self._changes(index) for index in sorted(self._aliased) if self._given[index].flags.writeable}
        for index, changed in changes.items():
            np.copyto(self._given[index], self.arrays[index], "unsafe", changed)
        for index, changed in changes.items():
            if (lost := self._changes(index) & changed).any():
                element = f"{self._names[index]}{np.argwhere(lost)[0].tolist()}"
                raise UsageError(
                    f"`{element}` shares its memory with another element of the arguments, and the kernel writes "
                    "different values to the two; pass separate arrays"
                )

    def _changes(self, index: int) -> Array:
        """A mask of the elements whose bits differ between the run's copy of an argument and the caller's array."""
        array, bits = self.arrays[index], f"u{self.arrays[index].itemsize}"
        with np.errstate(over="ignore"):
            return np.asarray(array.view(bits) != self._given[index].astype(array.dtype, copy=False).view(bits))
