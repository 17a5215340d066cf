"""Dependence analysis of straight-line `nki` code: through memory, SSA values, hidden state and explicit edges."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import blocks_of as blocks_of
from nki_compiler.dialects.building import operands_of, type_data_of
from nki_compiler.passes.analysis.aliasing import AliasAnalysis, Allocation
from nki_compiler.target.devices import PSUM_BANK_BYTES
from nki_compiler.target.forms import Form


class Dependences(NamedTuple):
    """For each op of a run, the positions of the ops it depends on. A list may hold duplicates and the op itself."""

    producers: list[list[int]]
    """The ops that must have completed: it reads what they wrote, uses their results, or names them in `after`."""
    predecessors: list[list[int]]
    """The ops that must come first: it has a WAR or WAW hazard or shares hidden state with them, or `follows` them."""

    def of(self, position: int) -> set[int]:
        """The positions of all the ops that one op depends on."""
        return {*self.producers[position], *self.predecessors[position]} - {position}


def straight_runs(ops: Sequence[Operation]) -> list[list[Operation]]:
    """Split a block's ops into straight-line runs. Each loop, and the return, is a run that no op may move across."""
    runs: list[list[Operation]] = [[]]
    for op in ops:
        if op.regions or type(op) is nki.ReturnOp:
            runs += [[op], []]
        else:
            runs[-1].append(op)
    return [run for run in runs if run]


def dependences(ops: Sequence[Operation], allocating: Container[int] = ()) -> Dependences:
    """The dependences within one of the `straight_runs`, based on the bytes that each access touches.

    An access with a run-time offset is taken to touch its whole tensor. Once tiles have addresses they alias by those,
    and the `nki.alloc` of a tile counts as a write of all of it. Pinned tiles always alias by their addresses.

    `allocating` holds the positions of instructions that also stand for the `nki.alloc` of the tile they overwrite.
    """
    return _Analysis(ops, allocating).result


def _allocation_of(value: SSAValue) -> Allocation:
    op = value.owner
    assert type(op) is nki.AllocOp or type(op) is nki.ArgumentOp
    properties: Mapping[str, Any] = op.properties
    partition = address = None
    if "pinned" in properties:
        partition, address = properties["pinned"].data
    elif "partition" in properties:
        partition = properties["partition"].data
    if "address" in properties:
        address = properties["address"].data
    return Allocation(type_data_of(value), address, 0, partition, type(op) is nki.ArgumentOp)


def _region(tile: SSAValue) -> Hashable:
    """A key that is equal for the PSUM tiles that the allocator has put in the same partitions of one bank."""
    op = tile.owner
    if type(op) is not nki.AllocOp or "address" not in op.properties or "pinned" in op.properties:
        return id(tile)
    return "bank", op.get("address") // PSUM_BANK_BYTES, op.get("partition")


class _Analysis:
    def __init__(self, ops: Sequence[Operation], allocating: Container[int]) -> None:
        self.allocating = allocating
        forms = nki.forms_of(ops)
        self.aliases = AliasAnalysis(
            ((form, operands_of(op)) for op, form in zip(ops, forms) if form),
            (buffer for op in ops if nki.is_instruction(op) for buffer in op.buffers),
            _allocation_of,
        )
        self.last_user: dict[Hashable, int] = {}
        """The last op that used each piece of hidden state, each virtual register and each matmul destination."""
        self.definitions: dict[int, int] = {}
        """The op that defines each scalar, keyed by the id of its value."""
        self.hidden_states: dict[Form, tuple[str, ...]] = {}
        self.psum_regions: dict[int, Hashable] = {}
        """The `_region` of each matmul destination, keyed by the id of its value."""
        self.result = all_producers, all_predecessors = Dependences([], [])
        has_labels = False
        predecessors: list[int]
        for position, (op, form) in enumerate(zip(cast("Sequence[nki.Instruction]", ops), forms)):
            if form is None:
                producers, predecessors = self._add_other(position, op), []
            else:
                producers, predecessors = self._add_instruction(position, op, form)
                has_labels |= "label" in op.properties
            all_producers.append(producers)
            all_predecessors.append(predecessors)
        if has_labels:
            self._add_explicit_edges(ops)

    def _add_instruction(self, position: int, op: nki.Instruction, form: Form) -> tuple[list[int], list[int]]:
        operands = operands_of(op)
        producers, predecessors = self.aliases.add(position, form, op.offsets, tuple(operands))  # faster to index
        if position in self.allocating:
            producers, predecessors = producers + predecessors, []
        if len(operands) > len(form.roles) or op.results:
            self._add_scalars(position, op, op.scalars, producers)
        states = self.hidden_states.get(form)
        if states is None:
            states = self.hidden_states[form] = op.signature().state(form)
        for state in states:
            self._use_state(state, position, predecessors)
        if form.engine == "tensor":  # Accumulation groups that share a PSUM tile or bank must not be interleaved.
            for output in compress(operands, form.written):
                region = self.psum_regions.get(id(output)) or self.psum_regions.setdefault(id(output), _region(output))
                self._use_state(region, position, predecessors)
        return producers, predecessors

    def _add_other(self, position: int, op: Operation) -> list[int]:
        """Add an allocation or a scalar op, and return its producers."""
        producers: list[int] = []
        if type(op) not in nki.BUFFER_OPS:
            self._add_scalars(position, op, operands_of(op), producers)
            for operand in operands_of(op):
                if operand.type == nki.REGISTER:
                    self._use_state(id(operand), position, producers)
        elif not declares_fixed_buffer(op):
            (tile,) = op.results
            self.aliases.clobber(position, tile, producers)
        return producers

    def _add_scalars(self, position: int, op: Operation, scalars: Sequence[SSAValue], producers: list[int]) -> None:
        producers += [self.definitions[id(scalar)] for scalar in scalars if id(scalar) in self.definitions]
        for result in op.results:
            self.definitions[id(result)] = position

    def _use_state(self, state: Hashable, position: int, found: list[int]) -> None:
        if state in self.last_user:
            found.append(self.last_user[state])
        self.last_user[state] = position

    def _add_explicit_edges(self, ops: Sequence[Operation]) -> None:
        instructions = [(position, op) for position, op in enumerate(ops) if nki.is_instruction(op)]
        labelled: dict[int, list[int]] = {}
        for position, op in instructions:
            if "label" in op.properties:
                labelled.setdefault(op.get("label"), []).append(position)
        for position, op in instructions:
            for name, lists in (("after", self.result.producers), ("follows", self.result.predecessors)):
                for label in op.get(name, ()):
                    if label != op.get("label"):
                        lists[position] += labelled.get(label, ())


def declares_fixed_buffer(op: Operation) -> bool:
    """Whether an op declares an HBM tensor or a pinned tile. Such a declaration has no dependences."""
    if type(op) not in nki.BUFFER_OPS:
        return False
    (buffer,) = op.results
    return "pinned" in op.properties or not type_data_of(buffer).on_chip
