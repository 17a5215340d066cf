"""A static analysis that proves tensors initialized: every read of them gives defined data, so they need no shadow.

A tensor is initialized if it starts out defined or is written in full before any other use, and if everything written
to it is computed from initialized tensors. An instruction that uses only initialized tensors and has no other check
is exempt from observation, unless it writes a large argument, which the undo log must see.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import compress

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.sanitizer.check_plans import check_plan
from nki_compiler.backends.sanitizer.tensors import DEFINED_ROLES, rectangle_of
from nki_compiler.backends.sanitizer.undo_log import is_logged
from nki_compiler.dialects.traits import Rendezvous
from nki_compiler.dialects.trn import Instruction, TensorStoreOp
from nki_compiler.target.forms import Form


def initialized_tensors(core: MergedCore, aliased: Collection[int]) -> set[int]:
    """The indices of a core's initialized tensors. `aliased` are those that another tensor or core may change."""
    tensors, blocks, loops = core.tensors, core.block_numbers, core.loop_sites
    unproven = set(aliased)
    written_in: dict[int, int | None] = {n: None for n, tensor in enumerate(tensors) if tensor.role in DEFINED_ROLES}
    """For each tensor that has been written in full, the basic block in which that holds, or None for all blocks."""
    users: defaultdict[int, list[int]] = defaultdict(list)
    plans = {form: (check_plan(form), _preserves_definedness(form)) for form in core.distinct_forms if form.accesses}
    for position, (form, placement) in enumerate(zip(core.forms, core.placements)):
        if not (numbers := placement.tensors):
            continue
        plan, preserves_definedness = plans[form]
        for index in plan.reads:
            if written_in.get(numbers[index], -1) not in (None, blocks[position]):
                unproven.add(numbers[index])
        for index, rectangle in plan.outputs:
            target = numbers[index]
            if not preserves_definedness:
                unproven.add(target)
            elif (
                target not in written_in
                and _writes_every_element(form, index)
                and rectangle == rectangle_of(tensors[target])
            ):
                written_in[target] = blocks[position] if loops[position] else None
            for source in plan.reads:
                users[numbers[source]].append(target)
    unproven.update(number for number in range(len(tensors)) if number not in written_in)
    worklist = list(unproven)
    while worklist:
        newly_unproven = set(users.get(worklist.pop(), ())) - unproven
        unproven |= newly_unproven
        worklist += newly_unproven
    return written_in.keys() - unproven


def _preserves_definedness(form: Form) -> bool:
    """Whether defined inputs always give defined outputs, whatever the state of the engines and of other cores."""
    plan = check_plan(form)
    has_other_source = plan.accumulates or TensorStoreOp.matches(form) or Rendezvous.of(form) is not None
    return plan.has_fast_path and not has_other_source


def _writes_every_element(form: Form, output: int) -> bool:
    """Whether an instruction is certain to write every element of an output, at a static address."""
    return form.is_static or (form.accesses[output].is_static and form.options.get("oob_mode") != "skip")


def exempt_ops(core: MergedCore, initialized: set[int]) -> Sequence[Instruction]:
    """The instructions of a core that the sanitizer need not observe."""
    unchecked = {
        form
        for form in core.distinct_forms
        if form.accesses and _preserves_definedness(form) and not check_plan(form).checks
    }
    logged = {number for number, tensor in enumerate(core.tensors) if is_logged(tensor)}
    chosen = (
        form in unchecked
        and initialized.issuperset(placement.tensors)
        and logged.isdisjoint(compress(placement.tensors, form.written))
        for form, placement in zip(core.forms, core.placements)
    )
    return list(compress(core.ops, chosen))
