"""`NkiTensor`, the tensor class that kernels use, with the methods that derive views from it."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, NoReturn, TypeAlias

import numpy as np

from nki_compiler.diagnostics import UNKNOWN_SITE
from nki_compiler.dialects.attributes import TextAttr
from nki_compiler.dialects.nki import AllocOp, BufferType, DmaCopyOp, MemsetOp, TensorCopyOp, buffer_type
from nki_compiler.target.dtypes import as_dtype
from nki_compiler.target.forms import Dims, Memory
from nki_compiler.tracer.context.recorder import Recorder, current_recorder
from nki_compiler.tracer.context.trace import CoreTrace, Entry, Value
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.tensors import inspection
from nki_compiler.tracer.values.enums import MemoryRegion
from nki_compiler.tracer.values.integers import as_dim, as_int, as_ints
from nki_compiler.tracer.values.scalars import NkiScalar, RuntimeValue, VirtualRegister
from nki_compiler.tracer.views import indexing, patterns
from nki_compiler.tracer.views.storage import Storage
from nki_compiler.tracer.views.view import View, new_view, require_tensor

RuntimeIndex: TypeAlias = "NkiTensor | NkiScalar | VirtualRegister"

_MEMORIES: Mapping[MemoryRegion, Any] = {region: region.value for region in MemoryRegion}


class NkiTensor(View):
    """A tensor in SBUF, PSUM or HBM, or a view of one. `nl.ndarray` allocates one, and views emit no instruction.

    On chip, dim 0 is the partition dim. No view can move, split, merge, broadcast or remove it.
    """

    __slots__ = ()

    def __init__(
        self,
        shape: Sequence[int],
        dtype: str,
        storage: Storage | None,
        buffer: MemoryRegion = MemoryRegion.sbuf,
        name: str = "",
        address: Sequence[int] | None = None,
    ) -> None:
        """Create a dense view of another tensor's `storage`, or with None, a placeholder for a shape and dtype."""
        kind = allocation_type(shape, dtype, buffer)
        if storage is None:
            ops = CoreTrace([Entry(AllocOp, UNKNOWN_SITE, None, type=kind)], {0: {"name": TextAttr.of(name)}})
            storage = Storage(ops, 0, None, kind.data.bytes)
        elif not isinstance(storage, Storage):
            raise TypeError("storage must be None or the `storage` of another tensor; nl.ndarray makes a new tensor")
        elif storage.buffer.memory != buffer or (kind.data.on_chip and kind.data.bytes != storage.row_bytes):
            raise ValueError(f"{kind.data} does not match the storage, which is {storage.buffer}")
        self.storage, self.start, self.runtime, self.is_from_ap = storage, 0, None, False
        self.access = kind.data.whole.replace(partition=storage.partition)

    @property
    def data(self) -> NkiTensor:
        """The tensor itself, so that code written for a grid's `.data` also accepts a tensor."""
        return self

    def __getitem__(self, key: Any) -> NkiTensor:
        """Index by ints, slices, `...`, `nl.ds` and run-time values. As in NumPy, slices are clamped."""
        return indexing.subscript(self, key)

    def __setitem__(self, key: Any, value: NkiTensor | float) -> None:
        """Emit a `memset` for a constant, a `tensor_copy` between tiles on chip, and otherwise a `dma_copy`."""
        dst = self[key]
        if not isinstance(value, NkiTensor):
            emit(MemsetOp, None, dst=dst, value=value)
        else:
            emit(TensorCopyOp if dst.access.on_chip and value.access.on_chip else DmaCopyOp, None, dst=dst, src=value)

    def slice(self, dim: int, start: int, end: int, step: int = 1) -> NkiTensor:
        """Select `range(start, end, step)` of one dim. The range must be in bounds."""
        dim = as_dim(dim, self.ndim)
        if not 0 <= as_int(start, "start") < as_int(end, "end") <= self.access.shape[dim]:
            raise indexing.out_of_range(self, dim, f"{start}:{end}")
        return self[(builtins.slice(None),) * dim + (builtins.slice(start, end, step),)]

    def select(self, dim: int, index: int | RuntimeIndex) -> NkiTensor:
        """Select one element of a dim, and drop the dim. The index may be a run-time value."""
        dim = as_dim(dim, self.ndim)
        if not isinstance(index, NkiTensor | RuntimeValue) and as_int(index, "index") < 0:
            raise indexing.out_of_range(self, dim, index)
        return self[(builtins.slice(None),) * dim + (index,)]

    def vector_select(self, dim: int, vector_offset: NkiTensor) -> NkiTensor:
        """Select rows of an HBM tensor by a (P, 1) index tile in SBUF, for a DMA to gather or scatter."""
        if dim != 0 or self.access.on_chip:
            raise ValueError("vector_select takes dim 0 of a tensor in HBM")
        if self.access.dtype is not self.storage.buffer.dtype:
            message = f"vector_select does not support {self.describe()}, which is a view in another dtype"
            help = "gather in the tensor's own dtype, and call `view` on the tile that receives the rows"
            current_recorder().report("dynamic-access", message, help)
        pattern = self.get_pattern()
        pattern[0][1] = require_tensor(vector_offset, "vector_offset").access.partitions
        return self.ap(pattern, vector_offset=vector_offset)

    def permute(self, dims: Sequence[int]) -> NkiTensor:
        """Reorder the dims."""
        order = [as_dim(dim, self.ndim) for dim in as_ints(dims, "dims")]
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"{tuple(dims)} is not a permutation of the {self.ndim} dims of {self.describe()}")
        return self._with_dims(tuple(self.access.dims[dim] for dim in order), order[0] != 0, "move")

    def broadcast(self, dim: int, size: int) -> NkiTensor:
        """Repeat a dim of size 1."""
        dim, size = self._unit_dim(dim), as_int(size, "size")
        if size < 1:
            raise ValueError(f"cannot broadcast to the size {size}")
        return self._replace_dims(dim, dim + 1, ((0, size),), "broadcast")

    def expand_dim(self, dim: int) -> NkiTensor:
        """Insert a dim of size 1."""
        dim = as_dim(dim, self.ndim + 1)
        step = prod(self.access.dims[dim]) if dim < self.ndim else 1
        return self._replace_dims(dim, dim, ((step, 1),), "move")

    def squeeze_dim(self, dim: int) -> NkiTensor:
        """Remove a dim of size 1."""
        dim = self._unit_dim(dim)
        return self._replace_dims(dim, dim + 1, (), "remove")

    def reshape(self, shape: Sequence[int]) -> NkiTensor:
        """View the same elements in another shape. Raises ValueError if strides cannot express it."""
        access = self.access
        shape = patterns.infer_shape(as_ints(shape, "shape"), access.size)
        fixed = self._first_dim_is_fixed() and shape[:1] == access.shape[:1]
        if not fixed:
            self._require_movable_first_dim("reshape")
        dims = access.dims[:fixed] + patterns.reshape_dims(access.dims[fixed:], shape[fixed:])
        is_split_row = access.on_chip and access.partitions == 1 and len(shape) > self.ndim and 1 not in shape[1:]
        if is_split_row and access.size * access.dtype.size < self.storage.row_bytes:
            message = f"reshape splits {self.describe()}, which is a part of one partition, into {shape}"
            current_recorder().report("one-partition-reshape", message)
        return self._with_dims(dims, False, "reshape")

    def reshape_dim(self, dim: int, shape: Sequence[int]) -> NkiTensor:
        """Split one dim into several, of which one may be -1."""
        dim, old = as_dim(dim, self.ndim), self.access.shape
        shape = patterns.infer_shape(as_ints(shape, "shape"), old[dim])
        split = patterns.reshape_dims(self.access.dims[dim : dim + 1], shape)
        return self if len(shape) == 1 else self._replace_dims(dim, dim + 1, split, "split")

    def flatten_dims(self, start_dim: int, end_dim: int) -> NkiTensor:
        """Merge the dims from `start_dim` to `end_dim`, both included."""
        first, end = as_dim(start_dim, self.ndim), as_dim(end_dim, self.ndim) + 1
        if first >= end:
            raise ValueError(f"start_dim {start_dim} lies after end_dim {end_dim}")
        if first == 0:
            self._require_movable_first_dim("merge")
        merged = patterns.reshape_dims(self.access.dims[first:end], [prod(self.access.shape[first:end])])
        return self._replace_dims(first, end, merged, "merge")

    def rearrange(
        self, src_pattern: Sequence[Any], dst_pattern: Sequence[Any], fixed_sizes: Mapping[str, int] | None = None
    ) -> NkiTensor:
        """Split, reorder and merge dims by name, as in `rearrange(("p", ("h", "w")), ("p", "w", "h"), {"h": 4})`."""
        split, order, merged = patterns.plan_rearrange(self.access.shape, src_pattern, dst_pattern, fixed_sizes or {})
        return self.reshape(split).permute(order).reshape(merged)

    def view(self, dtype: str) -> NkiTensor:
        """Reinterpret the bits as another dtype. The last dim is scaled by the ratio of the element sizes."""
        return indexing.bitcast(self, as_dtype(dtype))

    reinterpret_cast = view

    def ap(
        self,
        pattern: Sequence[Sequence[int | VirtualRegister]],
        offset: int | None = None,
        scalar_offset: RuntimeIndex | None = None,
        vector_offset: NkiTensor | None = None,
        indirect_dim: int = 0,
        dtype: str | None = None,
    ) -> NkiTensor:
        """Create a view from an access pattern: `[stride, count]` pairs over the flattened storage.

        The view starts `offset` elements after this one. At run time, `scalar_offset` moves the whole view and
        `vector_offset` moves each of its rows, in steps of this tensor's dim `indirect_dim`. On chip, the first stride
        is the number of elements in one partition of the storage.
        """
        view = indexing.with_pattern(self, pattern, offset, self.access.dtype if dtype is None else as_dtype(dtype))
        if scalar_offset is None and vector_offset is None and not (view.access.slots and indirect_dim):
            return view
        is_missing = as_int(indirect_dim, "indirect_dim") >= self.ndim > 0
        dim = self.ndim - 1 if is_missing else as_dim(indirect_dim, self.ndim)
        if is_missing:
            message = f"`indirect_dim` is {indirect_dim}, but the last dim of {self.describe()} is {dim}"
            help = "name a dim of the tensor, not of the pattern; `reshape` the tensor to get the step that you need"
            current_recorder().report("dynamic-access", message, help)
        elif vector_offset is not None and dim:
            message = f"a `vector_offset` selects along dim 0, but `indirect_dim` is {indirect_dim}"
            help = "flatten the tensor with `reshape`, and compute each index in elements of that view's dim 0"
            current_recorder().report("dynamic-access", message, help)
        return indexing.with_runtime_offset(view, self, dim, scalar_offset, vector_offset)

    def indirect(self, index: NkiTensor, num_elem: int | None = None) -> NkiTensor:
        """Create a (P, num_elem) view of the free-dim offsets in `index`, for a compute instruction on trn3."""
        return indexing.with_indirect_index(self, require_tensor(index, "index"), num_elem)

    def _first_dim_is_fixed(self) -> bool:
        return self.access.on_chip or self.access.has_index_tile

    def _unit_dim(self, dim: int) -> int:
        dim = as_dim(dim, self.ndim)
        if self.access.shape[dim] != 1:
            raise ValueError(f"dim {dim} of {self.describe()} does not have size 1")
        return dim

    def _replace_dims(self, first: int, end: int, new: Dims, verb: str) -> NkiTensor:
        return self._with_dims(self.access.dims[:first] + new + self.access.dims[end:], first == 0, verb)

    def _require_movable_first_dim(self, verb: str) -> None:
        if self._first_dim_is_fixed():
            walks = "the partitions" if self.access.on_chip else "its index tile"
            message = f"cannot {verb} dim 0 of {self.describe()}, which walks {walks}"
            raise with_diagnostic(ValueError(message), "partition-dim-view")

    def _with_dims(self, dims: Dims, changes_first: bool, verb: str) -> NkiTensor:
        access, runtime = self.access, self.runtime
        if changes_first:
            self._require_movable_first_dim(verb)
        if runtime is not None:
            indexing.require_static_pattern(self)
            runtime = runtime._replace(dim=0 if access.has_index_tile else None)
        return new_view(
            NkiTensor, self.storage, patterns.with_dims(access, dims, access.partition), self.start, runtime
        )

    def __iter__(self) -> Iterator[NkiTensor]:
        return (self[row] for row in range(self.access.partitions))

    def __repr__(self) -> str:
        return inspection.format_tensor(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """Return the values at this point of the kernel. This works only under `nki.simulate`."""
        return np.asarray(inspection.values_of(self), dtype)

    def __bool__(self) -> bool:
        """True, unless this is the result of a comparison under `nki.simulate` and holds a zero."""
        return inspection.truth_of(self)

    def __deepcopy__(self, memo: object) -> NkiTensor:
        return self

    def _no_arithmetic(self, *other: object) -> NoReturn:
        help = "use nl.add, nl.multiply and so on, or nisa.tensor_tensor and nisa.tensor_scalar"
        raise with_diagnostic(TypeError("Python's operators do not work on an NkiTensor"), "retired-api", help)

    def _no_division(self, other: object) -> NoReturn:
        help = "no engine can divide: take nl.reciprocal of the divisor, then nl.multiply"
        raise with_diagnostic(TypeError("Python's operators do not work on an NkiTensor"), "retired-api", help)

    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _no_division
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = _no_arithmetic
    __matmul__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _no_arithmetic
    __array_ufunc__ = None


def new_tensor(value: Value, kind: BufferType, owner: Recorder, partition: int = 0) -> NkiTensor:
    """Return the tensor that covers the whole of a new buffer."""
    buffer = kind.data
    access = patterns.with_dims(buffer.whole, buffer.whole.dims, partition) if partition else buffer.whole
    return new_view(NkiTensor, Storage(owner.ops, value, owner, buffer.bytes, partition), access, 0)


def memory_of(buffer: object) -> Memory:
    if type(buffer) is not MemoryRegion:
        raise TypeError(f"buffer must be nl.sbuf, nl.psum, nl.private_hbm or nl.shared_hbm, not {buffer!r}")
    memory: Memory = _MEMORIES[buffer]
    return memory


def allocation_type(shape: object, dtype: object, buffer: object) -> BufferType:
    """Return the IR type of a new buffer, from the arguments of `nl.ndarray`."""
    extents = as_ints(shape, "shape")
    if extents and min(extents) < 1:
        raise ValueError(f"each entry of a shape must be positive, not {extents}")
    return buffer_type(memory_of(buffer), as_dtype(dtype), extents)
