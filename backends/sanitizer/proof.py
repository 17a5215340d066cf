"""Decides, before any run, which tensors never give undefined data to a read. They need no shadow.

A tensor is sure if it starts out defined, or is a tile that is written whole before any other use, and if all that is
written to it is made from sure tensors. An instruction on sure tensors alone, with nothing else to check, is exempt.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import compress

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.runtime.link import LINK_KINDS
from nki_compiler.backends.sanitizer.plans import plan_of
from nki_compiler.backends.sanitizer.tensors import DEFINED_ROLES, outline_of
from nki_compiler.dialects.trn import Instruction
from nki_compiler.target.forms import Form


def sure_tensors(core: MergedCore, doubtful: Collection[int]) -> set[int]:
    """Their positions in the core's table. `doubtful` are those that another tensor or core may change."""
    tensors, stretches, loops = core.tensors, core.block_numbers, core.loop_sites
    unsure = set(doubtful)
    valid_in: dict[int, int | None] = {n: None for n, tensor in enumerate(tensors) if tensor.role in DEFINED_ROLES}
    """For each tensor met so far, the stretch of code in which it has surely been written; None for all."""
    feeds: defaultdict[int, list[int]] = defaultdict(list)
    plans = {form: (plan_of(form), _passes_on(form)) for form in set(core.forms) if form.accesses}
    for position, (form, (_, numbers, _)) in enumerate(zip(core.forms, core.placements)):
        if not numbers:
            continue
        plan, passes_on = plans[form]
        for index in plan.reads:
            if valid_in.get(numbers[index], -1) not in (None, stretches[position]):
                unsure.add(numbers[index])
        for index, cover in plan.outputs:
            target = numbers[index]
            if not passes_on:
                unsure.add(target)
            elif target not in valid_in and _fills(form, index) and cover == outline_of(tensors[target]):
                valid_in[target] = stretches[position] if loops[position] else None
            for source in plan.reads:
                feeds[numbers[source]].append(target)
    unsure.update(number for number in range(len(tensors)) if number not in valid_in)
    waiting = list(unsure)
    while waiting:
        spoilt = set(feeds.get(waiting.pop(), ())) - unsure
        unsure |= spoilt
        waiting += spoilt
    return valid_in.keys() - unsure


def _passes_on(form: Form) -> bool:
    """Whether an instruction makes defined outputs of defined inputs, whatever else has happened."""
    plan = plan_of(form)
    return plan.is_routine and not plan.accumulates and form.kind not in ("tensor_store", *LINK_KINDS)


def _fills(form: Form, output: int) -> bool:
    """Whether it is bound to write every element of an output, at a fixed place."""
    return form.is_static or (form.accesses[output].is_static and form.options.get("oob_mode") != "skip")


def exempt_ops(core: MergedCore, sure: set[int]) -> Sequence[Instruction]:
    quiet = {form for form in set(core.forms) if form.accesses and _passes_on(form) and not plan_of(form).checks}
    chosen = (form in quiet and sure.issuperset(numbers) for form, (_, numbers, _) in zip(core.forms, core.placements))
    return list(compress(core.ops, chosen))
