"""`nkic run --capture`, which shows or saves the values that a line writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from nki_compiler.api.arrays import Array
from nki_compiler.api.errors import UsageError
from nki_compiler.api.program import Program
from nki_compiler.backends.reference.capture import Capture, CapturedValue
from nki_compiler.cli.building.units import Arguments
from nki_compiler.cli.errors import CommandError
from nki_compiler.cli.running.results import run_watched
from nki_compiler.diagnostics import DeviceError


class Captured(NamedTuple):
    arrays: dict[str, Array]
    """The values in order, under names such as `line21.core0.trip2.scores`."""
    fault: DeviceError | None
    """The fault that ended the run, after the values were written."""


def capture_line(program: Program, arguments: Arguments, place: str) -> Captured:
    """Capture the values of `place`, which is LINE or FILE:LINE."""
    file, _, line = place.rpartition(":")
    if not line.isdecimal():
        raise CommandError("bad-option", f"--capture takes LINE or FILE:LINE, not {place!r}", help="give a line number")
    capture, fault = Capture(int(line), file or None), None
    try:
        run_watched(program, arguments, capture)
    except UsageError as error:
        help = "name a line of the kernel's file, or one of another file as FILE:LINE"
        raise CommandError("bad-option", str(error), help=help) from None
    except DeviceError as error:
        fault = error
    records = capture.records
    return Captured(dict(zip(_names(records, program.ranks), (record.value for record in records))), fault)


def _names(records: list[CapturedValue], ranks: int) -> Iterator[str]:
    """A name for each record. Names that would repeat, as in a Python loop, end with a count."""
    names = []
    for record in records:
        rank, trips = [f"rank{record.rank}"] * (ranks > 1), (f"trip{trip}" for trip in record.trips)
        names.append(".".join([f"line{record.line}", *rank, f"core{record.core}", *trips, record.name]))
    totals, seen = Counter(names), Counter[str]()
    for name in names:
        yield f"{name}.{seen[name]}" if totals[name] > 1 else name
        seen[name] += 1
