"""Reorder instructions to satisfy the `depends_on` and `with_schedule` edges that point forward in program order."""

from __future__ import annotations

import heapq

from xdsl.ir import Operation

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import blocks_of, ops_of, set_ops
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import Device


class ApplyEdgesPass(NkiPass):
    """Move an instruction, with everything that depends on it, after the later instructions that it is ordered after.

        nki.memset(dst = %a ...) after [1]      nki.memset(dst = %b ...) label 1
        nki.memset(dst = %b ...) label 1    ->  nki.memset(dst = %a ...) after [1]

    After this pass, every edge points backward in program order.
    """

    name = "apply-edges"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        if not _with_forward_edges(core):
            return
        from nki_compiler.passes.analysis.dependences import straight_runs  # a check of most kernels never needs it

        for block in blocks_of(core):
            set_ops(block, [op for run in straight_runs(ops_of(block)) for op in _topologically_sorted(run)])
        for op in _with_forward_edges(core):
            message = "this instruction is ordered after a later one that cannot come before it"
            report(diagnose("impossible-order", op.site, message))


def _with_forward_edges(core: nki.CoreOp) -> list[nki.Instruction]:
    """The instructions that are ordered after a later instruction."""
    later: set[int] = set()
    found = []
    for op in reversed(nki.instructions_of(core.block)):
        if later and later.intersection((*op.get("after", ()), *op.get("follows", ()))):
            found.append(op)
        if "label" in op.properties:
            later.add(op.get("label"))
    return found[::-1]


def _topologically_sorted(run: list[Operation]) -> list[Operation]:
    """Sort a run topologically, keeping program order where possible. A run with a cycle is left unchanged."""
    from nki_compiler.passes.analysis.dependences import declares_fixed_buffer, dependences

    if len(run) == 1:
        return run
    ops = [op for op in run if not declares_fixed_buffer(op)]
    found = dependences(ops)
    unmet = [found.of(position) for position in range(len(ops))]
    successors: list[list[int]] = [[] for _ in ops]
    for position, needs in enumerate(unmet):
        for need in needs:
            successors[need].append(position)
    ready, order = [position for position, needs in enumerate(unmet) if not needs], []
    while ready:
        position = heapq.heappop(ready)
        order.append(ops[position])
        for successor in successors[position]:
            unmet[successor].remove(position)
            if not unmet[successor]:
                heapq.heappush(ready, successor)
    return [*filter(declares_fixed_buffer, run), *order] if len(order) == len(ops) else run
