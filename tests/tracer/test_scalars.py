"""Scalars, registers and device loops are recorded as they are written, legal or not."""

import operator
from functools import partial

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from tracer.recording import attempt, f32, inside, named, recorded, round_trips

from nki_compiler.dialects.nki import width_of
from nki_compiler.target.limits import Limits


def scalar(dtype=nl.int32):
    return nisa.scalar_load(nl.ndarray((1, 1), dtype))


def kinds(ops):
    return [op.name.removeprefix("nki.") for op in ops]


@pytest.mark.parametrize("dtype, width", [(nl.int32, 32), (nl.int64, 64)])
@pytest.mark.parametrize(
    "expression, kind, literal, side",
    [
        (lambda s: s + 2**40, "add", 2**40, 1),
        (lambda s: np.int64(3) + s, "add", 3, 0),
        (lambda s: 5 - s, "sub", 5, 0),
        (lambda s: -s, "sub", 0, 0),
        (lambda s: s * -7, "mul", -7, 1),
        (lambda s: s // 2, "floordiv", 2, 1),
        (lambda s: s % 2, "mod", 2, 1),
    ],
)
def test_a_literal_takes_the_width_of_its_scalar(expression, kind, literal, side, dtype, width):
    def kernel():
        assert expression(scalar(dtype)).dtype == dtype

    (op,) = named(recorded(kernel), kind)
    assert (op.operands[side].owner.value, width_of(op.operands[side])) == (literal, width)


@pytest.mark.parametrize("predicate", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_a_comparison_traces(predicate):
    (op,) = named(recorded(lambda: [getattr(operator, predicate)(scalar(), 3)].clear()), "compare")
    assert op.get("predicate") == predicate


def test_illegal_scalar_ops_are_recorded_for_the_verifier():
    def kernel():
        tile = nl.ndarray((1, 1), nl.int32)
        nisa.scalar_store(tile, (scalar() < 1) + scalar(nl.int64))
        nisa.scalar_store(tile, 5)
        nl.while_loop(scalar(), lambda condition: None)

    traced, found = attempt(kernel)
    assert not found and round_trips(traced.module)


@pytest.mark.parametrize("make", [scalar, lambda: nisa.register_alloc(1)])
@pytest.mark.parametrize(
    "use", [bool, int, float, range, nl.affine_range, lambda v: [1, 2][v], lambda v: v == 0 or 1, lambda v: v * 0.5]
)
def test_python_cannot_read_a_run_time_value(make, use):
    with pytest.raises(TypeError):
        inside(lambda: use(make()))


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x[scalar() :],
        lambda x: nl.ndarray((scalar(), 4), nl.float32),
        lambda x: nl.ds(0, scalar()),
        lambda x: x.ap([[1, 4]], offset=scalar()),
        lambda x: nisa.memset(nl.load(x), scalar()),
    ],
)
def test_a_scalar_where_a_constant_belongs(use):
    _, (error,) = attempt(use, f32(4, 4))
    assert error.code == "runtime-value-in-python"


def test_a_scalar_is_not_none():
    assert inside(lambda: (operator.eq(scalar(), None), operator.ne(nisa.register_alloc(), None))) == (False, True)


def test_a_register_or_tile_is_read_anew_for_each_instruction():
    def kernel(x):
        register, tile = nisa.register_alloc(), nl.ndarray((1, 1), nl.int32)
        for view in (x[register], x[tile]):
            nisa.dma_copy(view, x[0])
            nisa.dma_copy(view, x[0])

    assert (
        kinds(recorded(kernel, f32(4, 4))[4:-1])
        == ["register_read", "dma_copy"] * 2 + ["register_load", "dma_copy"] * 2
    )


def test_a_register_takes_any_32_bits():
    ops = recorded(lambda: nisa.register_move(nisa.register_alloc(2**32 - 1), -5))
    assert [op.value for op in named(ops, "constant")] == [-1, -5]


@pytest.mark.parametrize(
    "lower, upper, variable",
    [
        (lambda: 0, lambda: 4, nisa.NkiScalar),
        (lambda: 0, scalar, nisa.NkiScalar),
        (lambda: 0, nisa.register_alloc, nisa.VirtualRegister),
        (scalar, nisa.register_alloc, nisa.NkiScalar),
    ],
)
def test_the_body_is_traced_once(lower, upper, variable):
    seen = []
    (loop,) = named(recorded(lambda: nl.fori_loop(lower(), upper(), seen.append, step=3)), "for")
    assert [type(value) for value in seen] == [variable] and loop.step == 3


def test_a_while_loop_does_not_modify_its_init_register():
    def kernel():
        first = nisa.register_alloc(1)
        nl.while_loop(first, lambda condition: first)

    ops = recorded(kernel)
    (loop,), (first, condition) = named(ops, "while"), named(ops, "register_alloc")
    assert loop.condition is condition.result is loop.block.last_op.register is not first.result


@pytest.mark.parametrize(
    "error, loop",
    [
        (AssertionError, lambda: nl.fori_loop(0, 4, print, step=scalar())),
        (TypeError, lambda: nl.fori_loop(0, 4.0, print)),
        (TypeError, lambda: nl.fori_loop(0, 4, None)),
        (TypeError, lambda: nl.while_loop(1, print)),
        (TypeError, lambda: nl.while_loop(nisa.register_alloc(1), lambda condition: None)),
    ],
)
def test_a_malformed_loop(error, loop):
    with pytest.raises(error):
        recorded(loop)


def test_static_ranges_are_pythons():
    assert nl.affine_range(3) == nl.range(3) == range(3)
    assert nl.sequential_range(1, 9, 2) == nl.static_range(1, 9, 2) == range(1, 9, 2)


def test_unbounded_unrolling_and_nesting_hit_a_limit():
    def nested(i=None):
        nl.fori_loop(0, 2, nested)

    def unrolled():
        while True:
            nl.zeros((1, 1), nl.float32)

    traced, (error,) = attempt(nested)
    assert error.code == "loops-too-deep" and len(named(traced.module.walk(), "for")) == Limits.max_loop_depth
    traced, (error,) = attempt(unrolled, lnc=2, limits=Limits(max_instructions=100))
    assert error.code == "too-many-instructions" and len(named(traced.module.walk(), "alloc", "memset")) == 100


def test_a_python_while_on_a_register_points_to_while_loop():
    def kernel():
        more = nisa.register_alloc(1)
        while more:
            nisa.register_move(more, 0)

    traced, (diagnostic,) = attempt(kernel)
    assert isinstance(traced.failure.exception, TypeError)
    assert "nl.while_loop" in diagnostic.help


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (lambda row: None, "row"),
        (partial(lambda table, page: None, 0), "page"),
        (lambda größe: None, None),
        (type, None),
    ],
)
def test_the_induction_variable_is_named_after_the_parameter_of_the_body(body, name):
    (loop,) = named(recorded(lambda: nl.fori_loop(0, 4, body)), "for")
    assert loop.variable.name_hint == name
