"""Every instruction against NumPy, through both backends, and on operands of any layout."""

import numpy as np
import pytest
from instructions import CALLS

from nki_compiler.backends.semantics import SEMANTICS, CoreState, function_for
from nki_compiler.dialects import nki
from nki_compiler.target.dtypes import FLOAT32
from nki_compiler.target.forms import Access

each_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call.kind)


@each_call
def test_result(call):
    call.check()


def test_every_data_instruction_has_semantics():
    """Collectives take the data of several ranks, so their semantics are in a table of their own."""
    others = (nki.SequencerInstruction, nki.CollectiveInstruction)
    kinds = {kind for kind, op in nki.INSTRUCTIONS.items() if not issubclass(op, others)}
    assert kinds | {"device_print"} == SEMANTICS.keys()


def misaligned(array):
    """An array of the same shape with padded rows, which starts at an odd element of its storage."""
    rows = np.zeros((len(array), array[0].size + 3), array.dtype)
    return rows[:, 1:-2].reshape(array.shape)


LAYOUTS = [
    misaligned,
    lambda array: np.zeros(array.shape, array.dtype, order="F"),
    lambda array: np.zeros((*array.shape, 2), array.dtype)[..., ::-1, 0],
]


def bits_after(form, operands):
    with np.errstate(all="ignore"):
        function_for(form)(CoreState(), *operands)
    return [operand.tobytes() for operand in operands]


def laid_out(operands, layout):
    views = [layout(operand) for operand in operands]
    for view, operand in zip(views, operands):
        view[...] = operand
    return views


@each_call
def test_layout_changes_no_bit(call):
    expected = bits_after(call.form, call.operands())
    for layout in LAYOUTS:
        assert bits_after(call.form, laid_out(call.operands(), layout)) == expected


@each_call
def test_an_output_may_be_an_input(call):
    for index, operand in enumerate(call.operands()):
        dst = call.operands()[0]
        if not call.form.written[index] and (operand.shape, operand.dtype) == (dst.shape, dst.dtype):
            apart, together = call.operands(), call.operands()
            apart[0] = operand.copy()[::-1]
            together[0] = together[index][::-1]
            assert bits_after(call.form, together)[0] == bits_after(call.form, apart)[0]


def dense(memory, *shape):
    return Access.of(memory, FLOAT32, ((1, shape[0]), (1, shape[1])))


@pytest.mark.parametrize("op", ["maximum", "minimum"])
def test_the_sign_of_an_extreme_zero_does_not_depend_on_layout(op):
    operands = [(role, dense("sbuf", 3, 37)) for role in ("dst", "data1", "data2")]
    form = nki.TensorTensorOp.make_form(operands, op=op, engine="vector")
    zeros = list(np.random.default_rng(0).choice(np.float32([0.0, -0.0, np.nan, -np.nan]), (3, 3, 37)))
    assert len({bits_after(form, laid_out(zeros, layout))[0] for layout in [np.empty_like, *LAYOUTS]}) == 1


@pytest.mark.parametrize("k, m, n", [(128, 128, 512), (128, 128, 128), (100, 33, 33), (1, 8, 9), (128, 1, 1)])
def test_a_product_does_not_depend_on_where_its_operands_lie(k, m, n):
    operands = [("dst", dense("psum", m, n)), ("stationary", dense("sbuf", k, m)), ("moving", dense("sbuf", k, n))]
    form = nki.NcMatmulOp.make_form(operands, accumulate=False, engine="tensor")
    moving = np.random.default_rng(0).standard_normal((k, n), np.float32)
    shared = [np.zeros((m, n), np.float32), moving[:, :m], moving]
    results = {bits_after(form, laid_out(shared, layout))[0] for layout in [np.empty_like, *LAYOUTS]}
    assert results == {bits_after(form, shared)[0]}
