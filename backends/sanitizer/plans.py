"""What the sanitizer has to do for an instruction, worked out once for each form."""

from __future__ import annotations

from typing import NamedTuple

from nki_compiler.backends.sanitizer import rules
from nki_compiler.backends.sanitizer.addresses import needs_unique_indices
from nki_compiler.backends.sanitizer.flow import read_operands
from nki_compiler.backends.sanitizer.numerics import Check, checks_of
from nki_compiler.backends.semantics.gathers import GATHER_ROLES
from nki_compiler.target.forms import INDEX_SUFFIX, Access, Form, merge_dims


class Plan(NamedTuple):
    reads: tuple[int, ...]
    outputs: tuple[tuple[int, tuple[int, int] | None], ...]
    """For each, its position and, if it has no gap, the rows and bytes that it covers."""
    checks: list[Check]
    has_indices: bool
    needs_unique: bool
    is_routine: bool
    """With defined inputs and addresses that are in order, all of each output is defined."""
    has_registers: bool
    accumulates: bool
    is_shared: bool
    """It touches shared HBM."""


def plan_of(form: Form) -> Plan:
    plan: Plan | None = form.memo.get(plan_of)
    if plan is None:
        checks = checks_of(form)
        outputs = tuple((index, _cover(form.accesses[index])) for index, written in enumerate(form.written) if written)
        has_indices = form.kind in GATHER_ROLES or any(role.endswith(INDEX_SUFFIX) for role in form.roles)
        is_routine = rules.defines_outputs(form) and not has_indices and not any(a.slots for a in form.accesses)
        has_registers = form.scalar_count > 0 or form.kind in ("tensor_load", "tensor_store")
        plan = form.memo[plan_of] = Plan(
            read_operands(form),
            outputs,
            checks,
            has_indices,
            needs_unique_indices(form),
            is_routine,
            has_registers,
            rules.accumulates(form),
            any(access.memory == "shared_hbm" for access in form.accesses),
        )
    return plan


def _cover(access: Access) -> tuple[int, int] | None:
    if not access.on_chip:
        dense = merge_dims(access.dims) in ((), ((1, access.size),))
        return (1, access.size * access.dtype.size) if dense else None
    dense = access.free_dims in ((), ((1, access.free_size),)) and (access.partitions == 1 or access.dims[0][0] == 1)
    return (access.partitions, access.free_size * access.dtype.size) if dense else None
