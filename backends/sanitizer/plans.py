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
    checks: list[Check]
    has_indices: bool
    needs_unique: bool
    is_routine: bool
    """With defined inputs and addresses that are in order, all there is to do is to mark its one output as written."""
    cover: tuple[int, int] | None
    """The rows and bytes that its first operand covers, if it has no gap."""


def plan_of(form: Form) -> Plan:
    plan: Plan | None = form.memo.get(plan_of)
    if plan is None:
        checks = checks_of(form)
        has_indices = form.kind in GATHER_ROLES or any(role.endswith(INDEX_SUFFIX) for role in form.roles)
        one_output = form.written[0] and sum(form.written) == 1 and form.kind != "tensor_store"
        is_routine = one_output and rules.is_simple(form) and not checks and not has_indices
        plan = form.memo[plan_of] = Plan(
            read_operands(form), checks, has_indices, needs_unique_indices(form), is_routine, _cover(form.accesses[0])
        )
    return plan


def _cover(access: Access) -> tuple[int, int] | None:
    if not access.on_chip:
        dense = merge_dims(access.dims) in ((), ((1, access.size),))
        return (1, access.size * access.dtype.size) if dense else None
    dense = access.free_dims in ((), ((1, access.free_size),)) and (access.partitions == 1 or access.dims[0][0] == 1)
    return (access.partitions, access.free_size * access.dtype.size) if dense else None
