"""Load balancing among the Vector, Scalar and GpSimd engines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.engines import engine_for, obstacles
from nki_compiler.passes.analysis.numerics import cannot_underflow, is_bitwise
from nki_compiler.passes.optimize.engine_load import busy_times, instructions_by_block, issue_ns
from nki_compiler.passes.optimize.patterns import AnalyzedModule, Changes, TensorPass
from nki_compiler.passes.verify.rules import findings_of
from nki_compiler.target.devices import Device
from nki_compiler.target.dtypes import FLOAT32
from nki_compiler.target.forms import Form

_ENGINES = ("vector", "scalar", "gpsimd")
_ARITHMETIC = frozenset({"add", "subtract", "multiply"})


@dataclass(frozen=True)
class BalanceEnginesPass(TensorPass):
    """Move instructions from the busiest engine of a block to another that gives the same bits.

        nki.tensor_copy(dst = %a sbuf .., src = %p psum ..)       nki.tensor_copy(dst = %a ..) {engine = scalar}
        nki.tensor_copy(dst = %b sbuf .., src = %q psum ..)  ->   nki.tensor_copy(dst = %b ..)

    With `fastest`, each instruction goes to the engine that finishes it soonest instead, which suits a chain of
    dependent instructions. `only` names the one instruction to move, such as `tensor_copy`.
    """

    name = "balance-engines"

    fastest: bool = False
    only: str | None = None

    def rewrite(self, kernel: AnalyzedModule) -> Changes:
        module, device = kernel.module, kernel.device
        changes: Changes = Counter()
        for ops in instructions_by_block(module):
            groups: dict[Form, list[nki.Instruction]] = {}
            for op in ops:
                if type(op) in _OTHER_ENGINES and self.only in (None, op.kind()) and not op.has_ordering_edges:
                    groups.setdefault(op.form, []).append(op)
            moves = sorted(move for form in groups for move in _moves(form, device))
            busy = busy_times(ops, device) if moves else {}
            for each in moves:
                group = groups[each.form]
                count = len(group) * (each.ratio < 1) if self.fastest else _count_to_move(each, len(group), busy)
                chosen = [op for n, op in enumerate(group) if n * count % len(group) < count]
                for op in chosen:
                    op.form = each.moved
                    changes[op.site, f"set engine=nisa.engine.{each.moved.engine}"] += 1
                groups[each.form] = [op for op in group if op.form is each.form]
                busy[each.source] -= count * each.source_ns
                busy[each.moved.engine] += count * each.source_ns * each.ratio
        return changes


@dataclass(order=True)
class _Move:
    ratio: float
    """The time on the new engine over the time on the present one."""
    source_ns: float = field(compare=False)
    source: str = field(compare=False)
    form: Form = field(compare=False)
    moved: Form = field(compare=False)


def _count_to_move(move: _Move, available: int, busy: dict[str, float]) -> int:
    """How many instructions level the two engines. None move unless theirs is about the busiest."""
    source, target = busy[move.source], busy[move.moved.engine]
    if source < 0.75 * max(busy[engine] for engine in _ENGINES):
        return 0
    count = max(0, min(available, round((source - target) / (move.source_ns * (1 + move.ratio)))))
    return count if target + count * move.source_ns * move.ratio < source else 0


def _moves(form: Form, device: Device) -> Iterator[_Move]:
    source = engine_for(form, device)
    for engine in _OTHER_ENGINES[nki.INSTRUCTIONS[form.kind]](form, source) if form.is_static else ():
        if engine == source or obstacles(form, engine, device):
            continue
        if not findings_of(moved := form.with_options(engine=engine), device):
            source_ns = issue_ns(form, device)
            yield _Move(issue_ns(moved, device) / source_ns, source_ns, source, form, moved)


def _copy_engines(form: Form, engine: str) -> tuple[str, ...]:
    """Scalar converts through float32 even between equal dtypes, which changes large integers and narrow NaNs."""
    dtype = form["src"].dtype
    is_same_on_scalar = form["dst"].dtype is not dtype or dtype is FLOAT32 or (dtype.is_integer and dtype.size <= 2)
    return _ENGINES if is_same_on_scalar else () if engine == "scalar" else ("vector", "gpsimd")


def _arithmetic_engines(form: Form, engine: str) -> tuple[str, ...]:
    """GpSimd computes 32-bit integers exactly and Vector does not. Scalar rounds two stages once, and flushes."""
    operators = {form.options.get(name) for name in ("op", "op0", "op1")} - {None}
    is_one_stage = form.options.get("op0") in ("add", "multiply") and form.options["op1"] is None
    on_scalar = ("scalar",) if is_one_stage and cannot_underflow(form) else ()
    if engine == "scalar":
        return ("vector",) if on_scalar else ()
    if form.is_all_int32 and not is_bitwise(form):
        return ()
    return ("vector", *on_scalar, *(("gpsimd",) if operators <= _ARITHMETIC else ()))


_OTHER_ENGINES: dict[type[nki.Instruction], Callable[[Form, str], tuple[str, ...]]] = {
    nki.MemsetOp: lambda form, engine: ("vector", "gpsimd"),
    nki.TensorCopyOp: _copy_engines,
    nki.TensorScalarOp: _arithmetic_engines,
    nki.TensorTensorOp: _arithmetic_engines,
}
"""For each instruction that takes an `engine`, the engines on which a form gives the bits that it gives on its own."""
