"""Insert as few loads of the Scalar engine's activation tables as possible."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache

from nki_compiler.dialects import trn
from nki_compiler.dialects.attributes import SiteAttr
from nki_compiler.dialects.building import set_ops
from nki_compiler.dialects.encoding import tables_for
from nki_compiler.dialects.trn.cfg import BarrierRole, ControlFlowGraph
from nki_compiler.passes.base import TrnPass
from nki_compiler.target.activation_tables import TABLES
from nki_compiler.target.devices import Device


class LoadActivationTablesPass(TrnPass):
    """Put an `act_table_load` before each activation that the loaded set does not serve.

        trn.activation(..) {op = relu}
        trn.activation(..) {op = exp}
        trn.activation(..) {op = log}

    becomes

        trn.act_table_load() {table = "log_exp"}
        trn.activation(..) {op = relu}
        ...

    Each load takes the set that serves the longest run of instructions after it. A loop whose body can end with the
    set that it starts with has that set loaded before its entry, so that it is there after any number of trips.
    """

    name = "load-activation-tables"

    def run_on_core(self, core: trn.CoreOp, device: Device) -> None:
        ops = core.sequence()
        planner = _Planner()
        needs = cache(tables_for)
        for block in ControlFlowGraph(ops, "scalar").blocks:
            for index, op in enumerate(ops[block.start : block.end], block.start):
                form = op.form
                if form.engine == "scalar" and (tables := needs(form)):
                    planner.need(tables, index, op.site_attr)
            if block.barrier is None:
                continue
            if BarrierRole.of(block.barrier).is_latch:
                planner.leave_loop()
            else:
                preheader = block.end - 1
                while preheader and type(ops[preheader - 1]) is trn.BarrierOp:  # those of the other engines
                    preheader -= 1
                planner.enter_loop(preheader)
        loads = {run.position: run for run in planner.runs if run.loads}
        if not loads:
            return
        output: list[trn.Instruction] = []
        for index, op in enumerate(ops):
            if index in loads:
                form = trn.ActTableLoadOp.make_form(table=loads[index].table(), engine="scalar")
                output.append(trn.ActTableLoadOp.new(form, loads[index].site))
            if type(op) is not trn.ActTableLoadOp:
                output.append(op)
        set_ops(core.block, output)


@dataclass
class _TableRun:
    """Consecutive activations that one table set can serve. `tables` are the candidate sets."""

    tables: frozenset[str]
    position: int
    site: SiteAttr
    loads: bool = True
    """False if the set is already loaded, either before the loop or by the previous trip."""
    same_as: _TableRun | None = None
    """The run outside the loop that must choose the same set as this one."""

    def table(self) -> str:
        return self.same_as.table() if self.same_as else next(name for name in TABLES if name in self.tables)


@dataclass
class _LoopBody:
    """The runs in the body of a loop, or at the top level. A load hoisted out of the loop goes at `position`."""

    position: int
    runs: list[_TableRun | None] = field(default_factory=list)
    """None stands for an inner loop after which the loaded set is unknown."""


class _Planner:
    """Groups activations greedily into runs. Feed it the activations and loop boundaries in program order."""

    def __init__(self) -> None:
        self.runs: list[_TableRun] = []
        self._open = [_LoopBody(0)]

    def need(self, tables: frozenset[str], position: int, site: SiteAttr) -> _TableRun:
        runs = self._open[-1].runs
        run = runs[-1] if runs else None
        if run is not None and not run.tables.isdisjoint(tables):
            run.tables &= tables
            return run
        run = _TableRun(tables, position, site)
        runs.append(run)
        self.runs.append(run)
        return run

    def enter_loop(self, position: int) -> None:
        self._open.append(_LoopBody(position))

    def leave_loop(self) -> None:
        if len(self._open) == 1 or not (body := self._open.pop()).runs:
            return
        first, last = body.runs[0], body.runs[-1]
        if first is None or last is None or first.tables.isdisjoint(last.tables):
            self._open[-1].runs.append(None)
        else:
            first.loads = False
            first.same_as = last.same_as = self.need(first.tables & last.tables, body.position, first.site)
