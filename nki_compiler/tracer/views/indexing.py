"""The address arithmetic of `t[key]`, `.ap`, `.view` and `.indirect`, including run-time indices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import Access, Dynamic
from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.values.integers import as_int
from nki_compiler.tracer.values.scalars import NkiScalar, RuntimeValue
from nki_compiler.tracer.views.patterns import with_dims
from nki_compiler.tracer.views.view import RuntimeOperands, View, ViewT, new_view, require_tensor

_ALL = slice(None)


@dataclass(slots=True)
class DynamicSlice:
    """A slice of `size` elements from `start`, which may be a run-time value. `nl.ds` creates one."""

    start: Any
    size: int


def out_of_range(tensor: View, dim: int, index: object) -> IndexError:
    message = f"index {index} is outside dim {dim} of {tensor.describe()}"
    return with_diagnostic(IndexError(message), "index-out-of-range")


def require_static_pattern(tensor: View) -> None:
    access = tensor.access
    if access.slots or (access.dynamic and access.dynamic.kind == "indirect"):
        raise ValueError(f"cannot take a view of {tensor.describe()}, whose pattern is known only at run time")


def subscript(tensor: ViewT, key: Any) -> ViewT:
    """Implement `tensor[key]`."""
    access, runtime = tensor.access, tensor.runtime
    dims, on_chip = access.dims, access.on_chip
    if type(key) is not tuple:
        key = (key,)
    if len(key) > len(dims) or runtime is not None:
        key = _expand_key(tensor, key)
    new_dims: list[tuple[int, int]] = []
    partition, elements, dim, runtime_index = access.partition, 0, 0, None
    for item in key:
        step, count = dims[dim]
        if runtime is not None and dim == runtime.dim:
            runtime_dim = len(new_dims)
        kind = type(item)
        if kind is slice:
            first, end = item.start, item.stop
            if item.step is None and type(first) is int and type(end) is int and 0 <= first < end <= count:
                new_dims.append((step, end - first))
            elif first is None and end is None and item.step is None and count:
                first = 0
                new_dims.append((step, count))
            else:
                selected = _slice_range(tensor, dim, item)
                first = selected.start
                new_dims.append((step * selected.step if len(selected) > 1 else step, len(selected)))
        elif item is Ellipsis:
            return subscript(tensor, _expand_key(tensor, key))
        elif kind is range:  # such as nl.affine_range(n)
            slices = (slice(each.start, each.stop, each.step) if type(each) is range else each for each in key)
            return subscript(tensor, tuple(slices))
        elif kind is DynamicSlice and not item.size:
            # A core without work may take an empty slice. That is an error only if an instruction uses it.
            first = 0
            new_dims.append((step, 0))
        else:
            first = item.start if kind is DynamicSlice else item
            if isinstance(first, View | RuntimeValue):
                runtime_index, first = (
                    _check_runtime_index(tensor, runtime_index, first, dim, kind is DynamicSlice, len(new_dims)),
                    0,
                )
            else:
                first = _static_index(tensor, dim, first, from_end=kind is not DynamicSlice)
            if kind is DynamicSlice:
                new_dims.append((step, min(item.size, count - first)))
            elif on_chip and dim == 0:
                new_dims.append((step, 1))
        if on_chip and dim == 0:
            partition += first * step
        else:
            elements += first * step
        dim += 1
    new_dims += dims[dim:]
    if len(new_dims) <= on_chip:
        new_dims.append((1, 1))
    if runtime is not None and runtime.dim is not None:
        runtime = runtime._replace(dim=runtime_dim)
    start = tensor.start + elements * access.dtype.size
    view = new_view(type(tensor), tensor.storage, with_dims(access, tuple(new_dims), partition), start, runtime)
    if runtime_index is not None:
        index, source_dim, window = runtime_index
        view = with_runtime_offset(view, tensor, source_dim, index, None, window)
    return view


def _expand_key(tensor: View, key: tuple[Any, ...]) -> tuple[Any, ...]:
    """Validate an index, and expand it to one entry per dim."""
    require_static_pattern(tensor)
    ellipses = [position for position, item in enumerate(key) if item is Ellipsis]
    missing = tensor.ndim - (len(key) - len(ellipses))
    if len(ellipses) > 1:
        raise IndexError("an index can hold only one `...`")
    if missing < 0:
        message = f"too many indices for {tensor.describe()}: {len(key) - len(ellipses)}"
        raise with_diagnostic(IndexError(message), "index-out-of-range")
    ellipsis = ellipses[0] if ellipses else len(key)
    key = key[:ellipsis] + (_ALL,) * missing + key[ellipsis + 1 :]
    if tensor.runtime is not None and (dim := tensor.runtime.dim) is not None:
        item = key[dim]
        if type(item) is not slice or len(_slice_range(tensor, dim, item)) != tensor.access.shape[dim]:
            raise ValueError(f"dim {dim} of {tensor.describe()} has a run-time index, and cannot be indexed again")
    return key


def _slice_range(tensor: View, dim: int, item: slice) -> range:
    selected = range(*item.indices(tensor.access.shape[dim]))
    if selected.step < 1:
        raise ValueError(f"the step of a slice must be positive, not {selected.step}")
    if not selected:
        bounds = ":".join("" if bound is None else str(bound) for bound in (item.start, item.stop))
        raise with_diagnostic(
            IndexError(f"{bounds} selects nothing of dim {dim} of {tensor.describe()}"), "index-out-of-range"
        )
    return selected


def _static_index(tensor: View, dim: int, index: object, from_end: bool) -> int:
    if not hasattr(index, "__index__"):
        raise TypeError(f"a tensor is indexed by ints, slices, nl.ds and run-time values, not {type(index).__name__}")
    position, count = as_int(index, "an index"), tensor.access.shape[dim]
    if not -count * from_end <= position < count:
        raise out_of_range(tensor, dim, position)
    return position % count


def _check_runtime_index(
    tensor: View, earlier: object, index: View | RuntimeValue, dim: int, is_window: bool, new_dim: int
) -> tuple[View | RuntimeValue, int, int | None]:
    """Validate a run-time index. Return it, its dim in `tensor`, and its dim in the view if it keeps one."""
    if earlier is not None:
        raise ValueError(f"a view of {tensor.describe()} can have only one run-time index")
    if dim == 0 and tensor.access.on_chip:
        message = f"cannot index dim 0 of {tensor.describe()}, which walks the partitions, at run time"
        raise with_diagnostic(ValueError(message), "partition-dim-view")
    return index, dim, new_dim if is_window else None


def with_runtime_offset(
    view: ViewT, source: View, dim: int, scalar: Any, vector: Any, window: int | None = None
) -> ViewT:
    """Return `view` offset at run time by `scalar` or `vector`, in steps along `dim` of `source`."""
    if view.access.slots or source.access.slots:
        raise ValueError("a pattern with a register in it takes no scalar_offset, vector_offset or indirect_dim")
    if view.access.dynamic is not None or (scalar is not None and vector is not None):
        raise ValueError(f"a view of {source.describe()} can have only one run-time index")
    access = source.access
    step = access.dims[dim][0] * (PARTITION_PITCH if access.on_chip and dim == 0 else access.dtype.size)
    if vector is not None:
        kind, runtime = "vector", RuntimeOperands(require_tensor(vector, "vector_offset"), 0)
    elif isinstance(scalar, View | RuntimeValue):
        kind, runtime = "scalar" if isinstance(scalar, NkiScalar) else "checked", RuntimeOperands(scalar, window)
    else:
        advice = "; pass a constant as offset=" if hasattr(scalar, "__index__") else ""
        expected = "an NkiScalar, a VirtualRegister or a 1x1 tile"
        raise TypeError(f"scalar_offset must be {expected}, not {type(scalar).__name__}{advice}")
    return new_view(type(view), view.storage, view.access.replace(dynamic=Dynamic(kind, step)), view.start, runtime)


def with_pattern(tensor: ViewT, pattern: Any, offset: int | None, dtype: DType) -> ViewT:
    """Implement `tensor.ap`, except for its run-time offset."""
    access, storage = tensor.access, tensor.storage
    dims, registers = _parse_pattern(pattern)
    if registers and access.dynamic:
        raise ValueError(f"{tensor.describe()} has a run-time index, so its pattern cannot hold a register")
    shift = (0 if offset is None else as_int(offset, "offset")) * dtype.size
    if tensor.is_from_ap and _is_relative_to_view(tensor, dims[0][0] * dtype.size):
        message = f"the first step {dims[0][0]} counts in the view {tensor.describe()}, not in its storage"
        current_recorder().report("pattern-on-pattern", message)
        rows, shift = divmod(shift, dims[0][0] * dtype.size)
        shift += rows * storage.row_bytes
        dims[0] = (storage.row_bytes // dtype.size, dims[0][1])
    start = tensor.start + shift
    partition = skew = 0
    if access.on_chip:
        rows, start = divmod(start, storage.row_bytes)
        partition = access.partition + rows
        if (0, 0) not in registers:
            # Only slicing can skip partitions, so the partition step is the view's own or 1. The rest of the stride
            # is recorded as skew, for the verifier to report.
            stride, own_step = dims[0][0] * dtype.size, access.dims[0][0] if access.dims else 1
            step = own_step if stride == own_step * storage.row_bytes else 1
            dims[0], skew = (step, dims[0][1]), (stride - step * storage.row_bytes) // dtype.size
    runtime = None
    if registers:
        runtime = RuntimeOperands(slots=tuple(registers.values()))
    elif tensor.runtime is not None and access.dynamic is not None:
        runtime = RuntimeOperands(tensor.runtime.source, 0 if access.dynamic.has_index_tile else None)
    new = Access.of(access.memory, dtype, tuple(dims), partition, access.dynamic, tuple(registers), skew)
    view = new_view(type(tensor), storage, new, start, runtime)
    view.is_from_ap = True
    return view


def _is_relative_to_view(tensor: View, first_step: int) -> bool:
    """Whether a pattern's first step, in bytes, is illegal for the storage but fits this dense view of it.

    Older NKI releases composed one pattern with another, and public kernels that run on devices rely on that.
    """
    access = tensor.access
    if not access.on_chip or first_step % tensor.storage.row_bytes == 0:
        return False
    return first_step == access.free_size * access.dtype.size and access.dims[0][0] == 1 and tensor.is_contiguous()


def _parse_pattern(pattern: Any) -> tuple[list[tuple[int, int]], dict[tuple[int, int], RuntimeValue]]:
    """Return a pattern's pairs with 1 in place of each register, and the registers by (dim, index in the pair)."""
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


def bitcast(tensor: ViewT, dtype: DType) -> ViewT:
    """Implement `tensor.view`."""
    access = tensor.access
    old, new = access.dtype.size, dtype.size
    prefix = f"cannot view {tensor.describe()} of {access.dtype} as {dtype}"
    if tensor.runtime is not None:
        raise ValueError(f"{prefix}: it has a run-time index; use .ap(dtype=...)")
    dims = access.dims
    if old != new:
        if len(dims) <= access.on_chip or (dims[-1][0] != 1 and dims[-1][1] != 1):
            raise ValueError(f"{prefix}: its last dim is not contiguous")
        outer, count = dims[access.on_chip : -1], dims[-1][1]
        if count * old % new or tensor.start % new or any(step * old % new for step, n in outer if n > 1):
            raise ValueError(f"{prefix}: its start, its strides and its last dim must be multiples of {new} bytes")
        dims = (*dims[: access.on_chip], *((step * old // new, n) for step, n in outer), (1, count * old // new))
    return new_view(type(tensor), tensor.storage, access.replace(dtype=dtype, dims=dims), tensor.start)


def with_indirect_index(tensor: ViewT, index: View, num_elem: int | None) -> ViewT:
    """Implement `tensor.indirect`."""
    access = tensor.access
    if tensor.runtime is not None or not access.on_chip or not access.dims:
        raise ValueError(f".indirect needs a tile on chip without a run-time index, which {tensor.describe()} is not")
    count = index.access.size if num_elem is None else as_int(num_elem, "num_elem")
    if count < 1:
        raise ValueError(f"num_elem must be positive, not {count}")
    new = access.replace(dims=(access.dims[0], (0, count)), dynamic=Dynamic("indirect", access.dtype.size))
    return new_view(type(tensor), tensor.storage, new, tensor.start, RuntimeOperands(index, 0))
