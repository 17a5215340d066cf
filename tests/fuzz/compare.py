"""The differential test: a kernel must give the same bits by every route, and pass the checker and the sanitizer."""

import copy
import inspect
import io
import linecache
import re
import traceback
import warnings
from contextlib import contextmanager, redirect_stdout
from types import SimpleNamespace

import nki_compiler
from fuzz.forced_optimizations import ForcedOptimizations
from nki_compiler.api.driver import compile_function, new_pipeline
from nki_compiler.api.kernel import jit
from nki_compiler.api.program_cache import ProgramCache
from nki_compiler.passes.verify_trn import check_trn, implied_waits
from nki_compiler.pipeline import Goal

FILE = "generated.py"


class Failure(Exception):
    """A failed comparison. `kind` identifies the fault, so that shrinking does not drift to a different one."""

    def __init__(self, route, kind, details):
        super().__init__(f"{route}: {kind}\n{details}")
        self.route, self.kind = route, kind


def load(source, file=FILE):
    """The `kernel`, `arguments`, `TARGET`, `LNC` and `RANKS` of a generated file."""
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    names = {"__name__": "generated"}
    exec(compile(source, file, "exec"), names)
    return SimpleNamespace(**names)


@contextmanager
def route(name):
    try:
        yield
    except Failure:
        raise
    except nki_compiler.CompileError as error:
        raise Failure(name, next(d.code for d in error.diagnostics if d.severity == "error"), error) from None
    except nki_compiler.DeviceError as error:
        raise Failure(name, error.diagnostic.code, error) from None
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1].name
        raise Failure(name, f"{type(error).__name__} in {place}", traceback.format_exc()) from None


def outcome(program, *arguments, **how):
    """For each rank, the results of a run and then the final values of its arguments.

    `arguments` holds a list for each rank, or one list for all. An array that is twice in a list stays one array.
    """
    copies = [copy.deepcopy(arguments[rank % len(arguments)]) for rank in range(program.ranks)]
    arrays = []
    for results, own in zip(program.run_ranks(copies, **how), copies, strict=True):
        arrays += [*(results if isinstance(results, list | tuple) else [results] * (results is not None)), *own]
    return arrays


def outcome_and_prints(program, *arguments, **how):
    """The `outcome`, and the sorted outputs of `device_print` without their lines and trips, which may differ."""
    with redirect_stdout(io.StringIO()) as text:
        arrays = outcome(program, *arguments, **how)
    return arrays, sorted(re.split(r"(?m)^\[.*\] (?=printed)", text.getvalue()))


def verify(name, program):
    with route(name):
        if found := check_trn(program.module):
            raise nki_compiler.CompileError(found)
        if implied := implied_waits(program.module):
            raise Failure(
                name, "implied wait", f"{implied[0].name} at {implied[0].site}, order {implied[0].get('order')}"
            )


def check_oracles(arguments):
    """Each argument `got<n>` must end as `want<n>`, which NumPy computed. This finds faults that all routes share."""
    for name, got in arguments.items():
        if name.startswith("got") and got.tobytes() != (wanted := arguments[name.replace("got", "want")]).tobytes():
            raise Failure("reference", "not NumPy's bits", f"{name} is\n{got}\nbut NumPy gives\n{wanted}")


def retraced(program, arguments):
    """The program's emitted source, compiled again. It must have no new diagnostic, and about the same time."""
    kernel = load(program.source(), "emitted.py").kernel
    again = nki_compiler.compile(kernel, *arguments, target=program.target, lnc=program.lnc, ranks=program.ranks)
    if new := {each.code for each in again.diagnostics} - {each.code for each in program.diagnostics}:
        raise Failure("emitted source", min(new), program.source())
    before, after = (each.profile(*copy.deepcopy(arguments)).time_ns for each in (program, again))
    if abs(after / before - 1) > 0.03:
        raise Failure("emitted source", "another time", f"{after} ns, not {before} ns\n{program.source()}")
    return again


def unscheduled(case, arguments, cache):
    """The program that `nki.simulate` would run, which has no schedule until something needs it."""
    with new_pipeline(True, None, ()) as pipeline:
        how = {"ranks": case.RANKS, "goal": Goal.PLAIN_RUN, "cache": cache}
        return compile_function(jit(case.kernel), arguments, None, case.TARGET, case.LNC, pipeline, **how).result()


def compare_shortcuts(case, arguments, program, options):
    """`check` and a compile for a plain run must report what the complete compile did, and lead to its listing."""
    with route("check() and unscheduled compile"):
        cache = ProgramCache()
        first, lazy = unscheduled(case, arguments, cache), unscheduled(case, arguments, cache)
        if lazy._executable is not first._executable:
            raise Failure("unscheduled", "cache miss", "a second trace differs from the first")
        for name, found in (
            ("check()", nki_compiler.check(case.kernel, *arguments, **options)),
            ("unscheduled", lazy.diagnostics),
        ):
            if found != program.diagnostics:
                raise Failure(name, "other diagnostics", f"{found}\nbut a compile gives\n{program.diagnostics}")
        if lazy.listing() != program.listing():
            raise Failure("unscheduled", "another listing", lazy.listing())
    return lazy


def compare(source, *, passes=(), checked=True):
    """Raise `Failure` unless all routes agree. `passes` go into the default pipeline, to plant a fault."""
    case = load(source)
    by_rank = [case.arguments(rank) for rank in range(case.RANKS)]
    arguments, options = by_rank[0], {"target": case.TARGET, "lnc": case.LNC, "ranks": case.RANKS}
    with route("compile -O0"):
        naive = nki_compiler.compile(case.kernel, *arguments, optimize=False, **options)
    with route("compile"):
        program = nki_compiler.compile(case.kernel, *arguments, passes=passes, **options)
    if checked:
        verify("check -O0", naive)
        verify("check", program)
    with route("reference"):
        expected, expected_prints = outcome_and_prints(naive, *by_rank, backend="reference")
    check_oracles(dict(zip(inspect.signature(case.kernel).parameters, expected[len(expected) - len(arguments) :])))

    def agrees(name, make, **how):
        with route(name), warnings.catch_warnings():
            warnings.simplefilter("ignore", nki_compiler.KernelWarning)
            warnings.filterwarnings("error", r"warning\[cores-read-race")  # generated kernels have no races
            arrays, prints = outcome_and_prints(make(), *by_rank, **how)
            for index, (got, wanted) in enumerate(zip(arrays, expected, strict=True)):
                if got.shape != wanted.shape or got.tobytes() != wanted.tobytes():
                    raise Failure(name, "other bits", f"array {index} is\n{got}\nbut the reference gives\n{wanted}")
            if prints != expected_prints:
                raise Failure(name, "other prints", f"{prints}\nbut the reference prints\n{expected_prints}")

    agrees("-O0, seed 1", lambda: naive, seed=1)
    agrees("fast path", lambda: program)
    if not passes:
        agrees("unscheduled", lambda: compare_shortcuts(case, arguments, program, options))
    agrees("fast path, sanitized", lambda: program, sanitize=True)
    agrees("seed 2", lambda: program, seed=2)
    agrees("seed 3, sanitized", lambda: program, seed=3, sanitize=True)
    agrees("trn text, seed 4", lambda: nki_compiler.compile_ir(program.ir("trn"), "generated.mlir"), seed=4)
    agrees("nki text", lambda: nki_compiler.compile_ir(program.ir("nki"), "generated.mlir"))
    agrees("emitted source", lambda: retraced(program, arguments))
    with route("compile -O2"):
        optimized = nki_compiler.compile(case.kernel, *arguments, optimize=2, **options)
    agrees("-O2", lambda: optimized)
    every_pass = [("verified", ForcedOptimizations(source))]
    with route("compile with every pass of -O2"):
        forced = nki_compiler.compile(case.kernel, *arguments, passes=every_pass, **options)
    agrees("every pass of -O2, seed 5, sanitized", lambda: forced, seed=5, sanitize=True)
    agrees("emitted source after every pass of -O2", lambda: retraced(forced, arguments))


def failure_of(source, **how):
    try:
        compare(source, **how)
    except Failure as failure:
        return failure
    return None
