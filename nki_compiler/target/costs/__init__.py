"""The cost model of each instruction on each device, shared by the scheduler and the timing simulation."""

from __future__ import annotations

from nki_compiler.target.costs.cost import Cost, Transfer
from nki_compiler.target.costs.parameters import PARAMETERS, Parameters
from nki_compiler.target.costs.rows import ROWS
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Form

__all__ = ["PARAMETERS", "ROWS", "Cost", "Parameters", "Transfer", "cost_of"]


def cost_of(form: Form, device: Device) -> Cost:
    """The cost of a form of either dialect whose engine is selected. A run-time count is taken as 1."""
    cost: Cost | None = form.memo.get((Cost, device))
    if cost is None:
        row, table = ROWS.get((form.kind, form.engine)), PARAMETERS[device]
        if row is None:
            raise ValueError(f"{form.kind} has no cost on the engine {form.engine!r}, which cannot run it")
        cost = row.cost(form, table, device.clock_ghz.get(form.engine, 1.0))
        cost = form.memo[Cost, device] = cost if row.measured and table.measured else _as_assumed(cost)
    return cost


def _as_assumed(cost: Cost) -> Cost:
    throttled, misaligned = (other and _as_assumed(other) for other in (cost.throttled, cost.misaligned))
    return cost._replace(measured=False, throttled=throttled, misaligned=misaligned)
