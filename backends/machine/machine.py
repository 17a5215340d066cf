"""The `Machine`, which runs a `trn` module on the fast path or on the concurrent simulator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.faults import fault
from nki_compiler.backends.machine.concurrent.decoding import DecodedCore, decode_core
from nki_compiler.backends.machine.concurrent.simulator import simulate
from nki_compiler.backends.machine.fast_path.plan import Plan, plan_of
from nki_compiler.backends.machine.loop_conditions import ConditionSlice, condition_slices
from nki_compiler.backends.machine.merged_core import MergedCore, merge_streams
from nki_compiler.backends.machine.observer import Observer
from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.runtime.ranks import Rank, RankRun, World
from nki_compiler.backends.semantics.sequencer import muted_prints
from nki_compiler.diagnostics import UNKNOWN_SITE
from nki_compiler.dialects import trn
from nki_compiler.dialects.module import device_of, ranks_of
from nki_compiler.target.alu import wrap
from nki_compiler.target.limits import Limits


class Machine:
    """Runs a finished `trn` module, which must not change afterwards. Runs share no state, so threads may share one.

    `trusted` says that the module is the compiler's own output. Only then does a run without a seed take the fast path,
    which assumes that the semaphores and the allocation are correct. The fast path alone can also run a module that has
    no semaphores and no streams yet.
    """

    def __init__(self, module: ModuleOp, trusted: bool = False) -> None:
        self._cores = trn.cores_of(module)
        self._device = device_of(module)
        self._ranks = ranks_of(module) or 1
        self._trusted = trusted
        self._plans: dict[type, Plan | None] = {}
        self._memo: dict[object, Any] = {}

    def run(
        self, inputs: Sequence[Array], limits: Limits, *, seed: int | None = None, observer: Observer | None = None
    ) -> list[Array]:
        """Run the module on one rank and return the results of core 0.

        `inputs` are C-contiguous arrays, which are used in place. A seed selects a random legal order.
        """
        return World().run(lambda rank: self.run_rank(rank, inputs, limits, seed=seed, observer=observer))[0]

    def run_rank(
        self,
        rank: Rank,
        inputs: Sequence[Array],
        limits: Limits,
        *,
        seed: int | None = None,
        observer: Observer | None = None,
    ) -> RankRun:
        """The coroutine of one rank of a `World`. It takes the arguments of `run`, with an observer of its own."""
        plan = self._plan_for(observer) if seed is None and self._trusted else None
        if plan is not None and plan.accepts(inputs):
            return plan.run(rank, inputs, limits, observer or Observer())
        may_dry_run = seed is not None and observer is None and rank.world.size == 1
        if may_dry_run and self._has_while_loop and (fast := self._plan_for(None)):
            fast.dry_run(inputs, limits)
        return simulate(self._decoded, self._device, rank, inputs, limits, seed, observer, self._conditions, self._memo)

    def takes_fast_path(self, inputs: Sequence[Array]) -> bool:
        """Whether a run on these inputs takes the fast path, if it has no seed and no observer."""
        return self._trusted and (plan := self._plan_for(None)) is not None and plan.accepts(inputs)

    def loaded_values(self, inputs: Sequence[Array], limits: Limits) -> dict[tuple[int, str], list[int]]:
        """Run the module and return the results of the tensor_loads of each (core, engine) of rank 0, in order.

        Any other ranks run on copies of the inputs. The kernel prints nothing.
        """
        recorders = [_LoadRecorder() for _ in range(self._ranks)]
        arrays = [inputs, *([array.copy() for array in inputs] for _ in recorders[1:])]
        with muted_prints():
            World(self._ranks).run(
                lambda rank: self.run_rank(rank, arrays[rank.number], limits, observer=recorders[rank.number])
            )
        return dict(recorders[0].values)

    @cached_property
    def _decoded(self) -> list[DecodedCore]:
        if not self._cores:
            raise fault("invalid-program", UNKNOWN_SITE, "the module has no trn.core")
        return [decode_core(core) for core in self._cores]

    @cached_property
    def _merged(self) -> list[MergedCore | None]:
        return [merge_streams(core) for core in self._cores] if self._trusted else []

    @cached_property
    def _has_while_loop(self) -> bool:
        return any(loop.is_while for core in self._merged if core for loop in core.graph.loops)

    @cached_property
    def _conditions(self) -> list[list[ConditionSlice]] | None:
        alone = len(self._cores) == 1
        return [condition_slices(core, alone) if core else [] for core in self._merged] if self._trusted else None

    def _plan_for(self, observer: Observer | None) -> Plan | None:
        kind = type(observer)
        if kind not in self._plans:
            self._plans[kind] = plan_of(self._merged, observer)
        return self._plans[kind]


class _LoadRecorder(Observer):
    def __init__(self) -> None:
        self.values: defaultdict[tuple[int, str], list[int]] = defaultdict(list)

    def glance(self, core: int, op: trn.Instruction, places: Sequence[Place], views: Sequence[Array]) -> bool:
        return True

    def register(self, core: int, op: trn.Instruction, exact: int) -> None:
        if type(op) is trn.TensorLoadOp:
            self.values[core, op.form.engine].append(wrap(exact, 64 if op.placement.registers[0].wide else 32))
