"""`View`, the base class of `NkiTensor`: a buffer together with the access pattern that selects from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nki_compiler.diagnostics import variable_for
from nki_compiler.target.forms import Access, merge_dims
from nki_compiler.tracer.context.recorder import active_recorder
from nki_compiler.tracer.values.enums import ARGUMENT_HBM, MemoryRegion
from nki_compiler.tracer.values.objects import NKIObject
from nki_compiler.tracer.values.scalars import RuntimeValue
from nki_compiler.tracer.views.storage import Storage

ViewT = TypeVar("ViewT", bound="View")

_REGIONS: Mapping[str, MemoryRegion] = {region.value: region for region in MemoryRegion}


class RuntimeOperands(NamedTuple):
    """The run-time values that a view's address depends on."""

    source: View | RuntimeValue | None = None
    """The tile, scalar or register that holds the run-time index."""
    dim: int | None = None
    """The dim of the view that the index applies to. It cannot be sliced again."""
    slots: tuple[RuntimeValue, ...] = ()
    """The registers that give the strides and counts listed in `Access.slots`."""


class View(NKIObject):
    """The address and layout of a tensor operand, which is all that indexing and emission need of a tensor.

    Kernels only ever hold the subclass `NkiTensor`, which adds the methods that derive views and emit instructions.
    """

    __slots__ = ("access", "is_from_ap", "runtime", "start", "storage")

    storage: Storage
    access: Access
    start: int
    """The byte offset of the first element, within the buffer in HBM and within a partition on chip."""
    runtime: RuntimeOperands | None
    is_from_ap: bool
    """Whether this view is the direct result of `.ap`."""

    @property
    def shape(self) -> tuple[Any, ...]:
        """The size of each dim. A size that `.ap` took from a register is that register."""
        return self.access.shape if not self.access.slots else tuple(count for _, count in self.get_pattern())

    @property
    def strides(self) -> tuple[Any, ...]:
        """The step of each dim, in elements of the flattened storage."""
        return tuple(step for step, _ in self.get_pattern())

    @property
    def offset(self) -> int:
        """The offset of the first element in the flattened storage, in elements."""
        rows = self.access.partition - self.storage.partition
        return (rows * self.storage.row_bytes + self.start) // self.access.dtype.size

    @property
    def dtype(self) -> str:
        return self.access.dtype.name

    @property
    def buffer(self) -> MemoryRegion:
        return ARGUMENT_HBM if self.storage.is_argument else _REGIONS[self.access.memory]

    @property
    def name(self) -> str:
        """The `name=` of the allocation, or the name of the kernel's parameter."""
        return self.storage.name

    @property
    def ndim(self) -> int:
        return len(self.access.dims)

    @property
    def size(self) -> int | None:
        """The number of elements, or None if a register gives a count."""
        return None if any(side for _, side in self.access.slots) else self.access.size

    def get_pattern(self) -> list[list[Any]]:
        """Return the `[stride, count]` pairs from which `.ap` would make this view."""
        access = self.access
        pattern: list[list[Any]] = [list(pair) for pair in access.dims]
        if access.on_chip and pattern:
            pattern[0][0] = pattern[0][0] * self.storage.row_bytes // access.dtype.size + access.skew
        for (dim, side), register in zip(access.slots, self.runtime.slots if self.runtime else ()):
            pattern[dim][side] = register
        return pattern

    def is_contiguous(self) -> bool:
        """Whether the view is dense and row-major. On chip, this applies within each partition."""
        dims = merge_dims(self.access.dims[self.access.on_chip :])
        return not self.access.slots and len(dims) <= 1 and all(step == 1 for step, _ in dims)

    def is_indirect(self) -> bool:
        """Whether the view's address depends on a run-time index."""
        return self.access.dynamic is not None

    def describe(self) -> str:
        """Return the tensor's name and shape, for use in a message."""
        storage, recorder = self.storage, active_recorder()
        variable, _ = variable_for(storage.site, recorder.site().data if recorder else None)
        return f"`{storage.name or variable or storage.display_name}` {self.shape}"


def new_view(
    cls: type[ViewT], storage: Storage, access: Access, start: int, runtime: RuntimeOperands | None = None
) -> ViewT:
    """Create a view without the argument checks of the `NkiTensor` constructor."""
    view = object.__new__(cls)
    view.storage, view.access, view.start, view.runtime = storage, access, start, runtime
    view.is_from_ap = False
    return view


def require_tensor(value: ViewT, what: str) -> ViewT:
    """Return `value`, or raise TypeError if it is not a tensor. `what` names the argument in the message."""
    given: object = value
    if isinstance(given, View):
        return value
    advice = ""
    if isinstance(given, np.ndarray):
        advice = "; pass the array to the kernel as an argument, or embed it with nl.shared_constant"
    elif hasattr(value, "is_data_representable"):
        advice = "; pass its .data"
    raise TypeError(f"{what} must be an NkiTensor, not {type(value).__name__}{advice}")
