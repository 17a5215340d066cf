"""Runs a program under the sanitizer, so that the diagnostics of a race do not depend on the seed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.memory import Array
from nki_compiler.backends.runtime.ranks import RankRun, World
from nki_compiler.backends.sanitizer.sanitizer import Sanitizer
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
    """
    warned: set[tuple[str, Site]] = set()
    sanitizers: list[Sanitizer] = []

    def run(
        world: World, inputs: Sequence[Sequence[Array]], seed: int | None, reports_races: bool
    ) -> list[list[Array]]:
        sanitizers[:] = [Sanitizer(module, warned, reports_races) for _ in world.local]
        by_rank = dict(zip(world.local, zip(inputs, sanitizers)))
        return world.run(
            lambda rank: run_rank(rank, by_rank[rank.number][0], seed=seed, observer=by_rank[rank.number][1])
        )

    can_repeat = len(world.local) == world.size  # other processes would not join a second run
    if seed is None or len(trn.cores_of(module)) == 1 or not can_repeat:
        return run(world, inputs, seed, True)
    copies = [[array.copy() if index in written else array for index, array in enumerate(own)] for own in inputs]
    try:
        results = run(world, inputs, seed, False)
    except DeviceError as error:
        failure = error
    else:
        if any(sanitizer.has_race for sanitizer in sanitizers):
            run(World(world.size), copies, None, True)
        return results
    run(World(world.size), copies, None, True)  # a race that was not yet checked may have caused the failure
    raise failure
