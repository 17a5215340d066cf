"""No tensor may overwrite bytes that another still needs, unless the kernel pinned both.

That is judged byte by byte, so a new tile may take the dead head of one whose tail is still in use.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nki_compiler.diagnostics import Diagnostic, Site, diagnose
from nki_compiler.dialects.trn import Instruction, Tensor
from nki_compiler.passes.verify_trn.control_flow import Flow
from nki_compiler.passes.verify_trn.regions import Region, clusters, grid
from nki_compiler.target.forms import Form


class Use(NamedTuple):
    tensor: int
    region: Region
    writes: bool
    site: Site


def check_overlaps(
    flow: Flow, schedule: Sequence[Sequence[Instruction]], tensors: Sequence[Tensor]
) -> Iterator[Diagnostic]:
    """`schedule` holds the instructions of each block of `flow` in a legal order. Without races, any will do."""
    owned = [Region.of_tensor(tensor) for tensor in tensors]
    groups: list[list[Use]] = []
    sink: dict[Region, list[Use]] = {}
    for group in clusters(set(owned)):
        groups.append([])
        sink |= dict.fromkeys(group, groups[-1])
    for use in _uses(flow, schedule, tensors, owned):
        sink[owned[use.tensor]].append(use)
    for uses in groups:
        if len({use.tensor for use in uses}) > 1:
            yield from _check_group(uses, tensors)


def _uses(
    flow: Flow, schedule: Sequence[Sequence[Instruction]], tensors: Sequence[Tensor], owned: Sequence[Region]
) -> Iterator[Use]:
    """Every read and write in order. A tensor that must outlast a stretch is written before it and read after it."""

    def whole(indices: Sequence[int], writes: bool) -> Iterator[Use]:
        return (Use(index, owned[index], writes, tensors[index].site) for index in indices)

    inputs = [index for index, tensor in enumerate(tensors) if tensor.role in ("argument", "constant")]
    entering, leaving = _carried(flow, schedule, tensors)
    yield from whole(inputs, True)
    for block, ops in enumerate(schedule):
        yield from whole(entering[block], False)
        yield from whole(entering[block], True)
        for op in ops:
            form, placement, writes = op.form, op.placement, []
            for access, address, index, written in zip(form.accesses, *placement[:2], form.written):
                region = Region.of_access(access, address, tensors[index])
                if not written or not access.is_static or _keeps_part_of_dst(form):
                    yield Use(index, region, False, op.site)
                if written:
                    writes.append(Use(index, region, True, op.site))
            yield from writes
        yield from whole(leaving[block], False)
    yield from whole(inputs, False)


def _keeps_part_of_dst(form: Form) -> bool:
    merging = form.kind in ("tensor_copy_predicated", "nc_stream_shuffle") or form.options.get("oob_mode") == "skip"
    return bool(merging or form.options.get("accumulate") or form.options.get("dst_rmw_op"))


def _carried(
    flow: Flow, schedule: Sequence[Sequence[Instruction]], tensors: Sequence[Tensor]
) -> tuple[list[list[int]], list[list[int]]]:
    """For the first and for the last block of each loop, the tensors that it uses and that outlive a trip."""
    used = [{index for op in ops for index in op.placement.tensors} for ops in schedule]
    last = {index: block for block, indices in enumerate(used) for index in indices}
    first = {index: block for block, indices in reversed(list(enumerate(used))) for index in indices}
    entering: list[list[int]] = [[] for _ in schedule]
    leaving: list[list[int]] = [[] for _ in schedule]
    for head, tail in flow.loops():
        inside = {number // 2 for kind, number in flow.outline[head:tail] if kind == "barrier"}
        for index in sorted(set().union(*used[head : tail + 1])):
            allocated_outside = tensors[index].role != "spill" and tensors[index].loop not in inside
            if allocated_outside or first[index] < head or last[index] > tail:
                entering[head].append(index)
                leaving[tail].append(index)
    return entering, leaving


def _check_group(uses: Sequence[Use], tensors: Sequence[Tensor]) -> Iterator[Diagnostic]:
    """Each cell holds the time of its last write: by any tensor, by one that is not pinned, and by each live one."""
    shape, indices = grid(list({use.region for use in uses}))
    anyone, unpinned = np.zeros((2, *shape), np.int32)
    own: dict[int, NDArray[np.int32]] = {}
    ends = {use.tensor: time for time, use in enumerate(uses, 1)}
    for time, use in enumerate(uses, 1):
        cells, pinned = indices[use.region], tensors[use.tensor].role == "pinned"
        if use.writes:
            if use.tensor not in own:
                own[use.tensor] = np.zeros(shape, np.int32)
            own[use.tensor][cells] = anyone[cells] = time
            if not pinned:
                unpinned[cells] = time
        elif use.tensor in own:
            mine, others = own[use.tensor][cells], (unpinned if pinned else anyone)[cells]
            if (lost := others[(others > mine) & (mine > 0)]).size:
                yield _overlap(use, uses[int(lost.max()) - 1], tensors)
        if ends[use.tensor] == time:
            own.pop(use.tensor, None)


def _overlap(read: Use, write: Use, tensors: Sequence[Tensor]) -> Diagnostic:
    victim, other = (
        f"`{tensors[t].display_name}` (t{t}, at {tensors[t].address})" for t in (read.tensor, write.tensor)
    )
    message = f"{victim} is still needed, but {other} has overwritten some of its bytes in {read.region.space}"
    return diagnose("trn-overlap", read.site, message, notes=[f"that happens at {write.site}"])
