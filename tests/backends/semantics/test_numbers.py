"""Casts, roundings, operators and activation functions."""

import math
from fractions import Fraction

import nki.language as nl
import numpy as np
import pytest
from instructions import GPSIMD, SCALAR, VECTOR, call, f32, i32, u8, u32
from ml_dtypes import bfloat16, float8_e4m3, float8_e4m3fn, float8_e5m2

from nki_compiler.backends.semantics import convert, load_scalar, store_scalar
from nki_compiler.backends.semantics.functions import activation_function
from nki_compiler.backends.semantics.operators import fold, fused_multiply_add, stage
from nki_compiler.target.dtypes import dtype_named
from nki_compiler.target.operators import GPSIMD_ACTIVATIONS, SCALAR_ACTIVATIONS

INF, NAN = math.inf, math.nan


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(
    "source, values, target, expected",
    [
        ("f32", [0.5, 1.5, 2.5, -2.5, 300, -300, NAN, INF], "i8", [0, 2, 2, -2, 127, -128, 0, 127]),
        ("f32", [-1, 2**32, 2**32 - 256], "u32", [0, 2**32 - 1, 2**32 - 256]),
        ("f32", [1e30, -1e30, 2**40], "i64", [2**63 - 1, -(2**63), 2**40]),
        ("u32", [2**31, 2**32 - 1, 2**24 + 1, 2**24 + 3], "i32", [2**31 - 1, 2**31 - 1, 2**24, 2**24 + 4]),
        ("i32", [-1, 5], "u32", [0, 5]),
        ("i32", [2**24 + 1], "i32", [2**24 + 1]),
        ("i32", [2**25 + 2**17 + 1], "bf16", [2**25]),  # one rounding would give 2**25 + 2**18
        ("f32", [1 + 2**-8, 1 + 3 * 2**-8, -3.4028235e38], "bf16", [1, 1 + 2**-6, -INF]),
        ("f32", [1 + 2**-11, 1 + 3 * 2**-11, 3.4028235e38, NAN], "tf32", [1, 1 + 2**-9, INF, NAN]),
        ("f32", [65519, 65520], "f16", [65504, INF]),
        ("f32", [240, 256, 17], "f8e4m3", [240, INF, 16]),
        ("f32", [448, 500], "f8e4m3fn", [448, NAN]),
        ("f8e8m0fnu", [2.0**-127, 4], "f32", [2.0**-127, 4]),
    ],
)
def test_casts(source, values, target, expected):
    source, target = dtype_named(source), dtype_named(target)
    result = convert(np.array(values, source.numpy), source, target)
    assert result.dtype == target.numpy
    np.testing.assert_equal(result.tolist(), [value if target.is_integer else float(value) for value in expected])


@pytest.mark.parametrize("storage", [bfloat16, np.float16, float8_e4m3, float8_e4m3fn, float8_e5m2])
def test_every_narrow_float_widens_exactly(storage):
    dtype = dtype_named(np.dtype(storage).name)
    values = np.arange(256**dtype.size, dtype=f"u{dtype.size}").view(storage)
    np.testing.assert_array_equal(convert(values, dtype, dtype_named("f32")), values.astype(f32))


BIG, A, C = i32([[2**24 + 1]]), f32([[1 + 2**-12]]), f32([[-1 - 2**-11]])
MULTIPLY_ADD = {"data": A, "op0": nl.multiply, "operand0": A, "op1": nl.add, "operand1": C}


@pytest.mark.parametrize(
    "case",
    [
        call("tensor_tensor", BIG + 1, data1=BIG, data2=i32([[2]]), op=nl.add, engine=VECTOR),
        call("tensor_tensor", BIG + 2, data1=BIG, data2=i32([[2]]), op=nl.add),
        call("tensor_tensor", u32([[2**32 - 1]]), data1=u32([[1]]), data2=u32([[2]]), op=nl.subtract),
        call("tensor_tensor", i32([[3**19, 0, -1]]), data1=i32([[3, 2, -1]]), data2=i32([[19, -1, -3]]), op=nl.power),
        call("tensor_scalar", BIG + 1, data=BIG, op0=nl.add, operand0=2, engine=VECTOR),
        call("tensor_scalar", BIG + 2, data=BIG, op0=nl.add, operand0=2, engine=GPSIMD),
        call("tensor_copy", BIG, src=BIG, engine=VECTOR),
        call("tensor_copy", BIG - 1, src=BIG, engine=SCALAR),
        call("memset", BIG, value=2**24 + 1),
        call("iota", BIG, pattern=[[1, 1]], offset=2**24 + 1),
        call("iota", u8([[0, 100, 255]]), pattern=[[200, 3]], offset=-100),
        call("activation", f32([[2**-24]]), op=nl.copy, data=A, scale=A, bias=C),
        call("tensor_scalar", f32([[2**-24]]), engine=SCALAR, **MULTIPLY_ADD),
        call("tensor_scalar", f32([[0]]), engine=VECTOR, **MULTIPLY_ADD),
        call("activation", f32([[27.65, -27.65, 0.8415]]), op=nl.sin, data=f32([[9, -9, 1]]), tolerance=2e-4),
    ],
    ids=lambda case: case.kind,
)
def test_what_each_engine_rounds(case):
    case.check()


def test_a_fused_multiply_add_is_not_rounded_twice():
    """Each exact sum is so close to halfway between two float32 values that float64 rounds it to the midpoint."""
    a, b = f32([1 + 2**-12] * 2), f32([1 + 2**-12] * 2)
    c = f32([2**-80, -(2**-80)])
    assert Fraction(float(a[0])) ** 2 == 1 + Fraction(1, 2**11) + Fraction(1, 2**24)
    assert fused_multiply_add(a, b, c).tolist() == [1 + 2**-11 + 2**-23, 1 + 2**-11]


@pytest.mark.parametrize(
    "name, expected",
    [
        ("abs_max", [-3, -2, 4, 2]),
        ("abs_min", [2, -2, 0, 2]),
        ("less", [1, 0, 1, 0]),
        ("greater_equal", [0, 1, 0, 1]),
        ("not_equal", [1, 1, 1, 0]),
        ("logical_and", [1, 1, 0, 1]),
        ("logical_xor", [0, 0, 1, 0]),
        ("power", [9, 0.25, 0, 4]),
        ("relu", [0, 2, 0, 2]),
        ("square", [9, 4, 0, 4]),
    ],
)
def test_operators(name, expected):
    result = stage(name)(f32([-3, 2, 0, 2]), f32([2, -2, 4, 2]))
    assert (result.dtype, result.tolist()) == (f32, expected)


@pytest.mark.parametrize(
    "name, expected", [("subtract", 8), ("multiply", 0), ("logical_or", 1), ("logical_xor", 0), ("abs_max", -5)]
)
def test_folds(name, expected):
    assert fold(name, f32([[3, -5, 0]])).tolist() == [[expected]]


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def gelu(x):
    return x * math.erfc(-x / math.sqrt(2)) / 2


def slope(function):
    return lambda x: (function(x + 1e-5) - function(x - 1e-5)) / 2e-5


FORMULAS = {
    "copy": float,
    "square": lambda x: x * x,
    "abs": abs,
    "sign": lambda x: math.copysign(1, x),
    "relu": lambda x: max(x, 0),
    "sigmoid": sigmoid,
    "tanh": math.tanh,
    "exp": math.exp,
    "erf": math.erf,
    "erf_dx": slope(math.erf),
    "gelu": gelu,
    "gelu_dx": slope(gelu),
    "gelu_apprx_tanh": lambda x: x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "gelu_apprx_sigmoid": lambda x: x * sigmoid(1.702 * x),
    "gelu_apprx_sigmoid_dx": slope(lambda x: x * sigmoid(1.702 * x)),
    "silu": lambda x: x * sigmoid(x),
    "silu_dx": slope(lambda x: x * sigmoid(x)),
    "softplus": lambda x: math.log1p(math.exp(x)),
    "mish": lambda x: x * math.tanh(math.log1p(math.exp(x))),
    "log": math.log,
    "log1p": math.log1p,
    "sqrt": math.sqrt,
    "rsqrt": lambda x: x**-0.5,
    "reciprocal": lambda x: 1 / x,
    "sin": math.sin,
    "arctan": math.atan,
}


@pytest.mark.parametrize("name", sorted((SCALAR_ACTIVATIONS | GPSIMD_ACTIVATIONS) - {"prelu"}))
def test_activation_functions(name):
    x = np.geomspace(1e-6, 3.14 if name == "sin" else 12, 400, dtype=f32)
    x = x if name in ("log", "log1p", "sqrt", "rsqrt") else np.concatenate([x, -x])
    slack = 1e-9 if name.endswith(("_dx", "_tanh")) else 0  # the error of the formula above
    np.testing.assert_allclose(activation_function(name)(x), [FORMULAS[name](float(v)) for v in x], 6.1e-8, slack)


@pytest.mark.parametrize("name", ["silu", "mish", "gelu", "gelu_apprx_tanh", "gelu_apprx_sigmoid", "softplus"])
def test_gates_reach_their_limits(name):
    np.testing.assert_array_equal(activation_function(name)(f32([-INF, -3e38, INF, NAN])), [0, 0, INF, NAN])


@pytest.mark.parametrize(
    "name, stored, loaded",
    [("i32", -5, -5), ("u32", 2**31, -(2**31)), ("u8", -1, 255), ("i8", 255, -1), ("i64", 2**40, 2**40)],
)
def test_a_register_keeps_the_bits_of_one_element(name, stored, loaded):
    dtype = dtype_named(name)
    cell = np.zeros((1, 1), dtype.numpy)
    store_scalar(cell, dtype, stored)
    assert load_scalar(cell, dtype) == loaded
