"""A kernel that follows a `help` line is accepted without a warning.

test_catalogue.py tests the default help of each code. These are the lines that depend on the kernel.
"""

import re

import nki.isa as nisa
import nki.language as nl
import pytest
from support import counting
from verdicts import hbm, ps, sb, scalar, verdict

import nki_compiler

ENGINE = nisa.engine


def advice(says, wrong, followed, **launch):
    return pytest.param(says, wrong, followed, launch, id=f"line{wrong.__code__.co_firstlineno}")


def store_through_sbuf(source):
    staged = sb(*source.shape)
    nisa.tensor_copy(staged, source)
    nisa.dma_copy(hbm(*source.shape), staged)


def product(dst):
    nisa.nc_matmul(dst, sb(4, 4), sb(4, 8))
    return dst


def remainder(x, y):
    inverse = sb(4, 8)
    nisa.reciprocal(inverse, y)
    nl.subtract(x, nl.multiply(y, nl.floor(nl.multiply(x, inverse))))


def transposed_as_bfloat16(source):
    wide = sb(*source.shape, t="bf16")
    nisa.tensor_copy(wide, source)
    nisa.dma_transpose(sb(*source.shape[::-1], t="bf16"), wide)


@pytest.mark.parametrize(
    ("says", "wrong", "followed", "launch"),
    [
        advice("by way of SBUF", lambda: product(hbm(4, 8)), lambda: store_through_sbuf(product(ps(4, 8)))),
        advice(
            "with `nisa.tensor_copy`",
            lambda: product(sb(4, 8)),
            lambda: nisa.tensor_copy(sb(4, 8), product(ps(4, 8))),
        ),
        advice("SBUF first", lambda: nisa.dma_copy(hbm(4, 8), ps(4, 8)), lambda: store_through_sbuf(ps(4, 8))),
        advice(
            "`nl.broadcast_to`",
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 1), nl.add),
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), nl.broadcast_to(sb(4, 1), (4, 8)), nl.add),
        ),
        advice(
            "float32 value a partition, use `nisa.tensor_scalar`",
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 1, t="bf16"), nl.add),
            lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.add, sb(4, 1)),
        ),
        advice(
            "use `nisa.tensor_tensor`",
            lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.add, sb(4, 8)),
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 8), nl.add),
        ),
        advice(
            "`nisa.activation` with `op=nl.copy`",
            lambda: nisa.tensor_copy(sb(4, 8), sb(4, 8), engine=ENGINE.scalar),
            lambda: nisa.activation(sb(4, 8), nl.copy, sb(4, 8)),
            target="trn1",
        ),
        advice(
            "`nisa.activation` with `op=nl.relu`",
            lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.relu, None),
            lambda: nisa.activation(sb(4, 8), nl.relu, sb(4, 8)),
        ),
        advice(
            "`nl.maximum(x, nl.multiply(x, slope))`",
            lambda: nisa.activation(sb(4, 8), nl.prelu, sb(4, 8)),
            lambda: nl.maximum(x := sb(4, 8), nl.multiply(x, 0.1)),
            target="trn1",
        ),
        advice(
            "by `nl.full`",
            lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.power, 3.0),
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), nl.full((4, 8), 3.0, nl.float32), nl.power),
        ),
        advice(
            "`x - y * floor(x * r)`",
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 8), nl.mod),
            lambda: remainder(sb(4, 8), sb(4, 8)),
        ),
        advice(
            "float32 tile in PSUM with `nisa.nc_transpose`",
            lambda: nisa.dma_transpose(sb(8, 16, t="bf16"), sb(16, 8, t="bf16")),
            lambda: nisa.nc_transpose(ps(8, 16), sb(16, 8, t="bf16")),
            target="trn1",
        ),
        advice(
            "dims permuted",
            lambda: nisa.dma_transpose(sb(8, 16, t="u8"), hbm(16, 8, t="u8")),
            lambda: nisa.dma_copy(sb(8, 16, t="u8"), hbm(16, 8, t="u8").permute((1, 0))),
        ),
        advice(
            "dims permuted",
            lambda: nl.load_transpose2d(hbm(16, 8, 4)[:, :, 1]),
            lambda: nisa.dma_copy(sb(8, 16), hbm(16, 8, 4)[:, :, 1].permute((1, 0))),
        ),
        advice(
            "16-bit dtype first",
            lambda: nisa.dma_transpose(sb(32, 16, t="u8"), sb(16, 32, t="u8")),
            lambda: transposed_as_bfloat16(sb(16, 32, t="u8")),
        ),
    ],
)
def test_following_the_help_clears_the_kernel(says, wrong, followed, launch):
    (found,) = verdict(wrong, **launch)
    assert says in found.help
    assert verdict(followed, **launch) == []


def helps(body, *values):
    def kernel(x):
        body(*values)
        return x

    return [found.help for found in nki_compiler.check(kernel, counting(4, 8))]


def register():
    return nisa.register_alloc(3)


@pytest.mark.parametrize("make", [scalar, register])
@pytest.mark.parametrize(
    "use",
    [
        lambda value: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.add, value),
        lambda value: nisa.tensor_scalar(sb(4, 8, t="i32"), sb(4, 8, t="i32"), nl.left_shift, value),
        lambda value: nisa.activation(sb(4, 8), nl.exp, sb(4, 8), bias=value),
        lambda value: nisa.tensor_tensor(sb(4, 8), sb(4, 8), value, nl.add),
        lambda value: nl.add(sb(4, 8), value),
    ],
)
def test_the_code_in_the_help_for_a_scalar_operand_works(use, make):
    (help,) = helps(lambda: use(make()))
    store, *_, operand = re.findall(r"`([^`]+)`", help)

    def followed():
        names = {"nisa": nisa, "nl": nl, "cell": sb(1, 1, t="i32"), "value": make()}
        eval(store, names)
        use(eval(operand, names))

    assert verdict(followed) == []


@pytest.mark.parametrize(
    ("name", "says", "followed"),
    [
        ("add", "op0=nl.add", lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.add, 1.0)),
        ("exp", "op=nl.exp", lambda: nisa.activation(sb(4, 8), nl.exp, sb(4, 8))),
        ("power", "nl.power on tiles", lambda: nl.power(sb(4, 8), sb(4, 8))),
        ("invert", "nl.invert on tiles", lambda: nl.invert(sb(4, 8, t="i32"))),
    ],
)
def test_the_replacement_for_an_invented_instruction_works(name, says, followed):
    (help,) = helps(getattr, nisa, name)
    assert says in help
    assert verdict(followed) == []


def test_only_the_error_that_stops_the_trace_says_that_the_rest_was_not_checked():
    def kernel(x):
        nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 8), nl.divide)
        return x.no_such_attribute

    found = nki_compiler.check(kernel, counting(4, 8))
    assert {error.code: any("was not checked" in note for note in error.notes) for error in found} == {
        "no-division": False,
        "unknown-name": True,
    }
