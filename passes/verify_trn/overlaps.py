"""Checks the memory allocation: a tensor may not overwrite live bytes of another, unless the kernel pinned both.

Liveness is tracked for each byte, so a new tile may reuse the dead part of a tile whose other bytes are still live.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nki_compiler.diagnostics import Diagnostic, Site, diagnose
from nki_compiler.dialects.traits import MaskedWrite
from nki_compiler.dialects.trn import BarrierOp, Instruction, Tensor
from nki_compiler.passes.verify_trn.control_flow import ControlFlowGraph
from nki_compiler.passes.verify_trn.regions import Region, alias_groups, compress_coordinates
from nki_compiler.target.forms import Form

Schedule: TypeAlias = Sequence[Sequence[Instruction]]
"""The instructions of each basic block, in an order that the semaphores allow."""


class TensorAccess(NamedTuple):
    """A read or a write of a region of one tensor."""

    tensor: int
    region: Region
    is_write: bool
    site: Site


def check_overlaps(cfg: ControlFlowGraph, schedule: Schedule, tensors: Sequence[Tensor]) -> Iterator[Diagnostic]:
    """Check one schedule. In a module without races, all schedules give the same result."""
    allocations = [Region.of_tensor(tensor) for tensor in tensors]
    groups: list[list[TensorAccess]] = []
    group_of: dict[Region, list[TensorAccess]] = {}
    for regions in alias_groups(set(allocations)):
        groups.append([])
        group_of |= dict.fromkeys(regions, groups[-1])
    for access in _accesses(cfg, schedule, tensors, allocations):
        group_of[allocations[access.tensor]].append(access)
    for accesses in groups:
        if len({access.tensor for access in accesses}) > 1:
            yield from _check_group(accesses, tensors)


def _accesses(
    cfg: ControlFlowGraph, schedule: Schedule, tensors: Sequence[Tensor], allocations: Sequence[Region]
) -> Iterator[TensorAccess]:
    """Yield every read and write in order.

    An input must stay live for the whole kernel, and a loop-carried tensor for its whole loop. Each gets an artificial
    write of all its bytes at the start of that range, and an artificial read at its end.
    """

    def artificial(indices: Sequence[int], is_write: bool) -> Iterator[TensorAccess]:
        return (TensorAccess(index, allocations[index], is_write, tensors[index].site) for index in indices)

    inputs = [index for index, tensor in enumerate(tensors) if tensor.role in ("argument", "constant")]
    live_in, live_out = _loop_carried_tensors(cfg, schedule, tensors)
    yield from artificial(inputs, is_write=True)
    for block, ops in enumerate(schedule):
        yield from artificial(live_in[block], is_write=False)
        yield from artificial(live_in[block], is_write=True)
        for op in ops:
            form, placement, writes = op.form, op.placement, []
            operands = zip(form.accesses, placement.addresses, placement.tensors, form.written)
            for access, address, index, written in operands:
                region = Region.of_access(access, address, tensors[index])
                if not written or not access.is_static or _preserves_old_contents(form):
                    yield TensorAccess(index, region, False, op.site)
                if written:
                    writes.append(TensorAccess(index, region, True, op.site))
            yield from writes
        yield from artificial(live_out[block], is_write=False)
    yield from artificial(inputs, is_write=False)


def _preserves_old_contents(form: Form) -> bool:
    """Whether the result depends on what the destination held before, so that the write counts as a read too."""
    is_partial = MaskedWrite.of(form) or form.options.get("oob_mode") == "skip"
    return bool(is_partial or form.options.get("accumulate") or form.options.get("dst_rmw_op"))


def _loop_carried_tensors(
    cfg: ControlFlowGraph, schedule: Schedule, tensors: Sequence[Tensor]
) -> tuple[list[list[int]], list[list[int]]]:
    """The tensors that a loop uses and that outlive one trip, listed under its header block and under its latch."""
    used = [{index for op in ops for index in op.placement.tensors} for ops in schedule]
    last_use = {index: block for block, indices in enumerate(used) for index in indices}
    first_use = {index: block for block, indices in reversed(list(enumerate(used))) for index in indices}
    live_in: list[list[int]] = [[] for _ in schedule]
    live_out: list[list[int]] = [[] for _ in schedule]
    for header, latch in cfg.loops():
        # The barriers of loop n have the numbers 2n and 2n + 1.
        nest = {number // 2 for op_class, number in cfg.terminators[header:latch] if op_class is BarrierOp}
        for index in sorted(set().union(*used[header : latch + 1])):
            allocated_outside = tensors[index].role != "spill" and tensors[index].loop not in nest
            if allocated_outside or first_use[index] < header or last_use[index] > latch:
                live_in[header].append(index)
                live_out[latch].append(index)
    return live_in, live_out


def _check_group(accesses: Sequence[TensorAccess], tensors: Sequence[Tensor]) -> Iterator[Diagnostic]:
    """Report each read of a cell that another tensor has written since the reader's own tensor did.

    The tables hold the time of each cell's last write: by any tensor, by any unpinned one, and by each live tensor.
    """
    shape, indices = compress_coordinates(list({access.region for access in accesses}))
    by_any, by_unpinned = np.zeros((2, *shape), np.int32)
    by_tensor: dict[int, NDArray[np.int32]] = {}
    last_use = {access.tensor: time for time, access in enumerate(accesses, 1)}
    for time, access in enumerate(accesses, 1):
        cells, pinned = indices[access.region], tensors[access.tensor].role == "pinned"
        if access.is_write:
            if access.tensor not in by_tensor:
                by_tensor[access.tensor] = np.zeros(shape, np.int32)
            by_tensor[access.tensor][cells] = by_any[cells] = time
            if not pinned:
                by_unpinned[cells] = time
        elif access.tensor in by_tensor:
            own, others = by_tensor[access.tensor][cells], (by_unpinned if pinned else by_any)[cells]
            if (overwrites := others[(others > own) & (own > 0)]).size:
                yield _overlap_diagnostic(access, accesses[int(overwrites.max()) - 1], tensors)
        if last_use[access.tensor] == time:
            by_tensor.pop(access.tensor, None)


def _overlap_diagnostic(read: TensorAccess, write: TensorAccess, tensors: Sequence[Tensor]) -> Diagnostic:
    live, other = (f"`{tensors[t].display_name}` (t{t}, at {tensors[t].address})" for t in (read.tensor, write.tensor))
    message = f"{live} is still needed, but {other} has overwritten some of its bytes in {read.region.space}"
    return diagnose("trn-overlap", read.site, message, notes=[f"the bytes are overwritten at {write.site}"])
