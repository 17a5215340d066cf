"""Runs a program under the sanitizer, and repeats the run where a finding needs that."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.machine.observer import Observer
from nki_compiler.backends.memory import Array
from nki_compiler.backends.runtime.ranks import RankRun, World
from nki_compiler.backends.sanitizer.labels import Sources
from nki_compiler.backends.sanitizer.nonfinite import is_finite
from nki_compiler.backends.sanitizer.origins import Arrival, OriginTracer
from nki_compiler.backends.sanitizer.report import Reporter
from nki_compiler.backends.sanitizer.sanitizer import Sanitizer
from nki_compiler.backends.semantics.sequencer import muted_prints
from nki_compiler.diagnostics import DeviceError, Site
from nki_compiler.dialects import trn


def run_sanitized(
    module: ModuleOp,
    run_rank: Callable[..., RankRun],
    world: World,
    inputs: Sequence[Sequence[Array]],
    written: Collection[int],
    seed: int | None,
) -> list[list[Array]]:
    """Run the local ranks of a world with the machine's `run_rank`. `written` holds positions in each rank's inputs.

    After a race the values depend on the order of the cores, and so would the findings. So a seeded run only detects
    races. If it has one, or fails, a second run from the same inputs diagnoses it in the default order.

    Further runs look for the origin of a NaN or an infinity, but only if an output holds one.
    """
    warned: set[tuple[str, Site]] = set()
    cores = trn.cores_of(module)
    can_repeat = not world.JOINS_PROCESSES
    reports_races = seed is None or len(cores) == 1 or not can_repeat
    arguments = [tensor for tensor in cores[0].tensors if tensor.role == "argument"]
    sanitizers = [Sanitizer(module, warned, reports_races, [arguments[n] for n in written]) for _ in world.local]

    def run(
        world: World, inputs: Sequence[Sequence[Array]], seed: int | None, observers: Sequence[Observer]
    ) -> list[list[Array]]:
        by_rank = dict(zip(world.local, zip(inputs, observers)))
        return world.run(
            lambda rank: run_rank(rank, by_rank[rank.number][0], seed=seed, observer=by_rank[rank.number][1])
        )

    def repeat(observers: Sequence[Observer]) -> None:
        originals = [
            [first.undo_log.original(arguments[n], array) if n in written else array for n, array in enumerate(own)]
            for first, own in zip(sanitizers, inputs)
        ]
        with muted_prints():
            run(World(world.size, world.local), originals, None, observers)

    try:
        results = run(world, inputs, seed, sanitizers)
    except DeviceError:
        # A race that was not yet checked may have caused the failure, unless a rank never started.
        if not reports_races and all(sanitizer.has_started for sanitizer in sanitizers):
            repeat([Sanitizer(module, warned) for _ in world.local])
        raise
    if not reports_races and any(sanitizer.has_race for sanitizer in sanitizers):
        repeat([Sanitizer(module, warned) for _ in world.local])
    is_clean = all(is_finite(array) for own in results for array in own)
    if can_repeat and not (is_clean and all(sanitizer.undo_log.wrote_only_finite() for sanitizer in sanitizers)):
        _report_origins(module, world, repeat, Reporter(len(cores), warned))
    return results


def _report_origins(
    module: ModuleOp, world: World, repeat: Callable[[Sequence[Observer]], None], reporter: Reporter
) -> None:
    """One run finds the labels that reach the outputs. If there are any, another reads the operands that made them."""

    def trace(sources: Sources) -> list[Arrival]:
        repeat(tracers := [OriginTracer(module, sources, rank, world.size) for rank in world.local])
        return sorted((each for tracer in tracers for each in tracer.arrivals.values()), key=lambda each: -each.label)

    if not (arrivals := trace(Sources())):
        return
    trace(sources := Sources({arrival.label for arrival in arrivals}))
    for label, where in arrivals:
        (code, instance, rank), (message, notes) = sources[label], sources.explanations[label]
        message += f", on rank {rank}" if world.size > 1 else ""
        reporter.warn(code, instance, message, [*notes, f"it reaches {where}, an output of the kernel"])
