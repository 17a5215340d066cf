"""The form of an instruction: all that is known of it, less the tensors and offsets that it is applied to.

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

from nki_compiler.target.dtypes import DType

Memory: TypeAlias = Literal["sbuf", "psum", "private_hbm", "shared_hbm"]
MEMORIES: tuple[Memory, ...] = ("sbuf", "psum", "private_hbm", "shared_hbm")
ON_CHIP: tuple[Memory, ...] = ("sbuf", "psum")
HBM: tuple[Memory, ...] = ("private_hbm", "shared_hbm")

Dims: TypeAlias = tuple[tuple[int, int], ...]
"""(step, count) pairs, outermost first."""

INDEX_SUFFIX = ".index"
"""The index tile of the operand `src` is the operand that follows it, with the role `src.index`."""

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
    """How an operand walks its memory, from a byte offset that the instruction holds. Make one with `Access.of`.

    Steps count elements of `dtype`, except that on chip the first pair walks partitions, from `partition`, and its
    step counts partitions.
    """

    memory: Memory
    dtype: DType
    dims: Dims
    partition: int = 0
    """The first physical partition: it includes that of a tile's `address=`."""
    dynamic: Dynamic | None = None
    slots: tuple[tuple[int, int], ...] = ()
    """The entries of `dims` that a scalar gives at run time, as (dim, 0 for step or 1 for count). They hold 1."""
    skew: int = 0
    """Elements by which the first step misses a whole number of partitions. No engine can do that."""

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
        """Elements in all."""
        return prod(self.shape)

    @cached_property
    def partitions(self) -> int:
        """The count of the first dim: P."""
        return self.shape[0] if self.dims else 1

    @cached_property
    def free_size(self) -> int:
        """Elements for each step of the first dim: F."""
        return prod(self.shape[1:])

    @cached_property
    def free_dims(self) -> Dims:
        """All dims but the first, merged."""
        return merge_dims(self.dims[1:])

    @cached_property
    def span(self) -> tuple[int, int]:
        """The bytes touched lie in `offset + span[0] : offset + span[1]`; on chip, of each partition."""
        reaches = [step * (count - 1) for step, count in (self.dims[1:] if self.on_chip else self.dims)]
        size = self.dtype.size
        return size * sum(r for r in reaches if r < 0), size * (1 + sum(r for r in reaches if r > 0))

    @cached_property
    def is_static(self) -> bool:
        return self.dynamic is None and not self.slots

    @cached_property
    def has_index_tile(self) -> bool:
        """Whether the next operand holds its run-time offsets."""
        return self.dynamic is not None and self.dynamic.has_index_tile

    @cached_property
    def scalar_count(self) -> int:
        """Run-time scalars that it takes: first the offset's, if it has one, then one for each slot."""
        return (self.dynamic is not None and not self.has_index_tile) + len(self.slots)

    def with_slots(self, values: Sequence[int]) -> Access:
        """The access once the values of its slots are known."""
        dims = [list(pair) for pair in self.dims]
        for (dim, side), value in zip(self.slots, values, strict=True):
            dims[dim][side] = value
        return self.replace(dims=tuple((step, count) for step, count in dims), slots=())


@dataclass(frozen=True, eq=False)
class Form:
    """An instruction, its operands' accesses and its options. `Instruction.make_form` checks and makes one.

    A tensor operand has a role: the name of its parameter in `nki.isa`. Every other parameter is an option, which
    holds plain data; an enum member or an operator stands there by its name. A parameter that takes a tile or a
    constant is a role in the one case, with None as its option, and an option in the other.
    """

    kind: str
    """The instruction's name in `nki.isa`, or that of a sequencer instruction."""
    roles: tuple[str, ...]
    accesses: tuple[Access, ...]
    written: tuple[bool, ...]
    """For each operand, whether the instruction writes it. It may read it too."""
    options: Mapping[str, Any]
    memo: dict[object, Any] = field(default_factory=dict, repr=False)
    """For values derived from the form alone, under a key of their owner's."""

    @staticmethod
    def of(
        kind: str,
        roles: tuple[str, ...] = (),
        accesses: tuple[Access, ...] = (),
        written: tuple[bool, ...] = (),
        options: Mapping[str, Any] | None = None,
    ) -> Form:
        options = dict(options or {})
        key = (kind, roles, accesses, written, repr(options))  # repr tells 1 from 1.0 and 0.0 from -0.0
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
        """The accesses less those of index tiles."""
        return tuple(access for role, access in self.operands() if not role.endswith(INDEX_SUFFIX))

    @cached_property
    def has_index_tile(self) -> bool:
        return any(access.has_index_tile for access in self.accesses)

    @cached_property
    def engine(self) -> str:
        """The sequencer that runs it or, for a DMA, issues it. "unknown" until engines are selected."""
        engine: str = self.options.get("engine", "unknown")
        return engine

    @cached_property
    def queue(self) -> str | None:
        """The queue of a DMA whose engine is selected; None for all else."""
        if "send_to_rank" in self.options:
            return "link"
        queues = {"swdge": "software", "hwdge": f"hardware_{self.engine}", "none": "static"}
        return queues.get(self.options.get("dge_mode", ""))

    @cached_property
    def is_static(self) -> bool:
        return all(access.is_static for access in self.accesses)

    @cached_property
    def scalar_count(self) -> int:
        """Run-time scalars that its accesses take, in the order of the accesses."""
        return sum(access.scalar_count for access in self.accesses)


_ACCESSES: WeakValueDictionary[object, Access] = WeakValueDictionary()
_FORMS: WeakValueDictionary[object, Form] = WeakValueDictionary()
