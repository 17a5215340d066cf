"""The semantics of collectives, as functions from what every rank of a list sends to what one of them writes.

The functions treat the data as opaque, except through `Group.combine`. So the sanitizer can run them on its tags.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from nki_compiler.backends.semantics.casts import narrowing, unsigned, widening
from nki_compiler.backends.semantics.operators import stage
from nki_compiler.backends.semantics.state import Array, Fault
from nki_compiler.dialects import nki
from nki_compiler.target.forms import Form
from nki_compiler.target.topology import RankList, describe_ranks

SEND_COUNTS, SEND_OFFSETS, RECEIVE_COUNTS, RECEIVE_OFFSETS = range(4)
"""The rows of the metadata of a variable-length collective."""

Combine: TypeAlias = Callable[[int, Sequence[Array]], Array]
"""Reduces arrays element by element. Its first argument is the position of the destination among the operands."""


class Write(NamedTuple):
    """Values for one operand, in row-major order. With a mask, only the selected elements are written."""

    operand: int
    values: Array
    mask: Array | None = None


@dataclass
class Group:
    """What the ranks of one list send. Results that are the same for all of them are computed once."""

    ranks: RankList
    sources: Sequence[Sequence[Array]]
    """For each rank, its source tensors in the order of the operands."""
    metadata: Sequence[Array]
    """For each rank, the table of a variable-length collective, or the elements changed before a `core_barrier`."""
    combine: Combine
    shadow: Group | None = None
    """A cache for an observer: the same group with tags in place of the data."""
    _gathered: dict[int, list[Array]] = field(default_factory=dict)

    @cached_property
    def reduced(self) -> list[Array]:
        return [self.combine(operand, arrays) for operand, arrays in enumerate(zip(*self.sources))]

    def gathered(self, dim: int) -> list[Array]:
        if dim not in self._gathered:
            self._gathered[dim] = [np.concatenate(list(map(np.atleast_1d, each)), dim) for each in zip(*self.sources)]
        return self._gathered[dim]

    def chunk(self, array: Array, position: int) -> Array:
        chunk: Array = array.reshape(len(self.ranks), -1)[position]
        return chunk


def combiner(form: Form) -> Combine:
    """Reduce in the order given. Floats are accumulated in float32 and rounded once, and integers wrap around."""

    def combine(operand: int, arrays: Sequence[Array]) -> Array:
        dtype, apply = form.accesses[operand].dtype, stage(form.options["op"])
        if dtype.kind != "float":
            return np.asarray(reduce(apply, arrays))
        return narrowing(dtype)(np.asarray(reduce(apply, map(widening(dtype), map(np.atleast_1d, arrays)))))

    return combine


def _whole(results: Sequence[Array]) -> list[Write]:
    return [Write(operand, values) for operand, values in enumerate(results)]


def all_reduce(form: Form, group: Group, position: int) -> list[Write]:
    return _whole(group.reduced)


def all_gather(form: Form, group: Group, position: int) -> list[Write]:
    return _whole(group.gathered(form.options["collective_dim"]))


def reduce_scatter(form: Form, group: Group, position: int) -> list[Write]:
    return _whole([group.chunk(array, position) for array in group.reduced])


def all_to_all(form: Form, group: Group, position: int) -> list[Write]:
    return _whole([np.concatenate([group.chunk(array, position) for array in each]) for each in zip(*group.sources)])


def collective_permute(form: Form, group: Group, position: int) -> list[Write]:
    for source, target in form.options["source_target_pairs"]:
        if target == group.ranks[position]:
            return _whole(group.sources[group.ranks.index(source)])
    return []


def collective_permute_implicit(form: Form, group: Group, position: int) -> list[Write]:
    return _whole(group.sources[position - 1])


def collective_permute_implicit_reduce(form: Form, group: Group, position: int) -> list[Write]:
    sources = group.sources[position - 1]
    pairs = zip(sources[: len(sources) // 2], sources[len(sources) // 2 :])
    return _whole([group.combine(channel, [a, b.reshape(a.shape)]) for channel, (a, b) in enumerate(pairs)])


def variable_length(form: Form, group: Group, position: int) -> list[Write]:
    size, receiver, own = form["dsts"].size, group.ranks[position], group.metadata[position]
    column, slot = 0 if nki.GatherVInstruction.matches(form) else position, size // len(group.ranks)
    values, written, table = np.zeros(size, group.sources[0][0].dtype), np.zeros(size, bool), np.zeros_like(own)
    for index, (sender, (source,), theirs) in enumerate(zip(group.ranks, group.sources, group.metadata)):
        count, start = int(theirs[SEND_COUNTS, column]), int(theirs[SEND_OFFSETS, column])
        at = int(own[RECEIVE_OFFSETS, index]) if form.options["has_rdispls"] else index * slot
        problem = None
        if count and start + count > source.size:
            problem = f"from offset {start} of a source of {source.size}"
        elif not form.options["has_rdispls"] and count > slot:
            problem = f"but a slot of the destination holds {slot}"
        elif count and at + count > size:
            problem = f"to offset {at} of a destination of {size}"
        elif written[at : at + count].any():
            problem = f"to offset {at}, where they overlap those of another rank"
        if problem:
            raise Fault("collective-metadata", f"rank {sender} sends rank {receiver} {count} elements, {problem}")
        values[at : at + count], written[at : at + count] = source.reshape(-1)[start : start + count], True
        table[RECEIVE_COUNTS, index] = count
    if form.options["recv_counts_known"]:
        return [Write(0, values, written)]
    counts = np.broadcast_to(np.arange(len(table))[:, None] == RECEIVE_COUNTS, table.shape)
    return [Write(0, values, written), Write(form.roles.index("metadata_tensor"), table, counts)]


def core_barrier(form: Form, group: Group, position: int) -> list[Write]:
    """Merge the copies of a shared tensor that the two ranks of one HBM stack hold."""
    if not group.sources[position]:
        return []
    (first,), (second,) = group.sources
    bits = unsigned(form["data"].dtype)
    if (conflicts := group.metadata[0] & group.metadata[1] & (first.view(bits) != second.view(bits))).any():
        element = tuple(np.argwhere(conflicts)[0].tolist())
        wrote = f"{describe_ranks(group.ranks)} wrote {first[element]} and {second[element]}"
        raise Fault("shared-hbm-conflict", f"{wrote} to element {list(element)} of the tensor that they share")
    return [Write(0, group.sources[1 - position][0], group.metadata[1 - position])]


def upstream_rank(ranks: RankList, position: int, steps: int) -> int:
    """The rank whose data reaches a position of a ring after `steps` permutes. A ring follows the order of its list."""
    return ranks[(position - steps) % len(ranks)]


Route: TypeAlias = Callable[[Form, Group, int], list[Write]]
"""A function that gives the writes of the rank at a position of the group."""

ROUTES: dict[str, Route] = {
    **{
        route.__name__: route
        for route in (
            all_reduce,
            all_gather,
            reduce_scatter,
            all_to_all,
            collective_permute,
            collective_permute_implicit,
            collective_permute_implicit_reduce,
            core_barrier,
        )
    },
    **dict.fromkeys(("all_to_all_v_prepare", "all_gather_v_prepare"), lambda form, group, position: []),
    **dict.fromkeys(("all_to_all_v", "all_gather_v", "all_to_all_v_trigger", "all_gather_v_trigger"), variable_length),
}
