"""What the passes on scalars share: their ops by class, literals, and the engines that need each value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of
from nki_compiler.target.devices import ENGINES

DIVISION_OPS = frozenset({nki.FloorDivOp, nki.ModOp})
BINARY_OPS = frozenset({nki.AddOp, nki.SubOp, nki.MulOp}) | DIVISION_OPS
LOAD_OPS = frozenset({nki.ScalarLoadOp, nki.RegisterLoadOp})
STORE_OPS = frozenset({nki.ScalarStoreOp, nki.RegisterStoreOp})
ARITHMETIC_OPS = BINARY_OPS | {nki.ConstantOp, nki.CompareOp}
VALUE_OPS = ARITHMETIC_OPS | LOAD_OPS | {nki.RegisterAllocOp, nki.RegisterReadOp}
"""The ops that give a scalar or a register."""


def has_scalars(ops: Iterable[Operation]) -> bool:
    """Whether the ops of a core's own block use any scalar. Every scalar inside a loop has one outside: its bound."""
    return not VALUE_OPS.isdisjoint(map(type, ops))


def literal_of(value: SSAValue) -> int | None:
    owner = value.owner
    return owner.value if type(owner) is nki.ConstantOp else None


def can_fault(op: Operation) -> bool:
    """Whether an op divides by something that may be zero."""
    return type(op) in DIVISION_OPS and not literal_of(operands_of(op)[1])


def is_named(op: Operation) -> bool:
    """Whether the kernel orders an instruction by hand, or names it, so that it must stay as it is."""
    return not op.properties.keys().isdisjoint(("name", "label", "after", "follows"))


def engine_of(op: nki.Instruction) -> str:
    """The engine of an instruction other than a load. Sync, which has the least to do, runs those that any can."""
    engine = op.form.engine
    return "sync" if engine == "unknown" else engine


def engines_needing(ops: Sequence[Any]) -> dict[SSAValue, tuple[str, ...]]:
    """The engines that must hold each scalar and register of a core, given all its ops. Unused ones are left out.

    Sequencers cannot pass values to each other, so each repeats the loads and the arithmetic that its own
    instructions depend on. All five need what decides a branch.
    """
    wanted: list[tuple[SSAValue, str]] = []
    sources: dict[SSAValue, list[SSAValue]] = {}
    for op in ops:
        kind, operands = type(op), operands_of(op)
        scalars = operands[len(op.form.roles) :] if "form" in op.properties else operands
        if kind in VALUE_OPS:
            sources.setdefault(op.results[0], []).extend(scalars)
        elif kind is nki.RegisterMoveOp:
            sources.setdefault(operands[0], []).append(operands[1])
        elif kind in nki.LOOP_OPS:
            wanted += [(value, engine) for value in scalars for engine in ENGINES]
        elif scalars:
            wanted += [(value, engine_of(op)) for value in scalars]

    needs: dict[SSAValue, set[str]] = {}

    def spread() -> None:
        while wanted:
            value, engine = wanted.pop()
            if engine not in needs.setdefault(value, set()):
                needs[value].add(engine)
                wanted.extend((source, engine) for source in sources.get(value, ()))

    spread()
    for op in reversed(ops):  # a fault or an edge of the schedule is an effect, even where the value is unused
        if type(op) in VALUE_OPS and op.results[0] not in needs and (can_fault(op) or is_named(op)):
            wanted.append((op.results[0], "sync"))
            spread()
    return {value: tuple(engine for engine in ENGINES if engine in engines) for value, engines in needs.items()}
