"""The register instructions that timing depends on: the backward slice of branch conditions and run-time shapes.

The timing model has no tensor data, so a register that is loaded from a tensor is unknown, unless a run of the machine
has supplied the loaded values. Unknown registers are absent from the register file.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from nki_compiler.backends.runtime.registers import (
    RANK,
    Reader,
    Registers,
    evaluator_of,
    positions_of,
    register_reader,
    register_writer,
)
from nki_compiler.diagnostics import DeviceError
from nki_compiler.dialects.trn import AluOp, Instruction, Register, TensorLoadOp, TensorStoreOp
from nki_compiler.target.devices import REGISTERS, Device

Update: TypeAlias = Callable[[], None]
"""A function that applies one instruction to the register file."""

_PARTITION_STRIDE = 1 << 32
_LOAD_COUNT = -1
"""The position that counts the loads so far. It is in the register file so that restoring the file rewinds them."""


class _DataFlow(NamedTuple):
    op: Instruction
    target: Register | None
    """The register or spill slot that the op writes, or None for a store to a tensor."""
    sources: tuple[Register, ...]


class RegisterSlice:
    """Evaluates the instructions of one stream that some given registers depend on.

    Spill slots in SBUF count as further registers. `loaded` are the results of the stream's tensor_loads, in order.
    """

    def __init__(
        self, ops: Iterable[Instruction], needed: Iterable[int], device: Device, loaded: Sequence[int] | None
    ) -> None:
        """`needed` are the positions in the register file whose values the caller will read."""
        self.values: dict[int, int] = {RANK: 0}
        self._spill_area = device.sbuf_usable_bytes
        self._loaded = loaded
        self._flows = {op: self._flow(op) for op in ops if op.DEFINES or type(op) is TensorStoreOp}
        self._needed = _backward_slice(needed, self._flows.values())

    def _flow(self, op: Instruction) -> _DataFlow:
        form, (addresses, _, registers) = op.form, op.placement
        if not form.accesses:
            return _DataFlow(op, registers[0], registers[1:])
        access, slot = form.accesses[0], None
        if access.memory == "sbuf" and access.is_static and addresses[0] >= self._spill_area:
            word = (access.partition * _PARTITION_STRIDE + addresses[0]) // 4
            slot = Register(REGISTERS + word, access.dtype.size == 8)
        if type(op) is TensorStoreOp:
            return _DataFlow(op, slot, registers[-1:])
        return _DataFlow(op, registers[0], () if slot is None else (slot,))

    def update_of(self, op: Instruction) -> Update | None:
        """The op's effect on `values`, or None if timing cannot depend on it."""
        if op not in self._flows:
            return None
        _, target, sources = self._flows[op]
        if target is None:
            return None
        if type(op) is TensorLoadOp and self._loaded is not None:
            return self._assignment(op, target, self._next_loaded)
        if self._needed.isdisjoint(positions_of(op, target)):
            return None
        if not op.form.accesses:
            return self._assignment(op, target, evaluator_of(op))
        return self._assignment(op, target, register_reader(op, sources[0]) if sources else _unknown)

    def positions_used(self, op: Instruction) -> list[int]:
        """The positions in `values` that the op's update reads or writes."""
        _, target, sources = self._flows[op]
        positions = [position for each in (target, *sources) if each for position in positions_of(op, each)]
        return [*positions, _LOAD_COUNT] if type(op) is TensorLoadOp else positions

    def is_linear(self, op: Instruction) -> bool:
        """Whether the op is linear, so that a loop of such ops with a constant stride for two trips keeps it."""
        if any(register.wide for register in op.placement.registers):
            return False
        if type(op) is TensorLoadOp:
            return self._loaded is None
        return type(op) is not AluOp or op.form.options["op"] in ("add", "subtract")

    def _next_loaded(self, _: Registers) -> int:
        count = self.values.get(_LOAD_COUNT, 0)
        self.values[_LOAD_COUNT] = count + 1
        return (self._loaded or ())[count]

    def _assignment(self, op: Instruction, target: Register, evaluate: Reader) -> Update:
        values, write, positions = self.values, register_writer(op, target), positions_of(op, target)

        def assign() -> None:
            try:
                write(values, evaluate(values))
            except (LookupError, DeviceError):  # an unknown input, or a division by zero, which the machine reports
                for position in positions:
                    values.pop(position, None)

        return assign


def _unknown(_: Registers) -> int:
    raise LookupError("the value comes from a tensor")


def _backward_slice(needed: Iterable[int], flows: Iterable[_DataFlow]) -> set[int]:
    """The positions in `needed`, and all those that they are computed from."""
    inputs: dict[int, set[int]] = {}
    for op, target, sources in flows:
        for position in positions_of(op, target) if target else ():
            inputs.setdefault(position, set()).update(*(positions_of(op, source) for source in sources))
    found, pending = set[int](), list(needed)
    while pending:
        if (position := pending.pop()) not in found:
            found.add(position)
            pending += inputs.get(position, ())
    return found
