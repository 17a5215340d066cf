"""What each op of a straight run of `nki` ops must stay behind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of, ops_of
from nki_compiler.passes.analysis.aliasing import Conflicts, Storage
from nki_compiler.target.forms import Form


class Dependences(NamedTuple):
    """For each op, positions of other ops of the run. A list may repeat a position, or hold the op's own."""

    producers: list[list[int]]
    """Those that must be complete: it reads what they wrote, uses their value, or names them in `after`."""
    predecessors: list[list[int]]
    """Those that must come first: it overwrites what they read or wrote, shares hidden state, or `follows` them."""

    def of(self, position: int) -> set[int]:
        """All the ops that one must stay behind."""
        return {*self.producers[position], *self.predecessors[position]} - {position}


def straight_runs(ops: Sequence[Operation]) -> list[list[Any]]:
    """Cut the ops of a block so that each loop, and the return, stands alone. Nothing moves past either."""
    runs: list[list[Any]] = [[]]
    for op in ops:
        if op.regions or type(op) is nki.ReturnOp:
            runs += [[op], []]
        else:
            runs[-1].append(op)
    return [run for run in runs if run]


def dependences(ops: Sequence[Operation]) -> Dependences:
    """The dependences within one of the `straight_runs`, on exact footprints.

    A run-time offset covers its whole tensor. Tiles conflict by their physical addresses once they have some, and the
    `nki.alloc` of a tile then counts as a write of all of it. Pinned tiles always share one storage.
    """
    return _Analysis(ops).result


class _Storages(dict[int, Storage | None]):
    """The storage of each buffer, by the id of its value."""

    def __init__(self, conflicts: Conflicts, ops: Sequence[Any]) -> None:
        self.conflicts = conflicts
        self.written: set[int] = set()
        self.meets_peer = False
        for op in ops:
            if (attribute := op.properties.get("form")) is not None:
                form = attribute.data
                self.meets_peer |= form.kind == "core_barrier"
                if form.written and form.written[0]:
                    self.written.add(id(operands_of(op)[0]))

    def make(self, value: SSAValue) -> Storage | None:
        owner: Any = value.owner
        buffer, properties = nki.buffer_of(value), owner.properties
        address = properties["address"].data if "address" in properties else None
        if "pinned" in properties:
            partition, byte = properties["pinned"].data
            storage = self.conflicts.storage(buffer, byte if address is None else address, 0, partition)
        elif buffer.on_chip or id(value) in self.written or self.is_fenced(value):
            storage = self.conflicts.storage(buffer, address, 0)
        else:
            storage = None
        self[id(value)] = storage
        return storage

    def is_fenced(self, value: SSAValue) -> bool:
        """A core_barrier orders all shared tensors that a core may write, not only the one that it names."""
        if not self.meets_peer or nki.buffer_of(value).memory != "shared_hbm":
            return False
        return id(value) in self.written or isinstance(value.owner, nki.AllocOp)


class _Analysis:
    def __init__(self, ops: Sequence[Any]) -> None:
        self.conflicts = Conflicts()
        self.storages = _Storages(self.conflicts, ops)
        self.last_user: dict[object, int] = {}
        """Of each piece of hidden state and each virtual register."""
        self.definer: dict[int, int] = {}
        self.states: dict[Form, tuple[str, ...]] = {}
        self.result = Dependences([], [])
        self.fenced = self._fenced(ops) if self.storages.meets_peer else []
        for position, op in enumerate(ops):
            producers, predecessors = (self._instruction if "form" in op.properties else self._other)(position, op)
            self.result.producers.append(producers)
            self.result.predecessors.append(predecessors)
        self._add_explicit_edges(ops)

    def _fenced(self, ops: Sequence[Any]) -> list[Storage]:
        values = {id(value): value for op in ops if "form" in op.properties for value in op.buffers}
        storages = [self.storages.make(value) for value in values.values() if self.storages.is_fenced(value)]
        return [storage for storage in storages if storage is not None]

    def _instruction(self, position: int, op: Any) -> tuple[list[int], list[int]]:
        properties, operands, storages = op.properties, operands_of(op), self.storages
        form = properties["form"].data
        count = len(form.roles)
        touched = [storages[id(value)] if id(value) in storages else storages.make(value) for value in operands[:count]]
        producers, predecessors = self.conflicts.add(position, form, properties["offsets"].data, touched)
        if len(operands) > count or op.results:
            self._values(position, op, operands[count:], producers)
        states = self.states.get(form)
        if states is None:
            states = self.states[form] = op.signature().state(form)
        for state in states:
            self._use_state(state, position, predecessors)
        if form.engine == "tensor":  # groups that share a PSUM tile must not come to interleave
            self._use_state(id(operands[0]), position, predecessors)
        elif form.kind == "core_barrier":
            for storage in self.fenced:
                self.conflicts.claim(position, storage, producers)
        return producers, predecessors

    def _other(self, position: int, op: Any) -> tuple[list[int], list[int]]:
        producers: list[int] = []
        predecessors: list[int] = []
        if type(op) not in nki.BUFFER_OPS:
            self._values(position, op, operands_of(op), producers)
            for operand in operands_of(op):
                if operand.type == nki.REGISTER:
                    self._use_state(id(operand), position, producers)
        elif nki.buffer_of(op.results[0]).on_chip and "pinned" not in op.properties:
            storage = self.storages.make(op.results[0])
            assert storage is not None
            self.conflicts.claim(position, storage, producers)
        return producers, predecessors

    def _values(self, position: int, op: Operation, scalars: Sequence[SSAValue], producers: list[int]) -> None:
        producers += [self.definer[id(scalar)] for scalar in scalars if id(scalar) in self.definer]
        for result in op.results:
            self.definer[id(result)] = position

    def _use_state(self, state: object, position: int, found: list[int]) -> None:
        if state in self.last_user:
            found.append(self.last_user[state])
        self.last_user[state] = position

    def _add_explicit_edges(self, ops: Sequence[Any]) -> None:
        labelled: dict[int, list[int]] = {}
        for position, op in enumerate(ops):
            if "label" in op.properties:
                labelled.setdefault(op.get("label"), []).append(position)
        for position, op in enumerate(ops) if labelled else ():
            for name, lists in (("after", self.result.producers), ("follows", self.result.predecessors)):
                for label in op.get(name, ()):
                    if label != op.get("label"):
                        lists[position] += labelled.get(label, ())


def is_fixed(op: Operation) -> bool:
    """Whether an op declares a tensor that takes no part in dependences: one in HBM, or a pinned one."""
    return type(op) in nki.BUFFER_OPS and ("pinned" in op.properties or not nki.buffer_of(op.results[0]).on_chip)


def blocks_of(op: Operation) -> list[Any]:
    """The block of a core or a loop, and those of all loops inside."""
    blocks = [op.regions[0].block]
    for block in blocks:
        blocks += [inner.regions[0].block for inner in ops_of(block) if inner.regions]
    return blocks
