"""Data race detection: two accesses to the same byte must be ordered if either of them is a write."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nki_compiler.diagnostics import Diagnostic
from nki_compiler.dialects.trn import Tensor
from nki_compiler.passes.verify_trn.happens_before import Node, Segment
from nki_compiler.passes.verify_trn.regions import Region, alias_groups, compress_coordinates
from nki_compiler.passes.verify_trn.reporting import describe, violation


class MemoryAccess(NamedTuple):
    """The read or write of one operand of an instruction."""

    node: Node
    tensor: int
    region: Region
    is_write: bool

    @property
    def timeline(self) -> int:
        """The timeline of the event that ends the access.

        A compute engine reads when the instruction starts. A DMA reads, and any instruction writes, until it completes.
        """
        node = self.node
        return node.completion_timeline if self.is_write or node.is_dma else node.start_timeline


def check_races(segment: Segment, tensors: Sequence[Tensor]) -> Iterator[Diagnostic]:
    accesses = []
    for node in segment.nodes:
        form, placement = node.op.form, node.op.placement
        for access, address, index, written in zip(form.accesses, placement.addresses, placement.tensors, form.written):
            accesses.append(MemoryAccess(node, index, Region.of_access(access, address, tensors[index]), written))
    groups: list[tuple[list[Region], list[MemoryAccess]]] = [
        (regions, []) for regions in alias_groups({access.region for access in accesses})
    ]
    group_of = {region: members for regions, members in groups for region in regions}
    for member in accesses:
        group_of[member.region].append(member)
    for regions, members in groups:
        if len(members) > 1 and any(member.is_write for member in members):
            yield from _check_group(regions, members, tensors)


def _check_group(
    regions: list[Region], accesses: list[MemoryAccess], tensors: Sequence[Tensor]
) -> Iterator[Diagnostic]:
    """Compare each access's vector clock with the last read and the last write of its cells on every timeline.

    The table has one layer for each pair of a timeline and a direction. An access that covers all cells, as one with a
    run-time offset does, is recorded outside the table, because many of them would otherwise take quadratic time.
    """
    keys = sorted({(access.timeline, access.is_write) for access in accesses})
    layers = {key: layer for layer, key in enumerate(keys)}
    shape, indices = compress_coordinates(regions)
    full_regions = {
        region
        for region, index in indices.items()
        if all(isinstance(cells, slice) and cells == slice(0, size) for cells, size in zip(index, shape))
    }
    # Each of these three holds 1-based positions in `accesses`, and 0 where there has been no access.
    last_by_cell = np.zeros((*shape, len(keys)), np.int32)
    last_of_any_cell, last_of_all_cells = [0] * len(keys), [0] * len(keys)
    recorded = 0
    for access in accesses:
        node = access.node
        # The operands of one instruction may overlap, so they are recorded only when the next instruction is reached.
        while accesses[recorded].node is not node:
            previous = accesses[recorded]
            recorded += 1
            layer = layers[previous.timeline, previous.is_write]
            last_of_any_cell[layer] = recorded
            if previous.region in full_regions:
                last_of_all_cells[layer] = recorded
            else:
                last_by_cell[(*indices[previous.region], layer)] = recorded
        latest = last_of_any_cell
        if access.region not in full_regions:
            latest = list(map(max, last_of_all_cells, last_by_cell[indices[access.region]].max(axis=(0, 1)).tolist()))
        for (timeline, was_write), last in zip(keys, latest):
            if not last or not (was_write or access.is_write) or timeline == node.start_timeline:
                continue
            completes_in_order = timeline == node.completion_timeline and access.is_write and not node.is_dma
            if not completes_in_order and accesses[last - 1].node.position > node.start_clock[timeline]:
                yield _race_diagnostic(accesses[last - 1], access, tensors)


def _race_diagnostic(first: MemoryAccess, second: MemoryAccess, tensors: Sequence[Tensor]) -> Diagnostic:
    def action(access: MemoryAccess) -> str:
        return f"{'writes' if access.is_write else 'reads'} `{tensors[access.tensor].display_name}` (t{access.tensor})"

    other = first.node.op
    problem = f"{action(second)}, and no wait orders that with {describe(other)}, which {action(first)}"
    return violation("trn-race", second.node.op, problem, [f"the other instruction is at {other.site}"])
