"""Simulates the kernel calls of a process under `nkic exec`, and logs each with its estimated time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.api.kernel import Kernel
from nki_compiler.api.program import Program
from nki_compiler.api.simulation import simulate_call
from nki_compiler.api.simulation_options import simulating_with
from nki_compiler.cli.building.units import describe_call
from nki_compiler.cli.errors import diagnostics_of
from nki_compiler.cli.executing.log import LoggedCall
from nki_compiler.cli.executing.settings import ExecSettings
from nki_compiler.diagnostics import CompileError, DeviceError
from nki_compiler.target.limits import Limits
from nki_compiler.tracer import definition_site

__tracebackhide__ = True

_TIMES_NS: WeakKeyDictionary[ModuleOp, float] = WeakKeyDictionary()
"""The estimate of each program, by its module. Calls that share a cached program are timed once."""


def simulate_and_log(settings: ExecSettings, kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    call = LoggedCall(definition_site(kernel.function).file, describe_call(kernel, args, kwargs))

    def estimate(program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        nonlocal call
        call = call._replace(target=program.target + f" lnc {program.lnc}" * (program.lnc > 1))
        with suppress(ValueError, CompileError, DeviceError):  # the run reports a fault; an estimate is optional
            if program.module not in _TIMES_NS:
                _TIMES_NS[program.module] = program.profile(*args, kwargs=kwargs).time_ns
            call = call._replace(time_ns=_TIMES_NS[program.module])

    options: dict[str, Any] = {"target": settings.target, "sanitize": settings.sanitize or None, "seed": settings.seed}
    try:
        with simulating_with(estimate, limits=Limits(**settings.limits), **options):
            result = simulate_call(kernel, args, kwargs)
    except (CompileError, DeviceError) as error:
        codes = dict.fromkeys(each.code for each in diagnostics_of(error) if each.severity == "error")
        call._replace(time_ns=None, failure=", ".join(codes)).append_to(settings.log)
        raise error.with_traceback(None) from None  # the diagnostics locate the fault, and nkic's frames add nothing
    except Exception as error:
        call._replace(time_ns=None, failure=type(error).__name__).append_to(settings.log)
        raise
    call.append_to(settings.log)
    return result
