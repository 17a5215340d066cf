"""The input and the output of a rule: the `Call` that it checks, and the `Finding`s that it yields."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple, TypeAlias

from nki_compiler.dialects import nki
from nki_compiler.passes.verify.messages import listed, other_target_help
from nki_compiler.target.devices import Ability, Device, first_with
from nki_compiler.target.forms import INDEX_SUFFIX, Access, Form

_PLACEHOLDER = re.compile(r"\$(\d+)")


def placeholder(position: int) -> str:
    """The text that refers to an operand in the message of a `Finding`."""
    return f"${position}"


class Finding(NamedTuple):
    """A violation of a rule. A form does not know its tensors, so `message` refers to operands by placeholders."""

    code: str
    message: str
    help: str | None = None

    def operand_positions(self) -> list[int]:
        """The positions of the operands that the message refers to."""
        return [int(position) for position in _PLACEHOLDER.findall(self.message)]

    def render(self, operand_name: Callable[[int], str]) -> str:
        """The message, with each placeholder replaced by the name of the operand at its position."""
        return _PLACEHOLDER.sub(lambda match: operand_name(int(match[1])), self.message)


Findings: TypeAlias = Iterator[Finding]


class CallOperand:
    """A tensor operand of a `Call`. It formats as a placeholder, which becomes its role and name in a diagnostic."""

    def __init__(self, position: int, role: str, access: Access) -> None:
        self.position, self.role, self.access = position, role, access
        self.dtype, self.memory, self.shape = access.dtype, access.memory, access.shape
        self.start, self.partitions, self.free_size = access.partition, access.partitions, access.free_size
        self.dynamic = access.dynamic.kind if access.dynamic else None
        """The kind of its run-time offset (see `target.forms.Dynamic`), or None if it has none."""

    def __str__(self) -> str:
        return placeholder(self.position)


class Call:
    """An instruction's form on one device. The `expect_` methods are checks that many rules share."""

    def __init__(self, form: Form, device: Device) -> None:
        self.form, self.device = form, device
        self.op_class = nki.INSTRUCTIONS[form.kind]
        self.signature = self.op_class.signature()
        self.is_compute = nki.ComputeInstruction.matches(form)
        self.all_operands = [CallOperand(n, role, access) for n, (role, access) in enumerate(form.operands())]
        self.operands = [operand for operand in self.all_operands if not operand.role.endswith(INDEX_SUFFIX)]
        """The operands that the user passed, without their index tiles."""

    def __getitem__(self, role: str) -> CallOperand:
        return self.all_operands[self.form.roles.index(role)]

    def get(self, role: str) -> CallOperand | None:
        return self[role] if role in self.form.roles else None

    def index_tile_of(self, operand: CallOperand) -> CallOperand:
        return self.all_operands[operand.position + 1]

    def option(self, name: str) -> Any:
        return self.form.options[name]

    def has(self, name: str) -> bool:
        """Whether a parameter was given, as a tile or as a constant."""
        return name in self.form.roles or self.form.options.get(name) is not None

    def expect_ability(self, ability: Ability, instead: str = "") -> Findings:
        if ability not in self.device.abilities:
            help = other_target_help(self.device, first_with(ability))
            yield Finding(
                "target-limit",
                f"{self.device} does not support {ability.value}",
                f"{help}; on {self.device}, {instead}" if instead else help,
            )

    def expect_one_of(self, name: str, allowed: Collection[object]) -> Findings:
        if self.option(name) not in allowed:
            yield Finding("option-value", f"`{name}` must be {listed(allowed)}, not {self.option(name)}")

    def expect_in_range(self, name: str, lowest: int, highest: int) -> Findings:
        if not lowest <= self.option(name) <= highest:
            yield Finding("option-value", f"`{name}` must be in {lowest}..{highest}, not {self.option(name)}")

    def expect_same_dtype(self, first: CallOperand, second: CallOperand) -> Findings:
        if first.dtype is not second.dtype:
            yield Finding(
                "operand-dtype",
                f"{first} is {first.dtype} and {second} is {second.dtype}, but this instruction does not convert",
                "give both the same dtype, and cast before or after with `nisa.tensor_copy`",
            )

    def expect_free_size(self, operand: CallOperand, expected: int, why: str = "") -> Findings:
        if operand.free_size != expected:
            reason = f" ({why})" if why else ""
            yield Finding(
                "operand-shape",
                f"{operand} has shape {operand.shape}, but needs {expected} element{'s' * (expected != 1)} "
                f"a partition{reason}",
            )

    def expect_not_both_in_psum(self, first: str, second: str) -> Findings:
        one, other = self.get(first), self.get(second)
        if one and other and one.memory == other.memory == "psum":
            yield Finding("two-psum-inputs", f"{one} and {other} are both in PSUM")


Rule: TypeAlias = Callable[[Call], Findings]
RuleTable: TypeAlias = dict[type[nki.Instruction], Rule]
"""The rule that is specific to each instruction. One whose signature says everything needs no entry."""
