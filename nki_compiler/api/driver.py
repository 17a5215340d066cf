"""The compiler driver: it traces a function or parses IR, and runs the pipeline on the module.

A check of a function needs no `Program`, no parser and no `trn` dialect, so those are imported on first use.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.api.arrays import Array, Inputs
from nki_compiler.api.definition import KernelDefinition
from nki_compiler.api.errors import UsageError
from nki_compiler.api.logical_cores import check_device_setting, core_count
from nki_compiler.api.narrowing import trace_narrowed
from nki_compiler.api.own_nki import reject_vendor_kernel
from nki_compiler.api.program_cache import CacheKey, ProgramCache
from nki_compiler.diagnostics import CompileError, Diagnostic, collecting, report
from nki_compiler.diagnostics.allowing import allowed_by_environment, allowed_codes
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import ops_of
from nki_compiler.dialects.snapshot import Restorable, Snapshot
from nki_compiler.frontends import FRONTENDS
from nki_compiler.pipeline import STAGES, Goal, Pipeline, Plugin
from nki_compiler.pipeline.gc_pause import gc_paused
from nki_compiler.target.devices import Device, device_named
from nki_compiler.target.limits import Limits
from nki_compiler.target.topology import MAX_RANKS
from nki_compiler.tracer import Traced, trace
from nki_compiler.tracer.arguments import Call, bind

if TYPE_CHECKING:
    from nki_compiler.api.program import Program


class Compilation(NamedTuple):
    """The outcome of a compile: the diagnostics, and the program if it succeeded and its goal needs one."""

    program: Program | None
    diagnostics: list[Diagnostic]
    exception: BaseException | None = None
    """The exception that the kernel's Python raised, if any."""

    def result(self) -> Program:
        """Return the program, or raise the exception that explains why there is none."""
        if self.program is not None:
            return self.program
        if self.exception is None or isinstance(self.exception, CompileError | SystemExit):
            raise CompileError(self.diagnostics)
        if len(self.diagnostics) > 1:
            self.exception.add_note(f"All that was found up to here:\n\n{CompileError(self.diagnostics)}")
        raise self.exception


@contextmanager
def new_pipeline(
    optimize: int, limits: Limits | None, passes: Sequence[Plugin], allow: Iterable[str] = ()
) -> Iterator[Pipeline]:
    """Yield a pipeline with these options. Inside the block, diagnostics are collected and the GC is paused."""
    for stage, _ in passes:
        if stage not in STAGES:
            raise UsageError(f"unknown stage {stage!r}; the stages are {', '.join(STAGES)}")
    try:
        allowed = allowed_codes(allow or ()) | allowed_by_environment()
    except ValueError as error:
        raise UsageError(str(error)) from None
    with gc_paused(), collecting(allowed) as found:
        yield Pipeline(
            found, bool(optimize), limits or Limits(), tuple(passes), allowed=allowed, optimize_tensors=optimize == 2
        )


def _device(target: str | None) -> Device:
    try:
        return device_named(target)
    except ValueError as error:
        raise UsageError(str(error)) from None


def compile_function(
    kernel: KernelDefinition,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    target: str | None,
    lnc: int | None,
    pipeline: Pipeline,
    may_peek: bool = False,
    ranks: int | None = None,
    frontend: str | None = None,
    goal: Goal = Goal.COMPLETE,
    cache: ProgramCache | None = None,
) -> Compilation:
    """Trace and lower a kernel. With `may_peek`, its Python can read tile values while it is traced."""
    reject_vendor_kernel(kernel.function)
    device, cores, start = _device(target), core_count(kernel, lnc), time.perf_counter()
    if ranks is not None and (type(ranks) is not int or not 1 <= ranks <= MAX_RANKS):
        raise UsageError(f"ranks must be an int from 1 to {MAX_RANKS}, not {ranks!r}")
    if frontend not in (None, *FRONTENDS):
        raise UsageError(f"frontend must be {' or '.join(map(repr, FRONTENDS))}, not {frontend!r}")
    try:
        call = bind(kernel.function, args, kwargs)
    except TypeError as error:
        raise UsageError(str(error)) from None
    limits = pipeline.limits

    def trace_call(call: Call) -> Traced:
        peek = (lambda module: _evaluate_partial_trace(module, call, limits)) if may_peek else None
        bound = call.with_tensors([tensor.spec for tensor in call.tensors])
        function, edges = kernel.function, kernel.edges
        return trace(
            function,
            bound.args,
            bound.kwargs,
            device=device,
            lnc=cores,
            limits=limits,
            edges=edges,
            peek=peek,
            ranks=ranks,
            frontend=frontend,
        )

    traced = trace_narrowed(call, trace_call, limits)
    check_device_setting(kernel, traced.trace)
    key = None if cache is None or traced.failure else CacheKey.of(traced.trace, pipeline, goal)
    if cache and key and (program := cache.get(key)):
        return Compilation(program._for_call((traced.call, traced.result)), program.diagnostics)
    if traced.failure is None:
        module = traced.module
        pipeline.times["trace"] = time.perf_counter() - start
        compilation = _lower(module, pipeline, traced, goal)
        if cache and key and compilation.program:
            cache.put(key, compilation.program._for_call(None))  # without the call, whose constants may be large
        return compilation
    if traced.failure.diagnostic.code != "too-many-instructions":  # verifying a trace that long would be slow
        pipeline.run(traced.module, "traced", "verified")
    report(traced.failure.diagnostic)
    return Compilation(None, _sorted_by_location(pipeline.found), traced.failure.exception)


def _evaluate_partial_trace(module: ModuleOp, call: Call, limits: Limits) -> Array:
    """Run an unfinished trace on the reference interpreter, and return the tile that `print(tile)` asked for."""
    from nki_compiler.backends.reference import run_reference

    block = nki.cores_of(module)[0].block
    ending = block.detach_op(ops_of(block)[-1])  # it returns a tile, which the verifier would refuse
    with collecting() as found:
        if not Pipeline(found, limits=limits).run(module, "verified", "resolved"):
            raise CompileError(found)
    block.add_op(ending)
    return run_reference(module, Inputs(call.tensors, range(len(call.tensors))).detached(), limits)[0]


def compile_text(
    text: str, name: str, target: str | None, pipeline: Pipeline, goal: Goal = Goal.COMPLETE
) -> Compilation:
    """Parse IR text of either dialect, and run the stages that it has not been through yet."""
    from nki_compiler.api.ir_reader import read_module
    from nki_compiler.api.program import Program
    from nki_compiler.dialects import trn

    module = read_module(text, name, None if target is None else _device(target))
    if module is None:
        return Compilation(None, pipeline.found)
    if not (cores := trn.cores_of(module)):
        return _lower(module, pipeline, None, goal)
    from nki_compiler.passes.verify_trn import report_unloadable

    if all(core.has_streams for core in cores) or pipeline.run(module, "final"):
        report_unloadable(module)
    return Compilation(None if pipeline.has_errors else Program(module, pipeline, pipeline.found), pipeline.found)


def untrusted_findings(program: Program) -> list[Diagnostic]:
    """The races and broken limits of a program that was read as `trn` IR, or that a plugin changed at the end."""
    if program.is_trusted:
        return []
    from nki_compiler.passes.verify_trn import check_trn

    return check_trn(program.module, program.allowed)


def _lower(module: ModuleOp, pipeline: Pipeline, traced: Traced | None, goal: Goal) -> Compilation:
    if not pipeline.run(module, "traced", "verified"):
        return Compilation(None, _sorted_by_location(pipeline.found))
    if goal is Goal.DIAGNOSTICS and not (pipeline.plugins or pipeline.optimize_tensors):
        pipeline.lower(module, goal)
        return Compilation(None, _sorted_by_location(pipeline.found))
    from nki_compiler.api.program import Program

    verified: Restorable = traced.trace if traced and not pipeline.plugins else Snapshot(module)
    before_lowering = len(pipeline.found)
    if not pipeline.lower(module, goal):
        return Compilation(None, _sorted_by_location(pipeline.found))
    found, optimization_report, as_written = pipeline.found, None, None
    if pipeline.optimize_tensors:
        from nki_compiler.pipeline.optimizer import Variant, optimize

        start = time.perf_counter()
        best, optimization_report = optimize(Variant(verified, module, found[before_lowering:]), pipeline)
        as_written = verified
        verified, module, found = best.verified, best.lowered, found[:before_lowering] + best.diagnostics
        pipeline.times["-O2"] = time.perf_counter() - start
    if pipeline.obstacles:
        module = verified.restore()
    found = _sorted_by_location(found)
    call = None if traced is None else (traced.call, traced.result)
    return Compilation(Program(module, pipeline, found, verified, call, optimization_report, as_written), found)


def _sorted_by_location(found: list[Diagnostic]) -> list[Diagnostic]:
    """Sort diagnostics by source location, so that their order does not depend on the order of the passes."""
    return sorted(found, key=lambda diagnostic: (diagnostic.file, diagnostic.line, diagnostic.column))
