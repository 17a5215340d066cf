"""Honour the `depends_on` and `with_schedule` edges that point forward in program order."""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import Any

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, ops_of, set_ops
from nki_compiler.passes.analysis.dependences import blocks_of, dependences, is_fixed, straight_runs
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import Device


@dataclass(frozen=True)
class ApplyEdgesPass(NkiPass):
    """Move an instruction, and all that depends on it, behind the later ones that it names.

        nki.memset(dst = %a ...) after [1]      nki.memset(dst = %b ...) label 1
        nki.memset(dst = %b ...) label 1    ->  nki.memset(dst = %a ...) after [1]

    From here on every edge points backward.
    """

    name = "apply-edges"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        if not _waiting_for_later(core):
            return
        for block in blocks_of(core):
            set_ops(block, [op for run in straight_runs(ops_of(block)) for op in _sorted(run)])
        for op in _waiting_for_later(core):
            message = "this instruction is ordered after a later one that cannot come before it"
            report(diagnose("impossible-order", op.site, message))


def _waiting_for_later(core: nki.CoreOp) -> list[Any]:
    later: set[int] = set()
    found = []
    for op in reversed(all_ops_of(core.block)):
        if later and later.intersection((*op.get("after", ()), *op.get("follows", ()))):
            found.append(op)
        if "label" in op.properties:
            later.add(op.get("label"))
    return found[::-1]


def _sorted(run: list[Any]) -> list[Any]:
    """The run in the legal order that is nearest to program order; unchanged if its edges make a cycle."""
    if len(run) == 1:
        return run
    ops = [op for op in run if not is_fixed(op)]
    found = dependences(ops)
    unmet = [found.of(position) for position in range(len(ops))]
    followers: list[list[int]] = [[] for _ in ops]
    for position, needs in enumerate(unmet):
        for need in needs:
            followers[need].append(position)
    ready, order = [position for position, needs in enumerate(unmet) if not needs], []
    while ready:
        position = heapq.heappop(ready)
        order.append(ops[position])
        for follower in followers[position]:
            unmet[follower].remove(position)
            if not unmet[follower]:
                heapq.heappush(ready, follower)
    return [*filter(is_fixed, run), *order] if len(order) == len(ops) else run
