"""Any two accesses to one byte, of which one writes, must be ordered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nki_compiler.diagnostics import Diagnostic
from nki_compiler.dialects.trn import Tensor
from nki_compiler.passes.verify_trn.happens_before import Epoch, Step
from nki_compiler.passes.verify_trn.regions import Region, clusters, grid
from nki_compiler.passes.verify_trn.reporting import finding, named


class Touch(NamedTuple):
    step: Step
    operand: int
    region: Region
    writes: bool

    @property
    def lane(self) -> int:
        """The lane whose event ends it. An engine reads as an instruction starts; a DMA, until it completes."""
        step = self.step
        return step.completes if self.writes or step.is_dma else step.starts


def check_races(epoch: Epoch, tensors: Sequence[Tensor]) -> Iterator[Diagnostic]:
    touches = []
    for step in epoch.steps:
        form, placement = step.op.form, step.op.placement
        for operand, (access, address, index) in enumerate(zip(form.accesses, placement.addresses, placement.tensors)):
            region = Region.of_access(access, address, tensors[index])
            touches.append(Touch(step, operand, region, form.written[operand]))
    groups: list[tuple[list[Region], list[Touch]]] = [
        (group, []) for group in clusters({touch.region for touch in touches})
    ]
    sink = {region: members for group, members in groups for region in group}
    for touch in touches:
        sink[touch.region].append(touch)
    for group, members in groups:
        if len(members) > 1 and any(touch.writes for touch in members):
            yield from _check_group(group, members, tensors)


def _check_group(regions: list[Region], touches: list[Touch], tensors: Sequence[Tensor]) -> Iterator[Diagnostic]:
    """Keep each cell's last read and last write in each lane, and compare them with each instruction's clock.

    An access to all cells, as one with a run-time offset is, goes past the table, or many would take quadratic time.
    """
    kinds = sorted({(touch.lane, touch.writes) for touch in touches})
    layers = {kind: layer for layer, kind in enumerate(kinds)}
    shape, indices = grid(regions)
    whole = {
        region
        for region, index in indices.items()
        if all(isinstance(cells, slice) and cells == slice(0, size) for cells, size in zip(index, shape))
    }
    table = np.zeros((*shape, len(kinds)), np.int32)  # 1 + a position in `touches`
    anywhere, everywhere = [0] * len(kinds), [0] * len(kinds)
    marked = 0
    for touch in touches:
        step = touch.step
        while touches[marked].step is not step:  # an instruction's operands may overlap each other
            done = touches[marked]
            marked += 1
            layer = layers[done.lane, done.writes]
            anywhere[layer] = marked
            if done.region in whole:
                everywhere[layer] = marked
            else:
                table[(*indices[done.region], layer)] = marked
        latest = anywhere
        if touch.region not in whole:
            latest = list(map(max, everywhere, table[indices[touch.region]].max(axis=(0, 1)).tolist()))
        for (lane, wrote), last in zip(kinds, latest):
            if not last or not (wrote or touch.writes) or lane == step.starts:
                continue
            in_order = lane == step.completes and touch.writes and not step.is_dma
            if not in_order and touches[last - 1].step.position > step.known[lane]:
                yield _race(touches[last - 1], touch, tensors)


def _race(first: Touch, second: Touch, tensors: Sequence[Tensor]) -> Diagnostic:
    def action(touch: Touch) -> str:
        index = touch.step.op.placement.tensors[touch.operand]
        return f"{'writes' if touch.writes else 'reads'} `{tensors[index].display_name}` (t{index})"

    other = first.step.op
    predicate = f"{action(second)}, and no wait orders that with {named(other)}, which {action(first)}"
    return finding("trn-race", second.step.op, predicate, [f"the other instruction is at {other.site}"])
