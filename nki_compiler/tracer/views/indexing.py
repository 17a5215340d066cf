"""The views that move a tensor's start or change what its steps count: `t[key]`, `.ap`, `.view` and `.indirect`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import Access, Dynamic
from nki_compiler.tracer.context.recorder import current
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.values.integers import as_int
from nki_compiler.tracer.values.scalars import NkiScalar, RuntimeValue
from nki_compiler.tracer.views.patterns import with_dims
from nki_compiler.tracer.views.view import Runtime, View, ViewT, new_view, tensor_argument

_ALL = slice(None)


@dataclass(slots=True)
class DynamicSlice:
    """`size` elements from `start`, which may be known only at run time. `nl.ds` makes one."""

    start: Any
    size: int


def outside(tensor: View, dim: int, index: object) -> IndexError:
    message = f"index {index} is outside dim {dim} of {tensor.describe()}"
    return with_diagnostic(IndexError(message), "index-out-of-range")


def require_static_pattern(tensor: View) -> None:
    access = tensor.access
    if access.slots or (access.dynamic and access.dynamic.kind == "indirect"):
        raise ValueError(f"cannot take a view of {tensor.describe()}, whose pattern is known only at run time")


def subscript(tensor: ViewT, key: Any) -> ViewT:
    """`tensor[key]`"""
    access, runtime = tensor.access, tensor.runtime
    dims, on_chip = access.dims, access.on_chip
    if type(key) is not tuple:
        key = (key,)
    if len(key) > len(dims) or runtime is not None:
        key = _checked_key(tensor, key)
    kept: list[tuple[int, int]] = []
    partition, elements, dim, moving = access.partition, 0, 0, None
    for item in key:
        step, count = dims[dim]
        if runtime is not None and dim == runtime.dim:
            runtime_dim = len(kept)
        kind = type(item)
        if kind is slice:
            first, end = item.start, item.stop
            if item.step is None and type(first) is int and type(end) is int and 0 <= first < end <= count:
                kept.append((step, end - first))
            else:
                taken = _taken(tensor, dim, item)
                first = taken.start
                kept.append((step * taken.step if len(taken) > 1 else step, len(taken)))
        elif item is Ellipsis:
            return subscript(tensor, _checked_key(tensor, key))
        elif kind is DynamicSlice and not item.size:  # the share of a core that has no work, which it never uses
            first = 0
            kept.append((step, 0))
        else:
            first = item.start if kind is DynamicSlice else item
            if isinstance(first, View | RuntimeValue):
                moving, first = _only_runtime_index(tensor, moving, first, dim, kind is DynamicSlice, len(kept)), 0
            else:
                first = _position(tensor, dim, first, from_end=kind is not DynamicSlice)
            if kind is DynamicSlice:
                kept.append((step, min(item.size, count - first)))
            elif on_chip and dim == 0:
                kept.append((step, 1))
        if on_chip and dim == 0:
            partition += first * step
        else:
            elements += first * step
        dim += 1
    kept += dims[dim:]
    if len(kept) <= on_chip:
        kept.append((1, 1))
    if runtime is not None and runtime.dim is not None:
        runtime = runtime._replace(dim=runtime_dim)
    start = tensor.start + elements * access.dtype.size
    view = new_view(type(tensor), tensor.storage, with_dims(access, tuple(kept), partition), start, runtime)
    if moving is not None:
        index, along, window = moving
        view = moved(view, tensor, along, index, None, window)
    return view


def _checked_key(tensor: View, key: tuple[Any, ...]) -> tuple[Any, ...]:
    """The key with one entry for each dim."""
    require_static_pattern(tensor)
    gaps = [position for position, item in enumerate(key) if item is Ellipsis]
    missing = tensor.ndim - (len(key) - len(gaps))
    if len(gaps) > 1:
        raise IndexError("an index can hold only one `...`")
    if missing < 0:
        message = f"too many indices for {tensor.describe()}: {len(key) - len(gaps)}"
        raise with_diagnostic(IndexError(message), "index-out-of-range")
    gap = gaps[0] if gaps else len(key)
    key = key[:gap] + (_ALL,) * missing + key[gap + 1 :]
    if tensor.runtime is not None and (dim := tensor.runtime.dim) is not None:
        item = key[dim]
        if type(item) is not slice or len(_taken(tensor, dim, item)) != tensor.access.shape[dim]:
            raise ValueError(f"dim {dim} of {tensor.describe()} has a run-time index, and cannot be indexed again")
    return key


def _taken(tensor: View, dim: int, item: slice) -> range:
    taken = range(*item.indices(tensor.access.shape[dim]))
    if taken.step < 1:
        raise ValueError(f"the step of a slice must be positive, not {taken.step}")
    if not taken:
        bounds = ":".join("" if bound is None else str(bound) for bound in (item.start, item.stop))
        raise with_diagnostic(
            IndexError(f"{bounds} selects nothing of dim {dim} of {tensor.describe()}"), "index-out-of-range"
        )
    return taken


def _position(tensor: View, dim: int, index: object, from_end: bool) -> int:
    if not hasattr(index, "__index__"):
        raise TypeError(f"a tensor is indexed by ints, slices, nl.ds and run-time values, not {type(index).__name__}")
    position, count = as_int(index, "an index"), tensor.access.shape[dim]
    if not -count * from_end <= position < count:
        raise outside(tensor, dim, position)
    return position % count


def _only_runtime_index(
    tensor: View, earlier: object, index: View | RuntimeValue, dim: int, is_window: bool, new_dim: int
) -> tuple[View | RuntimeValue, int, int | None]:
    if earlier is not None:
        raise ValueError(f"a view of {tensor.describe()} can have only one run-time index")
    if dim == 0 and tensor.access.on_chip:
        message = f"cannot index dim 0 of {tensor.describe()}, which walks the partitions, at run time"
        raise with_diagnostic(ValueError(message), "partition-dim-view")
    return index, dim, new_dim if is_window else None


def moved(view: ViewT, source: View, dim: int, scalar: Any, vector: Any, window: int | None = None) -> ViewT:
    """`view`, moved at run time by a scalar or a vector of steps along `dim` of `source`."""
    if view.access.slots or source.access.slots:
        raise ValueError("a pattern with a register in it takes no scalar_offset, vector_offset or indirect_dim")
    if view.access.dynamic is not None or (scalar is not None and vector is not None):
        raise ValueError(f"a view of {source.describe()} can have only one run-time index")
    access = source.access
    step = access.dims[dim][0] * (PARTITION_PITCH if access.on_chip and dim == 0 else access.dtype.size)
    if vector is not None:
        kind, runtime = "vector", Runtime(tensor_argument(vector, "vector_offset"), 0)
    elif isinstance(scalar, View | RuntimeValue):
        kind, runtime = "scalar" if isinstance(scalar, NkiScalar) else "checked", Runtime(scalar, window)
    else:
        advice = "; pass a constant as offset=" if hasattr(scalar, "__index__") else ""
        expected = "an NkiScalar, a VirtualRegister or a 1x1 tile"
        raise TypeError(f"scalar_offset must be {expected}, not {type(scalar).__name__}{advice}")
    return new_view(type(view), view.storage, view.access.replace(dynamic=Dynamic(kind, step)), view.start, runtime)


def patterned(tensor: ViewT, pattern: Any, offset: int | None, dtype: DType) -> ViewT:
    """`tensor.ap`, less its run-time offset."""
    access, storage = tensor.access, tensor.storage
    dims, registers = _pairs(pattern)
    if registers and access.dynamic:
        raise ValueError(f"{tensor.describe()} has a run-time index, so its pattern cannot hold a register")
    shift = (0 if offset is None else as_int(offset, "offset")) * dtype.size
    if tensor.is_patterned and _counts_in_view(tensor, dims[0][0] * dtype.size):
        message = f"the first step {dims[0][0]} counts in the view {tensor.describe()}, not in its storage"
        current().report("pattern-on-pattern", message)
        rows, shift = divmod(shift, dims[0][0] * dtype.size)
        shift += rows * storage.row_bytes
        dims[0] = (storage.row_bytes // dtype.size, dims[0][1])
    start = tensor.start + shift
    partition = skew = 0
    if access.on_chip:
        rows, start = divmod(start, storage.row_bytes)
        partition = access.partition + rows
        if (0, 0) not in registers:
            # Only a slice can skip partitions. A pattern keeps that step or takes 1, and any other is skew.
            stride, own = dims[0][0] * dtype.size, access.dims[0][0] if access.dims else 1
            step = own if stride == own * storage.row_bytes else 1
            dims[0], skew = (step, dims[0][1]), (stride - step * storage.row_bytes) // dtype.size
    runtime = None
    if registers:
        runtime = Runtime(slots=tuple(registers.values()))
    elif tensor.runtime is not None and access.dynamic is not None:
        runtime = Runtime(tensor.runtime.source, 0 if access.dynamic.has_index_tile else None)
    new = Access.of(access.memory, dtype, tuple(dims), partition, access.dynamic, tuple(registers), skew)
    view = new_view(type(tensor), storage, new, start, runtime)
    view.is_patterned = True
    return view


def _counts_in_view(tensor: View, first_step: int) -> bool:
    """Whether a first step, in bytes, is illegal for the storage but right for a view that is dense in each partition.

    Older releases composed one pattern with another, and public kernels that run on devices rely on it.
    """
    access = tensor.access
    if not access.on_chip or first_step % tensor.storage.row_bytes == 0:
        return False
    return first_step == access.free_size * access.dtype.size and access.dims[0][0] == 1 and tensor.is_contiguous()


def _pairs(pattern: Any) -> tuple[list[tuple[int, int]], dict[tuple[int, int], RuntimeValue]]:
    """The pairs of a pattern with 1 for each register, and those registers by (dim, side)."""
    if not isinstance(pattern, list | tuple) or not pattern:
        raise TypeError(f"a pattern is a list of [stride, count] pairs, not {pattern!r}")
    dims = []
    registers: dict[tuple[int, int], RuntimeValue] = {}
    for dim, pair in enumerate(pattern):
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise TypeError(f"a pattern is a list of [stride, count] pairs, but holds {pair!r}")
        step, count = pair
        if type(step) is not int or type(count) is not int:
            registers |= {(dim, side): entry for side, entry in enumerate(pair) if isinstance(entry, RuntimeValue)}
            step, count = (
                1 if isinstance(entry, RuntimeValue) else as_int(entry, "a pattern's entry") for entry in pair
            )
        if count < 1:
            raise ValueError(f"each count of a pattern must be positive, but it holds {list(pair)}")
        dims.append((step, count))
    return dims, registers


def reinterpreted(tensor: ViewT, dtype: DType) -> ViewT:
    """`tensor.view`"""
    access = tensor.access
    old, new = access.dtype.size, dtype.size
    refusal = f"cannot view {tensor.describe()} of {access.dtype} as {dtype}"
    if tensor.runtime is not None:
        raise ValueError(f"{refusal}: it has a run-time index; use .ap(dtype=...)")
    dims = access.dims
    if old != new:
        if len(dims) <= access.on_chip or (dims[-1][0] != 1 and dims[-1][1] != 1):
            raise ValueError(f"{refusal}: its last dim is not contiguous")
        outer, count = dims[access.on_chip : -1], dims[-1][1]
        if count * old % new or tensor.start % new or any(step * old % new for step, n in outer if n > 1):
            raise ValueError(f"{refusal}: its start, its strides and its last dim must be multiples of {new} bytes")
        dims = (*dims[: access.on_chip], *((step * old // new, n) for step, n in outer), (1, count * old // new))
    return new_view(type(tensor), tensor.storage, access.replace(dtype=dtype, dims=dims), tensor.start)


def gathered(tensor: ViewT, index: View, num_elem: int | None) -> ViewT:
    """`tensor.indirect`"""
    access = tensor.access
    if tensor.runtime is not None or not access.on_chip or not access.dims:
        raise ValueError(f".indirect needs a tile on chip without a run-time index, which {tensor.describe()} is not")
    count = index.access.size if num_elem is None else as_int(num_elem, "num_elem")
    if count < 1:
        raise ValueError(f"num_elem must be positive, not {count}")
    new = access.replace(dims=(access.dims[0], (0, count)), dynamic=Dynamic("indirect", access.dtype.size))
    return new_view(type(tensor), tensor.storage, new, tensor.start, Runtime(index, 0))
