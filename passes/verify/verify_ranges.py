"""The `verify-ranges` pass, which warns of run-time errors that the range analysis proves."""

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of
from nki_compiler.passes.analysis.ranges import Interval, Ranges, Trip
from nki_compiler.passes.analysis.scalars import uses_scalars
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.extents import legal_indices
from nki_compiler.passes.verify.messages import describe_buffer, name_of
from nki_compiler.target.alu import wrap
from nki_compiler.target.devices import Device


class VerifyRangesPass(NkiPass):
    """Warn of an out-of-bounds offset, an overflow or a division by zero that is certain to happen.

    nki.for %i = %zero to %five step 1 {
      nki.dma_copy(..., src = %four_rows f32[0 | 1:8] + scalar %i * 32)        warning: on the trip i = 4
    }
    """

    name = "verify-ranges"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        if not uses_scalars(core):
            return
        ranges = Ranges(core)
        for op, (trip, value) in ranges.wraps:
            width = nki.width_of(op.results[0])
            wrapped = f" and wraps to {wrap(value.low, width)}" if value.low == value.high else " and wraps"
            message = (
                f"{_trip_clause(trip)}the result is {_format_interval(value)}, which does not fit int{width}{wrapped}"
            )
            report(diagnose("scalar-must-wrap", op.site, message))
        for op, trip in ranges.zero_divisions:
            report(diagnose("scalar-zero-divisor", op.site, f"{_trip_clause(trip)}the divisor is 0"))
        for instruction in nki.instructions_of(core.block):
            form = instruction.form
            if form.scalar_count and form.options.get("oob_mode") != "skip":
                _check_offsets(instruction, ranges)


def _trip_clause(trip: Trip) -> str:
    if len(trip.variables) > 1:
        return f"when the loop variables are {trip.variables}, "
    return f"when the loop variable is {trip.variables[0]}, " if trip.variables else ""


def _format_interval(value: Interval) -> str:
    return str(value.low) if value.low == value.high else f"between {value.low} and {value.high}"


def _check_offsets(op: nki.Instruction, ranges: Ranges) -> None:
    scalars = list(op.scalars)
    for (role, access), buffer, offset in zip(op.form.operands(), operands_of(op), op.offsets):
        if access.scalar_count and not access.slots and access.dynamic and access.dynamic.step:
            legal = legal_indices(access, buffer, offset, access.dynamic.step)
            for trip, value in () if legal.holds(ranges.interval(scalars[0])) else ranges.witnesses(scalars[0], op):
                if legal.misses(value) or legal.low > legal.high:
                    inside = f"only {legal.low} to {legal.high} stay" if legal.low <= legal.high else "no offset stays"
                    name, index = name_of(buffer, op.site), _format_interval(value)
                    message = f"{_trip_clause(trip)}the offset of {role} is {index}, but {inside} inside {name}"
                    report(diagnose("offset-must-stray", op.site, message, notes=[describe_buffer(buffer, op.site)]))
                    break
        del scalars[: access.scalar_count]
