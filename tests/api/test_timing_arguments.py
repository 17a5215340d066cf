"""`Program.timing_arguments` names the tensors whose data reaches a loop bound."""

import nki.isa as nisa
import nki.language as nl
import pytest
from calibration.common import load, sbuf

import nki_compiler
from nki_compiler import TensorSpec


def sum_as_bound(x, first, second, offset):
    total, other = load(first), load(second)
    nisa.tensor_tensor(total, total, other, nl.add)
    return nisa.scalar_load(total)


def bound_at_an_offset(x, first, second, offset):
    return nisa.scalar_load(load(second.ap([[1, 1], [1, 1]], scalar_offset=load(offset), indirect_dim=0)))


def bound_in_a_register(x, first, second, offset):
    register = nisa.register_alloc(0)
    nisa.register_load(register, load(first))
    return register


def bound_through_an_alias(x, first, second, offset):
    written, read = (nl.ndarray((1, 1), nl.int32, nl.sbuf, address=(0, 64)) for _ in range(2))
    nisa.dma_copy(written, second)
    return nisa.scalar_load(read)


@pytest.mark.parametrize(
    ("bound", "names"),
    [
        (lambda *tensors: 3, []),
        (sum_as_bound, ["first", "second"]),
        (bound_at_an_offset, ["second", "offset"]),
        (bound_in_a_register, ["first"]),
        (bound_through_an_alias, ["second"]),
    ],
)
def test_the_arguments_that_reach_a_loop_bound(bound, names):
    def kernel(x, first, second, offset):
        row = sbuf(1, 8)

        def body(trip):
            nisa.dma_copy(row, x.ap([[8, 1], [1, 8]], scalar_offset=load(offset), indirect_dim=0))

        nl.fori_loop(0, bound(x, first, second, offset), body)
        nisa.dma_copy(x[:1], row)
        return x

    program = nki_compiler.compile(kernel, TensorSpec((4, 8), "float32"), *[TensorSpec((1, 1), "int32")] * 3)
    assert program.timing_arguments == names
