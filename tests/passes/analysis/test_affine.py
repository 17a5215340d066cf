"""Affine expressions, and the overlap of the footprints that they give."""

import itertools
import random

import pytest

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.affine import Affine, Footprint, affine_of
from nki_compiler.target.dtypes import FLOAT32
from nki_compiler.target.forms import Access, Dynamic


def constant(value):
    return nki.ConstantOp(value).result


def row_at(index):
    """The footprint of one row of 8 floats, at a run-time index."""
    access = Access.of("shared_hbm", FLOAT32, ((1, 8),), dynamic=Dynamic("scalar", 32))
    tensor = nki.ArgumentOp(nki.buffer_type("shared_hbm", FLOAT32, (64, 8))).result
    return Footprint.of(nki.TensorOperand(tensor, access, 0, (index,)))


def test_sums_and_constant_factors_are_affine_and_a_square_is_not():
    i = nki.ForOp(constant(0), constant(4)).variable
    value = nki.SubOp(nki.MulOp(nki.AddOp(i, constant(2)), constant(3)), i).result
    assert affine_of(value) == Affine(6, frozenset({(i, 2)}))
    square = nki.MulOp(i, i).result
    assert affine_of(square) == Affine.unknown(square)


def test_rows_are_independent_within_a_trip_and_meet_at_their_distance():
    loop = nki.ForOp(constant(0), constant(4))
    here, ahead = row_at(loop.variable), row_at(nki.AddOp(loop.variable, constant(2)).result)
    later = [here.on_trip(loop, Affine(distance, Affine.unknown(loop.variable).terms)) for distance in range(4)]
    assert [ahead.may_overlap(each) for each in later] == [False, False, True, False]


def test_an_index_that_is_computed_in_the_loop_may_be_anything_on_another_trip():
    loop = nki.ForOp(constant(0), constant(4))
    loop.block.add_op(square := nki.MulOp(loop.variable, loop.variable))
    far = row_at(nki.AddOp(square, constant(9)).result)
    assert not far.may_overlap(row_at(square.result))
    assert far.may_overlap(row_at(square.result).on_trip(loop, Affine.unknown(loop.variable)))


@pytest.mark.parametrize("memory", ["sbuf", "shared_hbm"])
def test_overlap_and_cover_never_contradict_the_elements(memory):
    rng = random.Random(0)

    def draw():
        dims = [(rng.randint(0, 9), rng.randint(1, 4)) for _ in range(2)]
        start, partition = rng.randint(0, 12), rng.randint(0, 2) * (memory == "sbuf")
        columns = {start + a * dims[0][0] + b * dims[1][0] for a in range(dims[0][1]) for b in range(dims[1][1])}
        rows = range(partition, partition + 2) if memory == "sbuf" else [0]
        access = Access.of(memory, FLOAT32, tuple([(1, 2)] * (memory == "sbuf") + dims), partition)
        return Footprint(access, 4 * start), set(itertools.product(rows, columns))

    proofs = 0
    for (one, elements), (other, other_elements) in itertools.product([draw() for _ in range(60)], repeat=2):
        assert one.may_overlap(other) or not elements & other_elements
        assert not one.covers(other) or other_elements <= elements
        proofs += not one.may_overlap(other)
    assert proofs > 500
