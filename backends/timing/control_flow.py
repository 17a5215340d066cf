"""The way that one stream takes through its branches, as legs from one barrier to the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from nki_compiler.backends.timing.registers import REGISTER_KINDS, Effect, Reader, Registers
from nki_compiler.dialects.trn import Instruction, Register
from nki_compiler.target.alu import CONDITIONS
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Access, Form

Step: TypeAlias = tuple[Instruction, Form]
"""An instruction, and its form with the run-time counts and steps filled in."""

_CONTROL_KINDS = frozenset({"label", "compare_branch", "barrier"})


class NeedsData(Exception):
    """A branch or a shape depends on what a tensor holds."""

    def __init__(self, op: Instruction) -> None:
        self.op, self.what = op, "loop" if op.form.kind == "compare_branch" else "shape"


@dataclass(eq=False)
class Block:
    """Instructions that always run together. Only the last can branch, be a barrier or have a run-time shape."""

    steps: list[Step] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    linear: bool = True
    """Its effects are linear, and its branch flips at most once as its inputs move on."""
    taken: Callable[[], bool] | None = None
    target: int = 0
    shape: Callable[[], Form] | None = None
    barrier: Instruction | None = None


class Leg(NamedTuple):
    """What a stream runs up to a barrier, or to its end."""

    path: tuple[Block | Form, ...]
    """A block whose last instruction has a run-time shape is followed by that instruction's form."""
    length: int
    barrier: Instruction | None

    def steps(self) -> list[Step]:
        steps: list[Step] = []
        for part in self.path:
            if isinstance(part, Block):
                steps += part.steps
            else:
                steps[-1] = (steps[-1][0], part)
        return steps


def _slot_registers(op: Instruction) -> list[Sequence[Register]]:
    """For each access, the registers that give its counts and steps."""
    found: list[Sequence[Register]] = []
    end = int(op.DEFINES)
    for access in op.form.accesses:
        end += access.scalar_count
        found.append(op.placement.registers[end - len(access.slots) : end])
    return found


def _known(read: Reader, op: Instruction) -> int:
    value = read()
    if value is None:
        raise NeedsData(op)
    return value


class Route:
    """Follows one stream. `too_long` is called with the last branch when a single leg passes `max_steps`."""

    def __init__(
        self,
        ops: Sequence[Instruction],
        device: Device,
        loaded: Sequence[int] | None,
        max_steps: int,
        too_long: Callable[[Instruction], Exception],
    ) -> None:
        self._registers = Registers(device, loaded)
        self.values = self._registers.values
        """All the state of the stream, but for its position."""
        self._longest, self._too_long = max_steps + len(ops), too_long
        steps = [(op, op.properties["form"].data) for op in ops]  # type: ignore[attr-defined]
        forms = {form for _, form in steps}
        shaped = {form for form in forms if any(access.slots for access in form.accesses)}
        straight = not shaped and all(form.kind not in _CONTROL_KINDS for form in forms)
        self._blocks = [Block(steps)] if straight else self._split(steps, shaped)

    def _split(self, steps: list[Step], shaped: set[Form]) -> list[Block]:
        registers = self._registers
        needed = [r for op, form in steps if form.kind == "compare_branch" for r in op.placement.registers]
        needed += [r for op, form in steps if form in shaped for slots in _slot_registers(op) for r in slots]
        registers.need(needed, (op for op, form in steps if form.kind in REGISTER_KINDS))
        blocks, labels = [Block()], {}
        for step in steps:
            op, form = step
            if form.kind == "label":
                labels[form.options["target"]] = len(blocks)
                blocks.append(Block())
            block = blocks[-1]
            block.steps.append(step)
            if form.kind in REGISTER_KINDS and (effect := registers.effect(op)):
                block.effects.append(effect)
                block.linear &= registers.is_linear(op)
            if form.kind == "compare_branch":
                block.taken = self._condition(op)
                block.linear &= form.options["condition"] not in ("eq", "ne")
            elif form.kind == "barrier":
                block.barrier = op
            elif form in shaped:
                block.shape, block.linear = self._shape(op), False
            else:
                continue
            blocks.append(Block())
        for block in blocks:
            if block.taken:
                block.target = labels[block.steps[-1][1].options["target"]]
        return blocks

    def _condition(self, op: Instruction) -> Callable[[], bool]:
        holds = CONDITIONS[op.form.options["condition"]]
        first, second = self._registers.inputs(op, op.placement.registers)
        return lambda: holds(_known(first, op), _known(second, op))

    def _shape(self, op: Instruction) -> Callable[[], Form]:
        form, readers = op.form, [self._registers.inputs(op, slots) for slots in _slot_registers(op)]

        def filled(access: Access, slots: list[Reader]) -> Access:
            """A negative count, which the machine reports, takes no time."""
            values = ((_known(read, op), is_count) for read, (_, is_count) in zip(slots, access.slots))
            return access.with_slots([max(value, 0) if is_count else value for value, is_count in values])

        return lambda: form.with_accesses(list(map(filled, form.accesses, readers)))

    def follow(self, position: int) -> tuple[Leg, int]:
        """Run the leg that starts at a block. Also gives the block after it."""
        blocks, length = self._blocks, 0
        path: list[Block | Form] = []
        while position < len(blocks):
            block = blocks[position]
            position += 1
            path.append(block)
            length += len(block.steps)
            for effect in block.effects:
                effect()
            if block.barrier:
                return Leg(tuple(path), length, block.barrier), position
            if block.shape:
                path.append(block.shape())
            elif block.taken and block.taken():
                position = block.target
                if length > self._longest:
                    raise self._too_long(block.steps[-1][0])
        return Leg(tuple(path), length, None), position
