"""Warn of what the range analysis proves to go wrong."""

from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of, ops_of
from nki_compiler.passes.analysis.ranges import Interval, Ranges, Trip
from nki_compiler.passes.analysis.scalars import has_scalars
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.extents import extent_of, reach_of
from nki_compiler.passes.verify.messages import described, name_of
from nki_compiler.passes.verify.walking import instructions_of
from nki_compiler.target.alu import wrap
from nki_compiler.target.devices import PARTITION_PITCH, Device
from nki_compiler.target.forms import Access


@dataclass(frozen=True)
class VerifyRangesPass(NkiPass):
    """Warn of an offset that must leave its tensor, of arithmetic that must wrap, and of a division by zero.

    nki.for %i = %zero to %five step 1 {
      nki.dma_copy(..., src = %four_rows f32[0 | 1:8] + scalar %i * 32)        warning: on the trip i = 4
    }
    """

    name = "verify-ranges"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        if not has_scalars(ops_of(core.block)):
            return
        ranges = Ranges(core)
        for op, (trip, value) in ranges.wraps:
            width = nki.width_of(op.results[0])
            wrapped = f" and wraps to {wrap(value.low, width)}" if value.low == value.high else " and wraps"
            message = f"{_when(trip)}the result is {_shown(value)}, which does not fit int{width}{wrapped}"
            report(diagnose("scalar-must-wrap", op.site, message))
        for op, trip in ranges.zero_divisions:
            report(diagnose("scalar-zero-divisor", op.site, f"{_when(trip)}the divisor is 0"))
        for op, form in instructions_of(core.block):
            if form.scalar_count and form.options.get("oob_mode") != "skip":
                _check_offsets(op, ranges)


def _when(trip: Trip) -> str:
    if len(trip.variables) > 1:
        return f"when the loop variables are {trip.variables}, "
    return f"when the loop variable is {trip.variables[0]}, " if trip.variables else ""


def _shown(value: Interval) -> str:
    return str(value.low) if value.low == value.high else f"between {value.low} and {value.high}"


def _legal_indices(access: Access, buffer: SSAValue, offset: int, step: int) -> Interval:
    """The indices that keep all of an access inside its buffer. Its low end may lie above its high end."""
    reach, (size, lowest, highest) = reach_of(access), extent_of(buffer)
    below, above = -offset - reach.start, size - offset - reach.end
    if access.on_chip and not step % PARTITION_PITCH:
        below, above = lowest - reach.first_partition, highest - 1 - reach.last_partition
        step //= PARTITION_PITCH
    if step < 0:
        below, above, step = -above, -below, -step
    return Interval(-(-below // step), above // step)


def _check_offsets(op: Any, ranges: Ranges) -> None:
    scalars = list(op.scalars)
    for (role, access), buffer, offset in zip(op.form.operands(), operands_of(op), op.offsets):
        if access.scalar_count and not access.slots and access.dynamic.step:
            legal = _legal_indices(access, buffer, offset, access.dynamic.step)
            for trip, value in () if legal.holds(ranges.interval(scalars[0])) else ranges.witnesses(scalars[0], op):
                if legal.misses(value) or legal.low > legal.high:
                    inside = f"only {legal.low} to {legal.high} stay" if legal.low <= legal.high else "no offset stays"
                    name = name_of(buffer, op.site)
                    message = f"{_when(trip)}the offset of {role} is {_shown(value)}, but {inside} inside {name}"
                    report(diagnose("offset-must-stray", op.site, message, notes=[described(buffer, op.site)]))
                    break
        del scalars[: access.scalar_count]
