"""Arguments that share memory, and constants that change after the compile."""

import copy
import dataclasses
import enum
import logging
import types

import nki.language as nl
import numpy as np
import pytest
from support import compiled

from nki_compiler import UsageError


def fill_ends(a, b):
    nl.store(a[:1], nl.full((1, a.shape[1]), 1.0, nl.float32))
    nl.store(b[-1:], nl.full((1, b.shape[1]), 2.0, nl.float32))


@pytest.mark.parametrize("how", [{}, {"backend": "reference"}, {"seed": 1, "sanitize": True}])
@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x, x),
        lambda x: (x[:3], x[1:]),
        lambda x: (x[:, ::2], x),
        lambda x: (x, x[:, 1:]),
        lambda x: (x[:, ::2], x[:, 1::2]),
    ],
)
def test_writes_through_views_of_one_array_all_arrive(views, how):
    x, expected = np.full((4, 4), np.nan, np.float32), np.full((4, 4), np.nan, np.float32)
    a, b = views(expected)
    a[0], b[-1] = 1, 2
    compiled(fill_ends, *views(x)).run(*views(x), **how)
    np.testing.assert_array_equal(x, expected)


def test_two_values_for_one_element_are_refused():
    x = np.zeros((1, 4), np.float32)
    with pytest.raises(UsageError, match=r"`a\[0, 0\]` shares its memory"):
        compiled(fill_ends, x, x).run(x, x)


class Plain:
    def __init__(self):
        self.scale, self.log = 2.0, logging.getLogger("kernel")


Slotted = dataclasses.make_dataclass("Slotted", ["scale"], slots=True)
Mode = enum.Enum("Mode", "FAST EXACT")
X = np.ones((1, 1), np.float32)


def program_for(constant):
    return compiled(lambda x, constant: x, X, constant)


@pytest.mark.parametrize(
    "constant, change, says",
    [
        ([2.0], lambda c: c.append(1), r"constant=\[2.0\], and got \[2.0, 1\]"),
        ({"a": [2.0]}, lambda c: c["a"].__setitem__(0, 5.0), r"constant\['a'\]\[0\]=2.0, and got 5.0"),
        ({1}, lambda c: c.add(2), "constant={1}"),
        ((Slotted(2.0),), lambda c: setattr(c[0], "scale", 5.0), r"constant\[0\].scale=2.0"),
        (Plain(), lambda c: setattr(c, "scale", 5.0), "constant.scale=2.0"),
        (types.SimpleNamespace(table=np.zeros(3)), lambda c: c.table.fill(1), "constant.table="),
    ],
)
def test_a_constant_that_was_mutated(constant, change, says):
    program, equal = program_for(constant), copy.deepcopy(constant)
    change(constant)
    with pytest.raises(UsageError, match=says):
        program.run(X, constant)
    assert program.run(X, equal) == 1 and program.run(X) == 1


def scaler(factor):
    return lambda tile: tile * factor


@pytest.mark.parametrize(
    "first, equal, other",
    [
        (0.0, 0, -0.0),
        (float("nan"), float("nan"), -float("nan")),
        (Mode.FAST, Mode.FAST, Mode.EXACT),
        (scaler(2), scaler(2), scaler(3)),
        (nl.add, np.add, nl.multiply),
        (None, None, [None]),
    ],
)
def test_another_constant(first, equal, other):
    program = program_for(first)
    assert program.run(X, equal) == 1
    with pytest.raises(UsageError, match="was compiled for constant"):
        program.run(X, other)


def test_a_constant_that_contains_itself():
    cycle = [Plain()]
    cycle += [cycle]
    cycle[0].owner = cycle
    assert program_for(cycle).run(X, cycle) == 1
