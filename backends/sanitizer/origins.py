"""Traces the NaNs and the overflowed casts in a kernel's outputs to the instructions that made them.

Labels pass from inputs to outputs by the rules of the definedness tags, but separately for NaNs and for infinities, and
only to elements that are of the same kind. A NaN that no NaN explains is new. So is an infinity that no infinity
explains, and it gets a label if it was finite before its cast.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.machine.observer import Observer
from nki_compiler.backends.memory import Array, Place, Space
from nki_compiler.backends.runtime.collectives import Collective
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.runtime.link import Exchange
from nki_compiler.backends.sanitizer import rules
from nki_compiler.backends.sanitizer.computations import Computation, Result, describe_element
from nki_compiler.backends.sanitizer.labels import GIVEN, NO_LABEL, LabelMemory, Sources
from nki_compiler.backends.sanitizer.nonfinite import as_floats, is_finite
from nki_compiler.backends.sanitizer.operand_values import describe_operands, describe_range
from nki_compiler.backends.sanitizer.outputs import chunks_of
from nki_compiler.backends.sanitizer.preanalysis import PreAnalysis, UnorderedCore
from nki_compiler.backends.sanitizer.propagation import moves_bits, read_operands
from nki_compiler.backends.sanitizer.report import Instance, Reporter
from nki_compiler.backends.sanitizer.shadow import Shadow
from nki_compiler.backends.semantics import CoreState
from nki_compiler.backends.semantics.accumulators import FOLDING_COMMANDS, command_of, lanes_of
from nki_compiler.backends.semantics.casts import widening
from nki_compiler.backends.semantics.collectives import Group
from nki_compiler.backends.semantics.operators import stage
from nki_compiler.backends.semantics.state import LANES
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki, trn
from nki_compiler.target.forms import Form

_KINDS = (np.isnan, np.isinf)


class Arrival(NamedTuple):
    """A label that is in an output when the kernel ends."""

    label: int
    where: str


class OriginTracer(Observer):
    """Observes one rank in a run that repeats a sanitized one."""

    EVERY_ENGINE: ClassVar[bool] = False

    def __init__(self, module: ModuleOp, sources: Sources, rank: int, ranks: int) -> None:
        self._cores, self._sources, self._rank = trn.cores_of(module), sources, rank
        self._of_rank = f" of rank {rank}" if ranks > 1 else ""
        self._reporter, self._memory = Reporter(len(self._cores), set()), LabelMemory()
        self._states = [CoreState() for _ in self._cores]
        """Copies of the cores' accumulators, which an observer cannot see."""
        self._engine_labels: defaultdict[tuple[object, ...], Array]
        self._engine_labels = defaultdict(lambda: np.zeros((LANES, 1), np.uint32))
        self._inputs: list[Array] = []
        self._sent: WeakKeyDictionary[Exchange, tuple[Array, list[Array]]] = WeakKeyDictionary()
        self.arrivals: dict[tuple[str, Site], Arrival] = {}
        """For each code and site, the earliest label that has reached an output."""

    def start(self, memories: Sequence[Mapping[str, Space]], memo: dict[object, Any]) -> None:
        if PreAnalysis not in memo:
            memo[PreAnalysis] = PreAnalysis(list(map(UnorderedCore.of, self._cores)))
        self._tracked, self._hbm = memo[PreAnalysis].create_shadows(), memories[0]["shared_hbm"]

    def barrier(self, op: trn.Instruction) -> None:
        self._reporter.last_barrier = op

    def branch(self, core: int, op: trn.Instruction, taken: bool) -> None:
        self._reporter.follow_branch(op, taken)

    def before(self, core: int, op: trn.Instruction, execution: Execution) -> None:
        if not moves_bits(execution.form):
            self._inputs = [values.copy() for values in execution.load()]

    def after(self, core: int, op: trn.Instruction, execution: Execution) -> None:
        form, tensors = execution.form, self._tensors(core, op)
        if moves_bits(form):
            self._memory.move(form, tensors, execution.places, execution.mask)
        else:
            self._compute(core, op, Computation(execution, self._inputs, self._states[core]), tensors)
        for number in op.placement.tensors if not self._reporter.trips else ():
            tracked = self._tracked[core][number]
            tracked.uses_left -= 1
            if not tracked.uses_left and tracked.tensor.buffer.on_chip and tracked.tensor.role != "pinned":
                self._memory.release(tracked.shadow)

    def _compute(self, core: int, op: trn.Instruction, step: Computation, tensors: Sequence[Shadow]) -> None:
        form, places, instance = step.form, step.execution.places, self._reporter.now(core, op.site)
        if type(op) is trn.TensorStoreOp or (step.is_finite and rules.defines_outputs(form) and not step.accumulates):
            for operand in step.outputs:
                self._memory.clear(tensors[operand], places[operand], step.execution.mask)
            return
        inputs = [[np.zeros((each.partitions, each.free_size), np.uint32)] * len(_KINDS) for each in form.accesses]
        for operand in read_operands(form):
            values = as_floats(form, operand, step.inputs[operand])
            inputs[operand] = self._labels_by_kind(tensors[operand], places[operand], values)
        kinds = [
            rules.Tags(form, step.inputs, list(own), partial(self._engine_state, core, form, kind), lambda: NO_LABEL)
            for kind, own in enumerate(zip(*inputs))
        ]
        for tags in kinds:
            rules.apply_rule(tags)
        for operand in step.outputs:
            if (role := form.roles[operand]) != "reduce_res":
                labels = self._write(tensors[operand], step.result(operand, kinds), form, instance)
                kinds[0].outputs[role] = np.maximum(kinds[0].outputs[role], labels * np.isnan(step.values(operand)))
        if step.accumulates:
            self._accumulate(step, kinds, tensors, instance)

    def _accumulate(
        self, step: Computation, kinds: Sequence[rules.Tags], tensors: Sequence[Shadow], instance: Instance
    ) -> None:
        form, lanes = step.form, lanes_of(step.form)
        nans, infinities = (tags.engine_state("accumulator")[lanes] for tags in kinds)
        if rules.accumulates(form):
            for tags in kinds:
                rules.accumulate(tags)
        else:  # a scan leaves its last column in the accumulators
            nans[...] = kinds[0].outputs["dst"][:, -1:]
        totals = step.accumulators
        if command_of(form) in FOLDING_COMMANDS:
            operands = partial(describe_operands, form, step.inputs, "reduce_res" if rules.accumulates(form) else "dst")
            result = Result(totals, (nans, infinities), None, None, None, operands)
            labels = result.labels(form, instance, self._rank, self._sources)
            nans[...], infinities[...] = (labels * is_kind(totals) for is_kind in _KINDS)
        if "reduce_res" in form.roles:
            for tags, labels, is_kind in zip(kinds, (nans, infinities), _KINDS):
                tags.outputs["reduce_res"] = np.maximum(labels, GIVEN) * is_kind(totals)
            operand = form.roles.index("reduce_res")
            self._write(tensors[operand], step.result(operand, kinds), form, instance)

    def send(self, core: int, op: trn.Instruction, exchange: Exchange) -> None:
        execution = exchange.execution
        source = execution.form.roles.index("src")
        values = as_floats(execution.form, source, exchange.read_source())
        labels = self._labels_by_kind(self._tensors(core, op)[source], execution.places[source], values)
        self._sent[exchange] = values, labels

    def receive(self, core: int, op: trn.Instruction, exchange: Exchange, sender: Exchange) -> None:
        form, execution = op.form, exchange.execution
        values = as_floats(form, 0, execution.load()[0])
        sides = [self._sent[side] for side in ((exchange, sender) if "reduce_op" in form.options else (sender,))]
        terms = [term.reshape(values.shape) for term, _ in sides]
        inherited = [reduce(np.maximum, (own[kind].reshape(values.shape) for _, own in sides)) for kind in (0, 1)]
        uncast = partial(reduce, stage(form.options.get("reduce_op", "add")), terms)
        extremes = partial(_extremes, lambda combine: reduce(combine, terms))
        result = Result(values, inherited, None, uncast, execution.places[0], extremes)
        self._write(self._tensors(core, op)[0], result, form, self._reporter.now(core, op.site))

    def contribute(self, core: int, op: trn.Instruction, collective: Collective) -> None:
        execution, tensors = collective.execution, self._tensors(core, op)
        collective.own.annotation = []
        for operand, source in zip(collective.sent, collective.own.sources):
            values = as_floats(execution.form, operand, source).reshape(source.shape)
            labels = self._labels_by_kind(tensors[operand], execution.places[operand], values)
            collective.own.annotation.append((*labels, values))

    def collect(self, core: int, op: trn.Instruction, collective: Collective) -> None:
        form, places, tensors = collective.execution.form, collective.execution.places, self._tensors(core, op)
        sent = [party.annotation for party in collective.rendezvous.in_order()]

        def route(field: int, position: int, combine: Callable[[Array, Array], Array]) -> Array:
            """One of the writes, with a field of the annotations in place of the data."""
            if nki.CoreBarrierOp.matches(form):
                return np.asarray(sent[1 - collective.position][0][field])
            arrays, real = [[each[field] for each in own] for own in sent], collective.group
            group = Group(real.ranks, arrays, real.metadata, lambda _, terms: reduce(combine, terms))
            return collective.route(group)[position].values

        for position, (operand, written, mask) in enumerate(collective.writes):
            if is_finite(written):
                self._memory.clear(tensors[operand], places[operand], mask)
                continue
            values = as_floats(form, operand, written).reshape(written.shape)
            inherited, terms = [route(kind, position, np.maximum) for kind in (0, 1)], partial(route, 2, position)
            uncast = partial(terms, stage(form.options.get("op", "add")))
            result = Result(values, inherited, mask, uncast, places[operand], partial(_extremes, terms))
            self._write(tensors[operand], result, form, self._reporter.now(core, op.site))

    def finish(self, op: trn.Instruction, results: Execution) -> None:
        outputs = list(zip(self._tensors(0, op), results.places, results.spaces))
        for tracked in self._tracked[0]:
            if (tensor := tracked.tensor).role == "argument":
                outputs.append((tracked.shadow, Place(tensor.buffer.whole, tensor.address, tensor), self._hbm))
        for shadow, place, space in outputs:
            for chunk in chunks_of(place) if shadow in self._memory else ():
                if not is_finite(values := chunk.load(space)):
                    is_special = ~np.isfinite(widening(chunk.access.dtype)(values)).reshape(values.shape)
                    self._record_arrivals((self._memory.load(shadow, chunk) * is_special).reshape(-1), chunk)

    def _record_arrivals(self, labels: Array, place: Place) -> None:
        distinct, firsts = (each[::-1] for each in np.unique(labels, return_index=True))
        distinct, addresses = distinct[distinct > GIVEN], place.addresses().reshape(-1)
        for position, earliest in zip(*np.unique(self._sources.positions_of(distinct), return_index=True)):
            source, label = self._sources.sources[position], int(distinct[earliest])
            key = source.code, source.instance.site
            if key not in self.arrivals or label > self.arrivals[key].label:
                where = describe_element(place, addresses[firsts[earliest]])
                self.arrivals[key] = Arrival(label, where + self._of_rank)

    def _tensors(self, core: int, op: trn.Instruction) -> list[Shadow]:
        return [self._tracked[core][number].shadow for number in op.placement.tensors]

    def _engine_state(self, core: int, form: Form, kind: int, name: str) -> Array:
        return self._engine_labels[core, form.engine, kind, name]

    def _labels_by_kind(self, tensor: Shadow, place: Place, values: Array) -> list[Array]:
        labels = np.maximum(self._memory.load(tensor, place), GIVEN).reshape(values.shape)
        return [labels * is_kind(values) for is_kind in _KINDS]

    def _write(self, tensor: Shadow, result: Result, form: Form, instance: Instance) -> Array:
        assert result.place is not None
        labels = result.labels(form, instance, self._rank, self._sources)
        mask = None if result.mask is None else result.mask.reshape(result.place.access.shape)
        self._memory.store(tensor, result.place, labels, mask)
        return labels


def _extremes(fold: Callable[[Callable[[Array, Array], Array]], Array], at: tuple[int, ...]) -> str:
    """Describe the terms of a reduction between cores or ranks. `fold` reduces them with another operator."""
    return f"what is sent {describe_range(fold(np.minimum)[at], fold(np.maximum)[at])}"
