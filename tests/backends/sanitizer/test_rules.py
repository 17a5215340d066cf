"""Tests each propagation rule against what its instruction really does when one input element changes."""

import numpy as np
import pytest
from instructions import CALLS

from nki_compiler.backends.sanitizer import rules
from nki_compiler.backends.semantics import SEMANTICS, CoreState, Fault, function_for

TAG = 3
INDEX_TILES = ("indices", "index")
"""Unwritten data in these operands is reported at once, so it is not propagated."""


def outputs(form, operands):
    with np.errstate(all="ignore"):
        function_for(form)(CoreState(), *operands)
    pairs = zip(form.roles, operands, form.written)
    return {role: array.view(f"u{array.itemsize}").reshape(len(array), -1) for role, array, written in pairs if written}


def tagged(call, index, position):
    """The mask of each output's undefined elements, given one undefined input element."""
    form, engine_state = call.form, np.zeros((128, 1), np.uint8)
    inputs = [np.zeros((access.partitions, access.free_size), np.uint8) for access in form.accesses]
    inputs[index].flat[position] = TAG
    tags = rules.Tags(form, call.operands(), inputs, lambda name: engine_state, lambda: 0)
    rules.propagate(tags)
    return {role: (found == TAG) & tags.written.get(role, True) for role, found in tags.outputs.items()}


def experiments(call):
    random = np.random.default_rng(0)
    for index, (role, access) in enumerate(call.form.operands()):
        if not call.form.written[index] and role not in INDEX_TILES:
            for position in {0, access.size - 1, *random.integers(access.size, size=3).tolist()}:
                yield index, position


CALLS_WITH_RULES = [call for call in CALLS if call.kind in rules.RULES]


@pytest.mark.parametrize("call", CALLS_WITH_RULES, ids=lambda call: call.kind)
def test_whatever_an_element_can_change_is_tagged(call):
    before = outputs(call.form, call.operands())
    for index, position in experiments(call):
        found = tagged(call, index, position)
        for garbage in (0x00, 0x47, 0xC7, 0xFF):
            operands = call.operands()
            operands[index].reshape(-1)[position : position + 1].view(np.uint8)[:] = garbage
            try:
                after = outputs(call.form, operands)
            except Fault:
                continue
            for role in before:
                assert not ((before[role] != after[role]) & ~found[role]).any(), (call.form.roles[index], position)


@pytest.mark.parametrize("call", CALLS_WITH_RULES, ids=lambda call: call.kind)
def test_one_element_does_not_taint_all_of_an_output(call):
    role, access = next(call.form.operands())
    if access.size > 1 and call.kind != "sequence_bounds" and not (call.kind == "nc_matmul" and 1 in access.shape):
        assert not any(
            np.broadcast_to(tagged(call, *one)[role], (access.partitions, access.free_size)).all()
            for one in experiments(call)
        )


def test_every_rule_belongs_to_an_instruction():
    """An instruction without a rule gets the conservative one, so the converse need not hold."""
    assert rules.RULES.keys() <= SEMANTICS.keys()
