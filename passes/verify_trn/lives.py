"""Tensors that are live at one time must not share bytes, unless the kernel pinned both."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nki_compiler.diagnostics import Diagnostic, diagnose
from nki_compiler.dialects.trn import ComputeInstruction, Instruction, Tensor
from nki_compiler.passes.verify_trn.cells import Region, clusters, grid
from nki_compiler.passes.verify_trn.flow import Flow


def check_lives(
    flow: Flow, schedule: Sequence[Sequence[Instruction]], tensors: Sequence[Tensor]
) -> Iterator[Diagnostic]:
    """`schedule` holds the instructions of each block of `flow`, in one legal order."""
    lives = _lives(flow, schedule, tensors)
    holders: dict[Region, list[int]] = {}
    for index in lives:
        holders.setdefault(Region.of_tensor(tensors[index]), []).append(index)
    for group in clusters(holders):
        members = [(index, region) for region in group for index in holders[region]]
        if len(members) > 1:
            yield from _check_group(members, lives, tensors)


def _lives(
    flow: Flow, schedule: Sequence[Sequence[Instruction]], tensors: Sequence[Tensor]
) -> dict[int, tuple[int, int]]:
    """From each tensor's first access to its last. An instruction reads at an even time, and writes at the next."""
    lives: dict[int, tuple[int, int]] = {}
    blocks: dict[int, tuple[int, int]] = {}
    edges, now = [0], 0
    for block, ops in enumerate(schedule):
        for op in ops:
            at_once = ComputeInstruction in type(op).__mro__
            for index, written in zip(op.placement.tensors, op.form.written):
                first, last = (now + written, now + written) if at_once else (now, now + 1)
                start, end = lives.get(index, (first, last))
                lives[index] = min(start, first), max(end, last)
                blocks[index] = blocks.get(index, (block,))[0], block
            now += 2
        edges.append(now)

    # What is used inside a loop and outside it lives through every trip.
    around: list[list[tuple[int, int]]] = [[] for _ in schedule]
    for loop in flow.loops():
        for block in range(loop[0], loop[1] + 1):
            around[block].append(loop)
    for index, (first, last) in blocks.items():
        for head, tail in (*around[first], *around[last]):
            if first < head or last > tail:
                lives[index] = min(lives[index][0], edges[head]), max(lives[index][1], edges[tail + 1] - 1)
    return lives | {index: (0, now) for index, tensor in enumerate(tensors) if tensor.role in ("argument", "constant")}


def _check_group(
    members: list[tuple[int, Region]], lives: Mapping[int, tuple[int, int]], tensors: Sequence[Tensor]
) -> Iterator[Diagnostic]:
    """Visit the tensors by birth. Each cell holds the one that dies last: of all, and of those not pinned."""
    shape, indices = grid(list({region for _, region in members}))
    anything, unpinned = np.full((2, *shape), -1, np.int64)
    for index, region in sorted(members, key=lambda member: lives[member[0]]):
        (start, end), cells, pinned = lives[index], indices[region], tensors[index].role == "pinned"
        until, other = divmod(int((unpinned if pinned else anything)[cells].max()), len(tensors))
        if until >= start:
            first, second = (f"`{tensors[t].display_name}` (t{t}, at {tensors[t].address})" for t in (index, other))
            message = f"{first} shares bytes of {region.space} with {second} while both are live"
            yield diagnose(
                "trn-overlap", tensors[index].site, message, notes=[f"the other is from {tensors[other].site}"]
            )
        for table in (anything,) if pinned else (anything, unpinned):
            table[cells] = np.maximum(table[cells], end * len(tensors) + index)
