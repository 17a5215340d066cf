"""Simulates one call of a kernel: traces it, compiles it unless its program is cached, and runs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from nki_compiler.api.definition import KernelDefinition
from nki_compiler.api.driver import compile_function, new_pipeline
from nki_compiler.api.program import Program
from nki_compiler.api.program_cache import ProgramCache
from nki_compiler.api.simulation_options import current_options
from nki_compiler.api.torch_interop import process_group
from nki_compiler.diagnostics import warn
from nki_compiler.pipeline import Goal

_SIMULATED_PROGRAMS = ProgramCache()


def simulate_call(kernel: KernelDefinition, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Trace a kernel for one call, compile the trace unless its program is cached, warn, and run it.

    Every simulated call comes here: `nki.simulate`, the older launchers, and direct calls under `nkic exec`.
    """
    options = current_options()
    with new_pipeline(True, options.limits, ()) as pipeline:
        ranks = group.get_world_size() if (group := process_group()) else 1
        goal = Goal.COMPLETE if options.sanitize or options.seed is not None or options.listeners else Goal.PLAIN_RUN
        compilation = compile_function(
            kernel,
            args,
            kwargs,
            options.target,
            None,
            pipeline,
            may_peek=True,
            ranks=ranks,
            goal=goal,
            cache=_SIMULATED_PROGRAMS,
        )
        program = compilation.result()
        for diagnostic in program.diagnostics:
            warn(diagnostic)
        return run_call(program, args, kwargs)


def run_call(program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Run the program of a simulated call with the current options, after telling their listeners."""
    options = current_options()
    for listener in options.listeners:
        listener(program, args, kwargs)
    return program.run(*args, kwargs=kwargs, sanitize=options.sanitize, seed=options.seed)
