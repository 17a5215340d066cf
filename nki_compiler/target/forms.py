"""Instruction forms. A form is an instruction with its options and access patterns, without its tensors and offsets.

A kernel unrolls to 10^5 instructions of a few hundred forms. Forms and accesses are interned and hashed by identity,
so a pass can check, cost or decode each form once and keep the answer in a dict.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from nki_compiler.target.dtypes import INT32, UINT32, DType
from nki_compiler.target.literals import exact_repr

Memory: TypeAlias = Literal["sbuf", "psum", "private_hbm", "shared_hbm"]
MEMORIES: tuple[Memory, ...] = ("sbuf", "psum", "private_hbm", "shared_hbm")
ON_CHIP: tuple[Memory, ...] = ("sbuf", "psum")
HBM: tuple[Memory, ...] = ("private_hbm", "shared_hbm")

Dims: TypeAlias = tuple[tuple[int, int], ...]
"""(step, count) pairs, outermost first."""

INDEX_SUFFIX = ".index"
"""The suffix of an index tile's role. The index tile of `src` is the next operand, and has the role `src.index`."""

DYNAMIC_KINDS = ("scalar", "checked", "vector", "indirect")


class Dynamic(NamedTuple):
    """The part of an address that is known only at run time: an index times `step` bytes.

    | kind     | the index                                                 | out of range            |
    |----------|-----------------------------------------------------------|-------------------------|
    | scalar   | one scalar: an `NkiScalar`                                | goes unnoticed          |
    | checked  | one scalar, read from a register or a 1x1 tile            | a fault in a DMA        |
    | vector   | an index tile, one value for each step of the first dim   | a fault                 |
    | indirect | an index tile of free offsets, from `NkiTensor.indirect`  | undefined               |

    On chip, a step that is a multiple of `PARTITION_PITCH` moves the first partition.
    """

    kind: str
    step: int

    @property
    def has_index_tile(self) -> bool:
        return self.kind in ("vector", "indirect")


def merge_dims(dims: Sequence[tuple[int, int]]) -> Dims:
    """The shortest pattern that visits the same elements in the same order. One element gives `()`."""
    merged: list[tuple[int, int]] = []
    for step, count in dims:
        if count == 1:
            continue
        if merged and merged[-1][0] == step * count:
            merged[-1] = (step, merged[-1][1] * count)
        else:
            merged.append((step, count))
    return tuple(merged)


@dataclass(frozen=True, eq=False)
class Access:
    """The access pattern of an operand, relative to a byte offset that the instruction holds. Use `Access.of`.

    Steps count elements of `dtype`. On chip, the first pair is the exception: it starts at `partition`, and its step
    counts partitions.
    """

    memory: Memory
    dtype: DType
    dims: Dims
    partition: int = 0
    """The first physical partition, including the partition of a tile's `address=`."""
    dynamic: Dynamic | None = None
    slots: tuple[tuple[int, int], ...] = ()
    """The entries of `dims` that run-time scalars supply, as (dim, 0 for step or 1 for count). They hold 1."""
    skew: int = 0
    """The remainder, in elements, of a first step that is not a whole number of partitions. The hardware needs 0."""

    @staticmethod
    def of(
        memory: Memory,
        dtype: DType,
        dims: Dims,
        partition: int = 0,
        dynamic: Dynamic | None = None,
        slots: tuple[tuple[int, int], ...] = (),
        skew: int = 0,
    ) -> Access:
        key = (memory, dtype, dims, partition, dynamic, slots, skew)
        return _ACCESSES.get(key) or _ACCESSES.setdefault(key, Access(*key))

    def replace(self, **changes: Any) -> Access:
        names = ("memory", "dtype", "dims", "partition", "dynamic", "slots", "skew")
        return Access.of(**{name: getattr(self, name) for name in names} | changes)

    @cached_property
    def on_chip(self) -> bool:
        return self.memory in ON_CHIP

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(count for _, count in self.dims)

    @cached_property
    def size(self) -> int:
        """The total number of elements."""
        return prod(self.shape)

    @cached_property
    def partitions(self) -> int:
        """The count of the first dim: P."""
        return self.shape[0] if self.dims else 1

    @cached_property
    def free_size(self) -> int:
        """The number of elements for each step of the first dim: F."""
        return prod(self.shape[1:])

    @cached_property
    def free_dims(self) -> Dims:
        """All dims but the first, merged."""
        return merge_dims(self.dims[1:])

    @cached_property
    def span(self) -> tuple[int, int]:
        """The range of bytes that is accessed (on chip, in each partition), relative to the operand's offset."""
        extents = [step * (count - 1) for step, count in (self.dims[1:] if self.on_chip else self.dims)]
        size = self.dtype.size
        return size * sum(r for r in extents if r < 0), size * (1 + sum(r for r in extents if r > 0))

    @cached_property
    def is_static(self) -> bool:
        return self.dynamic is None and not self.slots

    @cached_property
    def has_index_tile(self) -> bool:
        """Whether the next operand holds its run-time offsets."""
        return self.dynamic is not None and self.dynamic.has_index_tile

    @cached_property
    def scalar_count(self) -> int:
        """The number of run-time scalars that it takes: one for a scalar offset, then one for each slot."""
        return (self.dynamic is not None and not self.has_index_tile) + len(self.slots)

    def with_slots(self, values: Sequence[int]) -> Access:
        """The access with its run-time steps and counts filled in."""
        dims = [list(pair) for pair in self.dims]
        for (dim, side), value in zip(self.slots, values, strict=True):
            dims[dim][side] = value
        return self.replace(dims=tuple((step, count) for step, count in dims), slots=())


@dataclass(frozen=True, eq=False)
class Form:
    """An instruction, its operands' accesses and its options. `Instruction.make_form` checks and makes one.

    A tensor operand has a role, which is the name of its parameter in `nki.isa`. Every other parameter is an option
    and holds plain data, with enum members and operators stored by name. A parameter that takes a tile or a constant
    is an operand when it is given a tile (its option is then None), and an option when it is given a constant.
    """

    kind: str
    """The instruction's name in `nki.isa`, or that of a sequencer instruction."""
    roles: tuple[str, ...]
    accesses: tuple[Access, ...]
    written: tuple[bool, ...]
    """Whether the instruction writes each operand. A written operand may also be read."""
    options: Mapping[str, Any]
    memo: dict[object, Any] = field(default_factory=dict, repr=False)
    """A cache for values that depend only on the form. Each user chooses a key of its own."""

    @staticmethod
    def of(
        kind: str,
        roles: tuple[str, ...] = (),
        accesses: tuple[Access, ...] = (),
        written: tuple[bool, ...] = (),
        options: Mapping[str, Any] | None = None,
    ) -> Form:
        options = dict(options or {})
        key = (kind, roles, accesses, written, exact_repr(tuple(options.items())))  # tells 1 from 1.0 and 0.0 from -0.0
        return _FORMS.get(key) or _FORMS.setdefault(key, Form(kind, roles, accesses, written, options))

    def with_options(self, **changes: Any) -> Form:
        return Form.of(self.kind, self.roles, self.accesses, self.written, {**self.options, **changes})

    def with_accesses(self, accesses: Sequence[Access]) -> Form:
        return Form.of(self.kind, self.roles, tuple(accesses), self.written, self.options)

    def __getitem__(self, role: str) -> Access:
        return self.accesses[self.roles.index(role)]

    def get(self, role: str) -> Access | None:
        return self[role] if role in self.roles else None

    def operands(self) -> Iterator[tuple[str, Access]]:
        return zip(self.roles, self.accesses)

    @cached_property
    def data_accesses(self) -> tuple[Access, ...]:
        """The accesses of all operands except index tiles."""
        return tuple(access for role, access in self.operands() if not role.endswith(INDEX_SUFFIX))

    @cached_property
    def is_all_int32(self) -> bool:
        """Whether every tile is int32 or uint32, so that GpSimd computes exactly where Vector goes through float32."""
        return all(access.dtype in (INT32, UINT32) for access in self.data_accesses)

    def checks_offset(self, access: Access) -> bool:
        """Whether an out-of-range run-time offset of this operand is detected, to be skipped or to be a fault."""
        is_unchecked = access.dynamic is None or access.dynamic.kind == "scalar"
        return not is_unchecked or self.options.get("oob_mode") == "skip"

    @cached_property
    def has_index_tile(self) -> bool:
        return any(access.has_index_tile for access in self.accesses)

    @cached_property
    def engine(self) -> str:
        """The engine that runs the instruction or, for a DMA, issues it. It is "unknown" until engines are selected."""
        engine: str = self.options.get("engine", "unknown")
        return engine

    @cached_property
    def queue(self) -> str | None:
        """The queue of a DMA whose engine is selected, or None for any other form."""
        if "send_to_rank" in self.options:
            return "link"
        if self.accesses and ("replica_group" in self.options or "source_target_pairs" in self.options):
            return "collective"
        queues = {"swdge": "software", "hwdge": f"hardware_{self.engine}", "none": "static"}
        return queues.get(self.options.get("dge_mode", ""))

    @cached_property
    def is_static(self) -> bool:
        return all(access.is_static for access in self.accesses)

    @cached_property
    def scalar_count(self) -> int:
        """The number of run-time scalars that its accesses take. They are passed in the order of the accesses."""
        return sum(access.scalar_count for access in self.accesses)


_ACCESSES: WeakValueDictionary[object, Access] = WeakValueDictionary()
_FORMS: WeakValueDictionary[object, Form] = WeakValueDictionary()
