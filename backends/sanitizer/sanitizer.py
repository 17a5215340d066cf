"""The observer that runs every check."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.machine.observer import Observer
from nki_compiler.backends.memory import Array, Place, Space
from nki_compiler.backends.runtime.collectives import Collective
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.runtime.link import Exchange
from nki_compiler.backends.sanitizer import addresses, collectives, outputs
from nki_compiler.backends.sanitizer.check_plans import CheckPlan, check_plan
from nki_compiler.backends.sanitizer.numerics import first_defined
from nki_compiler.backends.sanitizer.preanalysis import PreAnalysis, UnorderedCore
from nki_compiler.backends.sanitizer.propagation import TagPropagator, TagWrite, element_tags, words_of
from nki_compiler.backends.sanitizer.race_state import MemoryAccess
from nki_compiler.backends.sanitizer.races import RaceDetector
from nki_compiler.backends.sanitizer.registers import RegisterTaints
from nki_compiler.backends.sanitizer.report import DEFINED, Instance, Reporter
from nki_compiler.backends.sanitizer.shadow import Shadow
from nki_compiler.backends.sanitizer.tensors import TaintedRead, TrackedTensor
from nki_compiler.backends.sanitizer.undo_log import UndoLog
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki, trn

_INT32_END = 1 << 31


class Sanitizer(Observer):
    """Observes one rank at a time. It raises errors as DeviceError, and issues each KernelWarning once."""

    EVERY_ENGINE: ClassVar[bool] = False

    def __init__(
        self,
        module: ModuleOp,
        warned: set[tuple[str, Site]] | None = None,
        reports_races: bool = True,
        written: Collection[trn.Tensor] = (),
    ) -> None:
        """The sanitizers of several ranks or runs share `warned`, so that they issue a warning once between them.

        Without `reports_races`, a race gives no diagnostic and only sets `has_race`. `undo_log` keeps the old contents
        of the arguments in `written`.
        """
        self._module, self._reports_races = module, reports_races
        self._warned = set() if warned is None else warned
        self._written, self.has_started = written, False

    @property
    def has_race(self) -> bool:
        return self._races.has_race

    def exempt(self, cores: Sequence[MergedCore], memo: dict[object, Any]) -> Collection[trn.Instruction]:
        analysis = memo[PreAnalysis] = PreAnalysis(cores)
        return analysis.prove_initialized(cores)

    def start(self, memories: Sequence[Mapping[str, Space]], memo: dict[object, Any]) -> None:
        if PreAnalysis not in memo:
            memo[PreAnalysis] = PreAnalysis([UnorderedCore.of(core) for core in trn.cores_of(self._module)])
        analysis: PreAnalysis = memo[PreAnalysis]
        self.has_started = True
        self._analysis, self.undo_log = analysis, UndoLog(self._written, memories[0]["shared_hbm"])
        self._reporter = Reporter(len(analysis.tables), self._warned)
        self._propagator, self._registers = TagPropagator(self._reporter), RegisterTaints(self._reporter)
        self._tracked = tracked = analysis.create_shadows()
        self._loop_locals = {
            loop: [tracked[core][number] for core, number in keys] for loop, keys in analysis.loop_locals.items()
        }
        may_race, may_race_on_read = (
            {tracked[core][n].shadow for core, n in keys} for keys in (analysis.may_race, analysis.may_race_on_read)
        )
        self._races = RaceDetector(
            self._reporter, memories[0]["shared_hbm"], may_race, may_race_on_read, not self._reports_races
        )
        self._undefined_stores: defaultdict[Shadow, list[MemoryAccess]] = defaultdict(list)
        self._sent_tags: dict[Exchange, Array] = {}
        self._own_sent_tags: dict[Exchange, Array] = {}
        """The source tags of each exchange in flight. The receiver pops the first dict, and the sender this one."""

    def glance(self, core: int, op: trn.Instruction, places: Sequence[Place], views: Sequence[Array]) -> bool:
        """The fast path, for an instruction whose inputs are defined and which has nothing to report."""
        form, table, numbers = op.form, self._tracked[core], op.placement.tensors
        plan = check_plan(form)
        if not plan.has_fast_path or (plan.has_registers and self._registers.taints):
            return False
        for index in plan.reads:
            if not table[numbers[index]].is_defined(places[index]):
                return False
        for check in plan.checks:
            if not all(self._reporter.has_warned(candidate.code, op.site) for candidate in check(views)):
                return False
        if plan.uses_shared_hbm and self._races.states and self._has_racy_read(core, op, places):
            return False
        if plan.accumulates and not self._propagator.accumulate_defined(core, form, op.site):
            return False
        for index, rectangle in plan.outputs:
            target = table[numbers[index]]
            target.last_writer = op
            self.undo_log.record(places[index])
            if plan.uses_shared_hbm and target.shadow in self._races.states:
                self._races.write(target.shadow, MemoryAccess(places[index], None, self._reporter.now(core, op.site)))
            if rectangle == target.rectangle:
                target.define()
            else:
                target.store(places[index], None)
        if not self._reporter.trips:
            _count_uses(table, numbers)
        return True

    def _has_racy_read(self, core: int, op: trn.Instruction, places: Sequence[Place]) -> bool:
        operands = self._operands(core, op)
        return self._record_shared_reads(op, operands, places, core) != operands

    def _record_shared_reads(
        self, op: trn.Instruction, operands: list[TrackedTensor], places: Sequence[Place], core: int
    ) -> list[TrackedTensor]:
        """Record the reads of inputs that the other core may write. Returns the operands, with racy reads tainted."""
        seen = operands.copy()
        for index in check_plan(op.form).reads:
            if (tracked := operands[index]).shadow in self._races.states:
                racy = self._races.read(tracked.shadow, places[index], self._reporter.now(core, op.site))
                seen[index] = tracked if racy is None else TaintedRead(tracked, *racy)
        return seen

    def _tensors_by_recency(self, core: int, op: trn.Instruction) -> Iterable[trn.Tensor]:
        """The tensors that a bad address may hit. Tiles reuse addresses, so the most recently written come first."""
        in_hbm = (tensor for tensor in self._analysis.tables[core] if not tensor.buffer.on_chip)
        return chain(self._analysis.written_before(core, op), in_hbm)

    def before(self, core: int, op: trn.Instruction, execution: Execution) -> None:
        if self._registers.taints:
            self._registers.check_accesses(core, op, execution)
        self._check_instruction(core, op, check_plan(execution.form), execution)
        if not self._reporter.trips:
            _count_uses(self._tracked[core], op.placement.tensors)

    def _check_instruction(self, core: int, op: trn.Instruction, plan: CheckPlan, execution: Execution) -> None:
        reporter, table, places = self._reporter, self._tracked[core], execution.places
        operands, instance = [table[number] for number in op.placement.tensors], reporter.now(core, op.site)
        if plan.has_indices:
            addresses.check_index_tiles(execution, operands, reporter, instance)
        if execution.views is None:
            addresses.check_bounds(execution, self._tensors_by_recency(core, op), reporter, instance)
        if plan.needs_unique_indices:
            addresses.check_unique(places[0], reporter, instance)
        if self._races.states:
            operands = self._record_shared_reads(op, operands, places, core)
        if type(op) in (trn.TensorLoadOp, trn.TensorStoreOp):
            self._move_scalar(op, operands[0], places[0], instance)
            return
        if nki.DevicePrintOp.matches(execution.form):
            return
        writes = self._propagator.writes(execution, operands, instance)
        if plan.checks:
            self._check_values(plan, execution, operands, writes, instance)
        for operand, words, mask in writes:
            self._write(op, operands[operand], MemoryAccess(places[operand], mask, instance), words)

    def _move_scalar(self, op: trn.Instruction, tracked: TrackedTensor, place: Place, instance: Instance) -> None:
        if tracked.tensor.role == "spill":
            self._registers.spill(instance.core, op, place.address)
        elif op.DEFINES:
            tags = self._tags_of(tracked, place, instance)
            self._registers.load(instance.core, op, DEFINED if tags is None else int(tags.max()))
        else:
            tag = self._registers.store(instance.core, op)
            words = words_of(np.array(tag), place.access.dtype) if tag else None
            self._write(op, tracked, MemoryAccess(place, None, instance), words)

    def _check_values(
        self,
        plan: CheckPlan,
        execution: Execution,
        operands: Sequence[TrackedTensor],
        writes: Sequence[TagWrite],
        instance: Instance,
    ) -> None:
        views, results = execution.load(), {write.operand: write.words for write in writes}
        for candidate in (candidate for check in plan.checks for candidate in check(views)):
            if self._reporter.has_warned(candidate.code, instance.site):
                continue
            if candidate.operand in results:
                words = results[candidate.operand]
                tags = None if words is None else element_tags(words)
            else:
                tags = self._tags_of(operands[candidate.operand], execution.places[candidate.operand], instance)
            if (element := first_defined(candidate, tags, execution.mask)) is not None:
                self._reporter.warn(candidate.code, instance, candidate.message(element))

    def _tags_of(self, tracked: TrackedTensor, place: Place, instance: Instance) -> Array | None:
        return None if tracked.is_defined(place) else element_tags(tracked.load(place, self._reporter, instance))

    def _write(self, op: trn.Instruction, tracked: TrackedTensor, store: MemoryAccess, words: Array | None) -> None:
        if store.mask is None or store.mask.any():
            tracked.last_writer = op
            self.undo_log.record(store.place)
            if tracked.shadow in self._races.states:
                self._races.write(tracked.shadow, store)
            tracked.store(store.place, words, store.mask)
            if words is not None and not store.place.access.on_chip:
                self._undefined_stores[tracked.shadow].append(store)

    def register(self, core: int, op: trn.Instruction, exact: int) -> None:
        needs_tracking = self._registers.taints or type(op) is trn.MoveOp or not -_INT32_END <= exact < _INT32_END
        if needs_tracking and type(op) is not trn.TensorLoadOp:
            self._registers.compute(core, op, exact)

    def barrier(self, op: trn.Instruction) -> None:
        self._reporter.last_barrier = op
        self._races.synchronize()

    def branch(self, core: int, op: trn.Instruction, taken: bool) -> None:
        if self._registers.taints:
            self._registers.check_branch(core, op)
        if trip := self._reporter.follow_branch(op, taken):
            for tracked in self._loop_locals.get(trip.loop, ()):
                tracked.reallocate()

    def core_barrier(self, ops: Sequence[trn.Instruction]) -> None:
        self._races.synchronize()

    def send(self, core: int, op: trn.Instruction, exchange: Exchange) -> None:
        execution, table, instance = exchange.execution, self._tracked[core], self._reporter.now(core, op.site)
        self._registers.check_accesses(core, op, execution)
        addresses.check_bounds(execution, self._tensors_by_recency(core, op), self._reporter, instance)
        self.undo_log.record(execution.places[0])  # `receive` comes after the write
        source = execution.form.roles.index("src")
        words = table[op.placement.tensors[source]].load(execution.places[source], self._reporter, instance)
        self._sent_tags[exchange] = self._own_sent_tags[exchange] = words

    def receive(self, core: int, op: trn.Instruction, exchange: Exchange, sender: Exchange) -> None:
        place = exchange.execution.places[0]
        own, words = self._own_sent_tags.pop(exchange), self._sent_tags.pop(sender).reshape(place.access.shape)
        if nki.SendrecvComputeOp.matches(op.form):
            tags = np.maximum(element_tags(own).reshape(words.shape), element_tags(words))
            words = words_of(tags, place.access.dtype)
        tracked, instance = self._tracked[core][op.placement.tensors[0]], self._reporter.now(core, op.site)
        self._write(op, tracked, MemoryAccess(place, None, instance), words if words.any() else None)

    def fence(self, ops: Sequence[trn.Instruction]) -> None:
        self._races.synchronize([tracked.shadow for core, op in enumerate(ops) for tracked in self._operands(core, op)])

    def contribute(self, core: int, op: trn.Instruction, collective: Collective) -> None:
        operands, instance = self._operands(core, op), self._reporter.now(core, op.site)
        collectives.check_metadata(collective, operands, self._reporter, instance)
        collectives.attach_tags(collective, operands, self._reporter, instance)

    def collect(self, core: int, op: trn.Instruction, collective: Collective) -> None:
        operands, instance = self._operands(core, op), self._reporter.now(core, op.site)
        for operand, words, mask in collectives.received_tags(collective, self._reporter):
            self._write(
                op, operands[operand], MemoryAccess(collective.execution.places[operand], mask, instance), words
            )

    def _operands(self, core: int, op: trn.Instruction) -> list[TrackedTensor]:
        return [self._tracked[core][number] for number in op.placement.tensors]

    def finish(self, op: trn.Instruction, results: Execution) -> None:
        self._races.synchronize()
        table, end = self._tracked[0], self._reporter.now(0, op.site)
        for number, place in zip(op.placement.tensors, results.places):
            stores = self._undefined_stores[table[number].shadow]
            if table[number].tensor.role != "argument":
                outputs.check_result(table[number], place, stores, self._reporter, end)
        for tracked in table:
            if tracked.tensor.role == "argument":
                outputs.check_argument(tracked, self._undefined_stores[tracked.shadow], self._reporter, end)


def _count_uses(table: Sequence[TrackedTensor], numbers: Sequence[int]) -> None:
    """Count one use of each tensor, and release the shadows of those that have no use left."""
    for number in numbers:
        tracked = table[number]
        tracked.uses_left -= 1
        if not tracked.uses_left:
            tracked.release()
