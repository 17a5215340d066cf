"""Load the Scalar engine's tables, as seldom as can be."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache

from nki_compiler.dialects import trn
from nki_compiler.dialects.attributes import SiteAttr
from nki_compiler.dialects.building import ops_of, set_ops
from nki_compiler.passes.base import TrnPass
from nki_compiler.target.activation_tables import TABLES, tables_for
from nki_compiler.target.devices import Device


@dataclass(frozen=True)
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
        ops = ops_of(core.block)
        planner = _Planner()
        needs = cache(tables_for)
        for index, op in enumerate(ops):
            form = op.properties["form"].data
            if form.engine != "scalar":
                continue
            if tables := needs(form):
                planner.need(tables, index, op.site_attr)
            elif form.kind == "barrier" and form.options["number"] % 2:
                planner.leave_loop()
            elif form.kind == "barrier":
                while index and type(ops[index - 1]) is trn.BarrierOp:
                    index -= 1
                planner.enter_loop(index)
        loads = {run.position: run for run in planner.runs if run.loads}
        if not loads:
            return
        output = []
        for index, op in enumerate(ops):
            if index in loads:
                form = trn.ActTableLoadOp.make_form(table=loads[index].table(), engine="scalar")
                output.append(trn.ActTableLoadOp.new(form, loads[index].site))
            if type(op) is not trn.ActTableLoadOp:
                output.append(op)
        set_ops(core.block, output)


@dataclass
class _Run:
    """Instructions in a row that one set serves."""

    tables: frozenset[str]
    position: int
    site: SiteAttr
    loads: bool = True
    """False if the set is there already: from before the loop, or from the trip before."""
    same_as: _Run | None = None
    """The run outside the loop that this one must agree with."""

    def table(self) -> str:
        return self.same_as.table() if self.same_as else next(name for name in TABLES if name in self.tables)


@dataclass
class _Body:
    position: int
    runs: list[_Run | None] = field(default_factory=list)
    """None stands for a loop after which the loaded set is not known."""


class _Planner:
    def __init__(self) -> None:
        self.runs: list[_Run] = []
        self._open = [_Body(0)]

    def need(self, tables: frozenset[str], position: int, site: SiteAttr) -> _Run:
        runs = self._open[-1].runs
        run = runs[-1] if runs else None
        if run is not None and not run.tables.isdisjoint(tables):
            run.tables &= tables
            return run
        run = _Run(tables, position, site)
        runs.append(run)
        self.runs.append(run)
        return run

    def enter_loop(self, position: int) -> None:
        self._open.append(_Body(position))

    def leave_loop(self) -> None:
        if len(self._open) == 1 or not (body := self._open.pop()).runs:
            return
        first, last = body.runs[0], body.runs[-1]
        if first is None or last is None or first.tables.isdisjoint(last.tables):
            self._open[-1].runs.append(None)
        else:
            first.loads = False
            first.same_as = last.same_as = self.need(first.tables & last.tables, body.position, first.site)
