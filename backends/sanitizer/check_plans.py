"""The checks that the sanitizer must run for an instruction, computed once for each form."""

from __future__ import annotations

from typing import NamedTuple

from nki_compiler.backends.memory.places import dense_rectangle
from nki_compiler.backends.sanitizer import rules
from nki_compiler.backends.sanitizer.addresses import needs_unique_indices
from nki_compiler.backends.sanitizer.numerics import Check, checks_of
from nki_compiler.backends.sanitizer.propagation import read_operands
from nki_compiler.backends.sanitizer.tensors import Rectangle
from nki_compiler.dialects import trn
from nki_compiler.dialects.traits import Gather
from nki_compiler.target.forms import Form


class CheckPlan(NamedTuple):
    """What the sanitizer needs to know about a form."""

    reads: tuple[int, ...]
    """The positions of the operands that are read."""
    outputs: tuple[tuple[int, Rectangle | None], ...]
    """The position of each output, with the rectangle that it covers if it is dense."""
    checks: list[Check]
    has_indices: bool
    needs_unique_indices: bool
    has_fast_path: bool
    """Whether defined inputs and in-bounds addresses make every output fully defined."""
    has_registers: bool
    """Whether it reads or writes a register, which may be tainted."""
    accumulates: bool
    uses_shared_hbm: bool


def check_plan(form: Form) -> CheckPlan:
    plan: CheckPlan | None = form.memo.get(check_plan)
    if plan is None:
        outputs = tuple(
            (index, dense_rectangle(form.accesses[index])) for index, written in enumerate(form.written) if written
        )
        has_indices = Gather.of(form) is not None or form.has_index_tile
        has_fast_path = rules.defines_outputs(form) and not has_indices and not any(a.slots for a in form.accesses)
        has_registers = form.scalar_count > 0 or trn.TensorLoadOp.matches(form) or trn.TensorStoreOp.matches(form)
        plan = form.memo[check_plan] = CheckPlan(
            reads=read_operands(form),
            outputs=outputs,
            checks=checks_of(form),
            has_indices=has_indices,
            needs_unique_indices=needs_unique_indices(form),
            has_fast_path=has_fast_path,
            has_registers=has_registers,
            accumulates=rules.accumulates(form),
            uses_shared_hbm=any(access.memory == "shared_hbm" for access in form.accesses),
        )
    return plan
