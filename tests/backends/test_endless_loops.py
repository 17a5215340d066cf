"""A `while_loop` that repeats itself is refused at once by every backend, and one that is only long is not."""

import nki.isa as nisa
import nki.language as nl
import pytest
from support import compiled, one, stored, tile

from nki_compiler import DeviceError
from nki_compiler.target.limits import Limits

WAYS = [{}, {"sanitize": True}, {"seed": 1}, {"backend": "reference"}]
LIMITS = Limits(max_steps=60_000)


def looping(step, **options):
    """A kernel that counts its trips, until `step` leaves zero in a cell."""

    def kernel(start):
        cell, trips, more = tile(1, 1, dtype=nl.int32, **options), nl.zeros((1, 1), nl.float32), nisa.register_alloc(1)
        nisa.dma_copy(cell, start)

        def body(more):
            nisa.tensor_scalar(trips, trips, nl.add, 1.0)
            step(cell, start)
            nisa.register_load(more, cell)
            return more

        nl.while_loop(more, body)
        return stored(trips)

    return kernel


def stay(cell, start):
    pass


def swing(cell, start):
    nisa.tensor_copy(cell, nl.multiply(cell, -1))


def stop_at_one(cell, start):
    nisa.tensor_scalar(cell, cell, nl.subtract, 1, op1=nl.maximum, operand1=1)


def count_down(cell, start):
    nisa.tensor_scalar(cell, cell, nl.subtract, 1)


def through_hbm(cell, start):
    """The cell stays at 1, while the count goes down in the argument."""
    left = nl.subtract(nl.load(start), 1)
    nisa.dma_copy(start, left)
    nisa.tensor_scalar(cell, left, nl.minimum, 1)
    nisa.memset(left, 0)


def through_an_alias(cell, start):
    count = tile(1, 2, dtype=nl.int32, address=(0, 0))
    nisa.tensor_scalar(count[:, 0:1], cell, nl.subtract, 1)


def through_an_accumulator(cell, start):
    """The trips are counted where no tensor or register shows it."""
    total = tile(1, 1)
    nisa.activation(total, nl.copy, nl.ones((1, 1), nl.float32), reduce_op=nl.add, reduce_cmd=nisa.reduce_cmd.reduce)
    nisa.activation(tile(1, 1), nl.copy, total, reduce_op=nl.add, reduce_res=total)
    nisa.tensor_scalar(cell, total, nl.less, 300)


@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize("step, lnc", [(stay, 1), (stay, 2), (swing, 1), (stop_at_one, 1)])
def test_a_loop_that_repeats_itself_is_refused(step, lnc, way):
    program = compiled(looping(step), one(100), limits=LIMITS, lnc=lnc)
    with pytest.raises(DeviceError, match="can never end") as caught:
        program.run(one(100), **way)
    assert caught.value.diagnostic.code == "step-limit"


@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize("step", [count_down, through_hbm])
def test_a_long_loop_ends(step, way):
    assert compiled(looping(step), one(300), limits=LIMITS).run(one(300), **way) == 300


@pytest.mark.parametrize("way", [{}, {"backend": "reference"}], ids=str)
def test_a_loop_that_counts_in_an_accumulator_ends(way):
    assert compiled(looping(through_an_alias, address=(0, 0)), one(300)).run(one(300), **way) == 300
    assert compiled(looping(through_an_accumulator), one(0)).run(one(0), **way) == 300


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_an_inner_loop_starts_afresh_each_time(way):
    def kernel(start):
        cell, more = tile(1, 1, dtype=nl.int32), nisa.register_alloc()

        def inner(more):
            count_down(cell, start)
            nisa.register_load(more, cell)
            return more

        def outer(_):
            nisa.dma_copy(cell, start)
            nisa.register_move(more, 1)
            nl.while_loop(more, inner)

        nl.fori_loop(0, 5, outer)
        return stored(cell)

    assert compiled(kernel, one(30)).run(one(30), **way) == 0


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_a_loop_that_never_repeats_reaches_the_step_limit(way):
    with pytest.raises(DeviceError, match="has not ended after 60,000"):
        compiled(looping(count_down), one(-1), limits=LIMITS).run(one(-1), **way)
