"""The classes of scalar ops, and the analysis of which engines need each scalar."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of, summary_of
from nki_compiler.target.devices import ENGINES

DIVISION_OPS = frozenset({nki.FloorDivOp, nki.ModOp})
BINARY_OPS = frozenset({nki.AddOp, nki.SubOp, nki.MulOp}) | DIVISION_OPS
LOAD_OPS = frozenset({nki.ScalarLoadOp, nki.RegisterLoadOp})
ARITHMETIC_OPS = BINARY_OPS | {nki.ConstantOp, nki.CompareOp}
RANK_OPS = frozenset({nki.RankIdOp, nki.RingRankIdOp})
VALUE_OPS = ARITHMETIC_OPS | LOAD_OPS | RANK_OPS | {nki.RegisterAllocOp, nki.RegisterReadOp}
"""The ops whose result is a scalar or a register."""


def has_scalars(ops: Iterable[Operation]) -> bool:
    """Whether a core uses any scalar, given its top-level ops. A loop always has one there: its bound."""
    return not VALUE_OPS.isdisjoint(map(type, ops))


def uses_scalars(core: nki.CoreOp) -> bool:
    return summary_of(core.block, has_scalars)


def is_named(op: Operation) -> bool:
    """Whether an op is an instruction that the kernel names or orders by hand, so that it must stay as it is."""
    return nki.is_instruction(op) and (op.user_name is not None or op.has_ordering_edges)


def engine_of(op: nki.Instruction) -> str:
    """The engine of an instruction other than a load. Sync, the least busy, runs those that any engine can."""
    engine = op.form.engine
    return "sync" if engine == "unknown" else engine


def engines_needing(ops: Sequence[Operation]) -> dict[SSAValue, tuple[str, ...]]:
    """The engines that must hold each scalar and register of a core, given all its ops. Unused ones are left out.

    Sequencers cannot pass values to each other, so each repeats the loads and the arithmetic that its own
    instructions depend on. All five need what decides a branch.
    """
    wanted: list[tuple[SSAValue, str]] = []
    sources: dict[SSAValue, list[SSAValue]] = {}
    for op in ops:
        kind, operands = type(op), operands_of(op)
        scalars = operands[len(op.form.roles) :] if nki.is_instruction(op) else operands
        if kind in VALUE_OPS:
            sources.setdefault(op.results[0], []).extend(scalars)
        elif kind is nki.RegisterMoveOp:
            sources.setdefault(operands[0], []).append(operands[1])
        elif kind in nki.LOOP_OPS:
            wanted += [(value, engine) for value in scalars for engine in ENGINES]
        elif scalars and nki.is_instruction(op):
            wanted += [(value, engine_of(op)) for value in scalars]

    needs: dict[SSAValue, set[str]] = {}

    def propagate() -> None:
        while wanted:
            value, engine = wanted.pop()
            if engine not in needs.setdefault(value, set()):
                needs[value].add(engine)
                wanted.extend((source, engine) for source in sources.get(value, ()))

    propagate()
    for op in reversed(ops):  # A possible fault or an ordering edge is an effect, even if the value is unused.
        if type(op) in VALUE_OPS and op.results[0] not in needs and (nki.can_fault(op) or is_named(op)):
            wanted.append((op.results[0], "sync"))
            propagate()
    return {value: tuple(engine for engine in ENGINES if engine in engines) for value, engines in needs.items()}
