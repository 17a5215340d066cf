"""What a rule is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple, TypeAlias

from nki_compiler.dialects.nki import INSTRUCTIONS, ComputeInstruction
from nki_compiler.passes.verify.messages import listed, other_target
from nki_compiler.target.devices import Ability, Device, first_with
from nki_compiler.target.forms import INDEX_SUFFIX, Access, Form


class Finding(NamedTuple):
    """A fault of a form. In `message`, `$n` stands for operand n, whose tensor only an op knows."""

    code: str
    message: str
    help: str | None = None


Findings: TypeAlias = Iterator[Finding]


class Tile:
    """An operand of a form. In a message it turns into its role and the name of its tensor."""

    def __init__(self, position: int, role: str, access: Access) -> None:
        self.position, self.role, self.access = position, role, access
        self.dtype, self.memory, self.shape = access.dtype, access.memory, access.shape
        self.start, self.partitions, self.free = access.partition, access.partitions, access.free_size
        self.dynamic = access.dynamic.kind if access.dynamic else None

    def __str__(self) -> str:
        return f"${self.position}"


class Call:
    """A form on a device, with the checks that many rules share."""

    def __init__(self, form: Form, device: Device) -> None:
        self.form, self.device, self.kind = form, device, form.kind
        self.signature = INSTRUCTIONS[form.kind].signature()
        self.is_compute = issubclass(INSTRUCTIONS[form.kind], ComputeInstruction)
        self.operands = [Tile(position, role, access) for position, (role, access) in enumerate(form.operands())]
        self.tiles = [tile for tile in self.operands if not tile.role.endswith(INDEX_SUFFIX)]
        """The operands that the user passed, without their index tiles."""

    def __getitem__(self, role: str) -> Tile:
        return self.operands[self.form.roles.index(role)]

    def get(self, role: str) -> Tile | None:
        return self[role] if role in self.form.roles else None

    def index_of(self, tile: Tile) -> Tile:
        return self.operands[tile.position + 1]

    def option(self, name: str) -> Any:
        return self.form.options[name]

    def has(self, name: str) -> bool:
        """Whether a parameter was given, as a tile or as a constant."""
        return name in self.form.roles or self.form.options.get(name) is not None

    def needs(self, ability: Ability, instead: str = "") -> Findings:
        if ability not in self.device.abilities:
            help = other_target(self.device, first_with(ability))
            yield Finding(
                "target-limit",
                f"{self.device} does not support {ability.value}",
                f"{help}; on {self.device}, {instead}" if instead else help,
            )

    def one_of(self, name: str, allowed: Collection[object]) -> Findings:
        if self.option(name) not in allowed:
            yield Finding("option-value", f"`{name}` must be {listed(allowed)}, not {self.option(name)}")

    def within(self, name: str, lowest: int, highest: int) -> Findings:
        if not lowest <= self.option(name) <= highest:
            yield Finding("option-value", f"`{name}` must lie in {lowest}..{highest}, not at {self.option(name)}")

    def same_dtype(self, first: Tile, second: Tile) -> Findings:
        if first.dtype is not second.dtype:
            yield Finding(
                "operand-dtype",
                f"{first} is {first.dtype} and {second} is {second.dtype}, but this instruction does not convert",
                "give both the same dtype, and cast before or after with `nisa.tensor_copy`",
            )

    def free_size(self, tile: Tile, expected: int, why: str = "") -> Findings:
        if tile.free != expected:
            reason = f" ({why})" if why else ""
            yield Finding(
                "operand-shape",
                f"{tile} has shape {tile.shape}, but needs {expected} element{'s' * (expected != 1)} "
                f"a partition{reason}",
            )

    def not_both_in_psum(self, first: str, second: str) -> Findings:
        one, other = self.get(first), self.get(second)
        if one and other and one.memory == other.memory == "psum":
            yield Finding("two-psum-inputs", f"{one} and {other} are both in PSUM")


Rule: TypeAlias = Callable[[Call], Findings]
