"""The points of a sweep, and the task that times one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from nki_compiler.cli.cases import Case
from nki_compiler.cli.data import profile_of
from nki_compiler.cli.faults import Fault, diagnostics_of
from nki_compiler.cli.inputs import recording_inputs
from nki_compiler.cli.options import assignments, target_names
from nki_compiler.cli.selection import one_target
from nki_compiler.cli.sessions import session_of
from nki_compiler.cli.specs import Spec
from nki_compiler.cli.tasks import Task
from nki_compiler.diagnostics import CompileError, DeviceError, Diagnostic
from nki_compiler.diagnostics.suppression import without_ignored
from nki_compiler.target.devices import device_named

MAX_POINTS = 100_000


@dataclass
class Timing:
    """What came of one point. Without a time, its diagnostics say why."""

    time_ns: float | None = None
    cycles: float | None = None
    lnc: int | None = None
    tensors: dict[str, str] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    inputs: list[str] | None = None
    """The user's files that went into it. None if it should not be kept, as when its worker died."""


@dataclass(frozen=True)
class SweepTask(Task[Timing]):
    data_seed: int

    def run(self) -> Timing:
        timing = Timing()
        with session_of(self.case) as session, recording_inputs() as inputs:
            try:
                subject = session.subject()
                program = subject.compile(one_target(subject.case))
                timing.lnc = program.lnc
                timing.tensors = {name: str(spec) for name, spec in program.arguments.items()}
                timing.diagnostics += program.diagnostics
                profile = profile_of(program, subject.arguments(program), self.data_seed, timing.notes.append)
                timing.time_ns, timing.cycles = profile.time_ns, profile.cycles
            except (CompileError, DeviceError, Fault) as error:
                timing.diagnostics += diagnostics_of(error)
        timing.diagnostics = without_ignored(timing.diagnostics)
        timing.notes += session.notes
        # A failure to load may be for want of a file, whose coming no list of inputs would show.
        if not any(
            each.code in ("file-failed", "python-error", "cannot-read", "bad-argument") for each in timing.diagnostics
        ):
            timing.inputs = sorted(inputs | {str(self.case.file)})
        return timing

    def failed(self, diagnostics: list[Diagnostic]) -> Timing:
        return Timing(diagnostics=diagnostics)


def grid(case: Case, words: Iterable[str], targets: tuple[str, ...]) -> list[Case]:
    """A case for each combination of the values of `-p NAME=V1,V2`, in which the last name changes fastest."""
    axes = {name: _values(name, text) for name, text in assignments("-p", words).items()}
    targets = target_names(axes.pop("target", targets)) or (one_target(case) or device_named().name,)
    cores = axes.pop("lnc", None)
    if cores and not {*cores} <= {"1", "2"}:
        raise Fault("bad-option", f"`-p lnc` takes 1 and 2, not {', '.join(cores)}")
    settings = [
        replace(
            case.settings, targets=(target,), lnc=int(lnc) if lnc else case.settings.lnc, python_path=(), data_files=()
        )
        for target in targets
        for lnc in cores or [""]
    ]
    if len(settings) * math.prod(map(len, axes.values())) > MAX_POINTS:
        raise Fault("bad-option", f"the grid has over {MAX_POINTS:,} points", help="sweep fewer values at a time")
    specs = [[Spec.of(text, Path.cwd()) for text in texts] for texts in axes.values()]
    return [
        replace(case.under(setting), point=dict(zip(axes, values)))
        for setting in settings
        for values in itertools.product(*specs)
    ]


_CLOSERS: Mapping[str, str] = {"(": ")", "[": "]", "{": "}", "'": "'", '"': '"'}


def _values(name: str, text: str) -> list[str]:
    """The parts between the commas that stand outside brackets and quotes."""
    values, awaited = [""], [""]
    for character in text:
        if character == "," and len(awaited) == 1:
            values.append("")
            continue
        if character == awaited[-1]:
            awaited.pop()
        elif character in _CLOSERS and awaited[-1] not in ("'", '"'):
            awaited.append(_CLOSERS[character])
        values[-1] += character
    found = list(dict.fromkeys(value.strip() for value in values if value.strip()))
    if len(awaited) > 1 or not found:
        fault = f"lacks a closing {awaited[-1]}" if found else "has no values"
        raise Fault("bad-argument", f"`-p {name}={text}` {fault}", help="write -p NAME=V1,V2,...")
    return found
