"""`Program`, a compiled kernel that can be run, profiled and printed."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.api.arrays import Array, Inputs
from nki_compiler.api.errors import UsageError
from nki_compiler.api.executable import Executable
from nki_compiler.api.interface import Interface, TracedCall
from nki_compiler.api.torch_interop import opaque_to_dynamo, process_group
from nki_compiler.diagnostics import Diagnostic
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.module import device_of, kernel_name, ranks_of
from nki_compiler.dialects.snapshot import Restorable, Snapshot
from nki_compiler.dialects.text import parse_module, print_module
from nki_compiler.pipeline import Pipeline
from nki_compiler.pipeline.gc_pause import gc_paused
from nki_compiler.tracer.arguments import TensorSpec

if TYPE_CHECKING:
    from nki_compiler.backends.reference.capture import CapturedValue
    from nki_compiler.backends.reference.watcher import Watcher
    from nki_compiler.backends.runtime.ranks import Rank, RankRun, World
    from nki_compiler.backends.timing import Advice, Profile
    from nki_compiler.backends.timing.results import Attempt
    from nki_compiler.pipeline.optimization_report import OptimizationReport

BACKENDS = ("machine", "reference", "exact", "unrounded")


class Program:
    """A kernel compiled for one target, one set of shapes and one set of constants. `compile` creates it."""

    def __init__(
        self,
        module: ModuleOp,
        pipeline: Pipeline,
        diagnostics: list[Diagnostic],
        verified: Restorable | None = None,
        traced: TracedCall | None = None,
        optimization_report: OptimizationReport | None = None,
        as_written: Restorable | None = None,
    ) -> None:
        """`module` is a `trn` module or, if the pipeline met obstacles, the verified `nki` module."""
        self._module, self._executable = module, Executable(module, pipeline, verified)
        self._before_o2 = as_written and Executable(module, pipeline, as_written)
        """The kernel as it was written, if `-O2` may have rewritten it."""
        self.allowed = pipeline.allowed
        """The codes whose errors the compile turned into warnings."""
        self.diagnostics = diagnostics
        """The warnings of the compile."""
        self.name, self.device = kernel_name(module), device_of(module)
        self.lnc = len(trn.cores_of(module) or nki.cores_of(module))
        self.ranks = ranks_of(module) or 1
        """The number of ranks that run the kernel."""
        self.target = self.device.name
        self.optimization_report = optimization_report
        """What `optimize=2` changed, and the estimated gain. None at the other levels."""
        self.pass_times = pipeline.times
        """The seconds that each pass took, by the pass's name."""
        self.is_trusted = self._executable.is_trusted
        """Whether nkic's own passes placed the semaphores, so that the machine's fast path may rely on them."""
        self._pipeline, self._verified, self._interface = pipeline, verified, Interface(module, traced)

    @property
    def is_lowered(self) -> bool:
        """False if the kernel breaks an allowed rule in such a way that only the reference interpreter can run it."""
        return not self._executable.obstacles

    @property
    def module(self) -> ModuleOp:
        """The finished `trn` module. Raises CompileError, which says why, unless the program `is_lowered`."""
        return self._executable.finished

    @property
    def arguments(self) -> dict[str, TensorSpec]:
        """The shape and dtype of each tensor argument, by name."""
        return dict(self._interface.arguments)

    @property
    def written_arguments(self) -> list[str]:
        """The names of the tensor arguments that the kernel writes."""
        return [self._interface.arguments[position][0] for position in sorted(self._interface.written)]

    @property
    def timing_arguments(self) -> list[str]:
        """The names of the tensor arguments whose data can change the time. For `trn` IR, that is all of them."""
        from nki_compiler.passes.analysis.control_inputs import control_inputs

        if self._verified is None:
            return list(self.arguments)
        positions = control_inputs(self._executable.module_at("verified"))
        return [name for position, name in enumerate(self.arguments) if position in positions]

    def ir(self, dialect: str = "trn", *, locations: bool = True) -> str:
        """The IR as text: "nki" is the verified trace, and "trn" what the machine runs. `compile_ir` reads both.

        With `locations=False` the source locations are left out.
        """
        if dialect not in ("nki", "trn"):
            raise UsageError(f"unknown dialect {dialect!r}; the dialects are nki and trn")
        return print_module(
            self.module if dialect == "trn" else self._executable.module_at("verified"), locations=locations
        )

    def source(self) -> str:
        """Return a Python file with an NKI kernel of the same name and tensor parameters, which does the same work.

        It is specialized to this program's shapes, constants and cores, and uses only the public NKI API.
        """
        from nki_compiler.emitter import emit_source

        with gc_paused():
            origin = replace(self._interface.origin(), optimized=self.optimization_report is not None)
            return emit_source(self._executable.module_at("verified"), origin)

    def listing(self, *args: Any, kwargs: Mapping[str, Any] | None = None, times: bool = False) -> str:
        """Return the listing of each engine's instructions.

        With `times` it shows when each instruction starts and finishes. The arguments are then used as in `profile`.
        """
        from nki_compiler.backends.listing import listing

        return listing(self.module, self.profile(*args, kwargs=kwargs).instruction_times() if times else None)

    @opaque_to_dynamo
    def run(
        self,
        /,
        *args: Any,
        kwargs: Mapping[str, Any] | None = None,
        backend: str | None = None,
        sanitize: bool = False,
        seed: int | None = None,
        **named: Any,
    ) -> Any:
        """Run the kernel and return its result. Raises DeviceError for a fault at run time.

        Keyword arguments go to the kernel; use `kwargs` for those whose names clash with this method's options. A
        `seed` picks a random legal order of the engines and DMAs. `sanitize` reports bugs that the device would not
        detect, such as races and reads of unwritten data.

        The "reference" backend runs the `nki` module in program order, and must give the same bits. The "exact"
        backend runs that module with the Tensor engine's own rounding. The "unrounded" backend holds narrow floats in
        float32; `NKI_PRECISE_FP=0` makes it the default unless `seed` or `sanitize` is set. Otherwise the default is
        "machine", or "reference" for a program that is not lowered.

        The kernel's Python does not run again, so a global or closure variable keeps the value that it had during the
        compile. Compile again after changing one, or use `nki.simulate`, which traces on every call.

        A program for several ranks needs `run_ranks`, or a `torch.distributed` process group of that many processes.
        """
        calls = [(args, {**(kwargs or {}), **named})]
        return self._run(self._world_of_this_process(), calls, backend, sanitize, seed)[0]

    def run_ranks(
        self,
        args_by_rank: Sequence[Sequence[Any]],
        /,
        *,
        kwargs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        backend: str | None = None,
        sanitize: bool = False,
        seed: int | None = None,
        **named: Any,
    ) -> list[Any]:
        """Run every rank in this process, and return the result of each. The options are those of `run`.

        `args_by_rank` holds a tuple of arguments for each rank. `kwargs` is for all ranks, or a list with one each.
        """
        from nki_compiler.backends.runtime.ranks import World

        if not isinstance(args_by_rank, list | tuple) or not all(isinstance(a, list | tuple) for a in args_by_rank):
            raise UsageError("run_ranks takes a list with a tuple of arguments for each rank, such as [(x0,), (x1,)]")
        count = len(args_by_rank)
        if not count or ranks_of(self._module) not in (None, count):
            raise UsageError(f"{self.name} was compiled for ranks={self.ranks}, and got the arguments of {count}")
        keywords = kwargs if isinstance(kwargs, Sequence) else [kwargs or {}] * count
        if len(keywords) != count:
            raise UsageError(f"run_ranks got the arguments of {count} ranks, and the kwargs of {len(keywords)}")
        calls = [(args, {**own, **named}) for args, own in zip(args_by_rank, keywords)]
        return self._run(World(count), calls, backend, sanitize, seed)

    def effects(
        self, *args: Any, kwargs: Mapping[str, Any] | None = None, backend: str | None = None, seed: int | None = None
    ) -> dict[str, Array]:
        """Run the kernel, and return each result and each argument by name. The caller's arrays do not change.

        With several ranks, each gets these arguments, and each name ends with its rank.
        """
        from nki_compiler.backends.runtime.ranks import World

        inputs = Inputs(self._interface.match(args, kwargs), self._interface.written)
        arrays = [inputs.detached() for _ in range(self.ranks)]
        effects: dict[str, Array] = {}
        for rank, results in enumerate(self._execute(World(self.ranks), arrays, backend, False, seed)):
            named = {f"result {position}": result for position, result in enumerate(results)}
            named |= {f"argument {name}": array for (name, _), array in zip(self._interface.arguments, arrays[rank])}
            effects |= {f"{name} of rank {rank}" if self.ranks > 1 else name: array for name, array in named.items()}
        return effects

    def capture(
        self, /, *args: Any, line: int, file: str | None = None, kwargs: Mapping[str, Any] | None = None, **named: Any
    ) -> list[CapturedValue]:
        """Run the kernel, and return every value that a line wrote. The caller's arrays do not change.

        The line is in the kernel's file, or else in `file`. What a helper writes counts for the line that calls it.
        With several ranks, each gets these arguments. Raises UsageError if the line writes nothing.

        If one call in a Python loop runs a different function on each trip, as in `for f in steps: x = f(x)`, the trips
        may count as one call. A value that only a later trip reads, or that one overwrites, is then left out.
        """
        from nki_compiler.backends.reference.capture import Capture

        if not isinstance(line, Integral):
            raise UsageError(f"line must be a line number, not {line!r}")
        capture = Capture(int(line), file and os.fspath(file))
        self.watch(capture, [(args, {**(kwargs or {}), **named})] * self.ranks)
        return capture.records

    def watch(self, watcher: Watcher, calls: Sequence[tuple[Sequence[Any], Mapping[str, Any]]]) -> None:
        """Run the kernel as it was written on the reference interpreter, which reports to `watcher`.

        `calls` holds the arguments and keywords of each rank. They do not change, and `device_print` prints nothing.
        """
        from nki_compiler.backends.reference import reference_rank
        from nki_compiler.backends.reference.capture import NothingToCaptureError
        from nki_compiler.backends.runtime.ranks import World
        from nki_compiler.backends.semantics.sequencer import muted_prints

        arrays = [Inputs(self._interface.match(*call), self._interface.written).detached() for call in calls]
        module, limits = (self._before_o2 or self._executable).resolved, self._pipeline.limits
        with gc_paused(), muted_prints():
            try:
                watcher.start(module)
            except NothingToCaptureError as error:
                raise UsageError(str(error)) from None
            World(len(calls)).run(lambda rank: reference_rank(module, rank, arrays[rank.number], limits, watcher))

    def profile(self, /, *args: Any, kwargs: Mapping[str, Any] | None = None, **named: Any) -> Profile:
        """Estimate the kernel's time on the device. Arguments are needed only if control flow depends on their data."""
        kwargs = {**(kwargs or {}), **named}
        tensors = self._interface.match(args, kwargs) if args or kwargs or not self._interface.arguments else None
        inputs = None
        if tensors is not None and not any(isinstance(tensor.value, TensorSpec) for tensor in tensors):
            inputs = partial(Inputs, tensors, self._interface.written)
        result = self._timed(inputs)
        if self._verified is not None:
            result.advisor = partial(self._advise, result, inputs)
        return result

    def _for_call(self, traced: TracedCall | None) -> Program:
        """The program of another call that has the same trace. The two share their modules and their machines."""
        other = object.__new__(Program)  # `copy.copy` would go through `__reduce__`
        vars(other).update(vars(self))
        other.diagnostics, other._interface = list(self.diagnostics), self._interface.for_call(traced)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the modules as text. The kernel's Python is not needed again."""
        verified = None if self._verified is None else self.ir("nki")
        as_written = self._before_o2 and print_module(self._before_o2.module_at("verified"))
        state = (self._pipeline, self.diagnostics, verified, self._interface.picklable(), as_written)
        return _unpickle, (print_module(self.module if self.is_lowered else self._module), *state)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={spec}" for name, spec in self._interface.arguments)
        ranks = f", {self.ranks} ranks" if self.ranks > 1 else ""
        return f"<Program {self.name}({arguments}) for {self.target}, lnc {self.lnc}{ranks}>"

    def _world_of_this_process(self) -> World:
        """The world of a call of `run`: one rank alone, or this process as one rank of its process group."""
        from nki_compiler.backends.runtime.ranks import World

        if self.ranks == 1:
            return World()
        if (group := process_group()) is None or group.get_world_size() != self.ranks:
            ways = "call run_ranks with the arguments of each, or start that many processes with torchrun"
            raise UsageError(f"{self.name} runs on {self.ranks} ranks: {ways}")
        from nki_compiler.api.distributed import world_of

        return world_of(group, self._module)

    def _run(
        self,
        world: World,
        calls: Sequence[tuple[Sequence[Any], Mapping[str, Any]]],
        backend: str | None,
        sanitize: bool,
        seed: int | None,
    ) -> list[Any]:
        """Run the local ranks of a world, each on the arguments of its call."""
        if backend is None and os.environ.get("NKI_PRECISE_FP") == "0" and not sanitize and seed is None:
            backend = "unrounded"
        interface = self._interface
        inputs = [Inputs(interface.match(*call), interface.written) for call in calls]
        for own in inputs if len(inputs) > 1 else ():
            own.arrays = own.detached()  # several ranks may have been given one array
        results = self._execute(world, [own.arrays for own in inputs], backend, sanitize, seed)
        return [interface.rebuild(own.finish(arrays, interface.result_dtypes)) for own, arrays in zip(inputs, results)]

    def _execute(
        self, world: World, arrays: Sequence[list[Array]], backend: str | None, sanitize: bool, seed: int | None
    ) -> list[list[Array]]:
        from nki_compiler.backends.semantics.systolic import exact_matmuls

        with gc_paused(), exact_matmuls(backend == "exact"):
            start, by_rank = self._backend(arrays, backend, sanitize, seed), dict(zip(world.local, arrays))
            if sanitize:
                from nki_compiler.backends.sanitizer import run_sanitized

                return run_sanitized(self.module, start, world, arrays, self._interface.written, seed)
            return world.run(lambda rank: start(rank, by_rank[rank.number]))

    def _backend(
        self, arrays: Sequence[list[Array]], backend: str | None, sanitize: bool, seed: int | None
    ) -> Callable[[Rank, list[Array]], RankRun]:
        """The function that starts one rank on its arrays."""
        if backend is None:
            backend = "machine" if self.is_lowered or sanitize or seed is not None else "reference"
        if backend not in BACKENDS:
            raise UsageError(f"unknown backend {backend!r}; the backends are {', '.join(BACKENDS)}")
        if backend != "machine" and (sanitize or seed is not None):
            raise UsageError(f"sanitize and seed are for the machine, not for the {backend} backend")
        limits = self._pipeline.limits
        if backend in ("reference", "exact"):
            from nki_compiler.backends.reference import reference_rank

            return partial(reference_rank, self._executable.resolved, limits=limits)
        if backend == "unrounded":
            from nki_compiler.api.unrounded import unrounded_rank, widen

            widen(module := self._executable.module_at("resolved"))
            return partial(unrounded_rank, module, written=self._interface.written, limits=limits)
        is_plain = seed is None and not sanitize
        machine = self._executable.machine_for_plain_run(arrays) if is_plain else self._executable.machine
        return partial(machine.run_rank, limits=limits, seed=seed)

    def _timed(self, inputs: Callable[[], Inputs] | None) -> Profile:
        from nki_compiler.backends.timing import profile

        limits = self._pipeline.limits
        loaded = None if inputs is None else lambda: self._executable.machine.loaded_values(inputs().detached(), limits)
        with gc_paused():
            return profile(self.module, limits, loaded)

    def _advise(self, profile: Profile, inputs: Callable[[], Inputs] | None) -> list[Advice | Attempt]:
        from nki_compiler.pipeline.advice import advise
        from nki_compiler.pipeline.trials import TrialCompiler

        def timed(lowered: ModuleOp) -> Profile:
            return Program(lowered, self._pipeline, [], self._verified)._timed(inputs)

        compiler = TrialCompiler(self._pipeline, self.diagnostics)
        return advise(profile, partial(self._executable.module_at, "verified"), compiler, timed)


def _unpickle(
    text: str,
    pipeline: Pipeline,
    diagnostics: list[Diagnostic],
    verified: str | None,
    call: TracedCall | None,
    as_written: str | None = None,
) -> Program:
    with gc_paused():
        module = parse_module(text)
        snapshot, original = (None if each is None else Snapshot(parse_module(each)) for each in (verified, as_written))
    return Program(module, pipeline, diagnostics, snapshot, call, None, original)
