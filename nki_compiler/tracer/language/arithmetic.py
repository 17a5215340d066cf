"""Expands a call of an operator, such as `nl.add(x, y)` or `nl.exp(x)`, into instructions that compute a new tile."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from nki_compiler.dialects.nki import TensorCopyPredicatedOp
from nki_compiler.target import operators
from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.isa import elementwise
from nki_compiler.tracer.isa.activations import activation
from nki_compiler.tracer.isa.elementwise import tensor_scalar, tensor_tensor
from nki_compiler.tracer.language.dtypes import float32, uint8
from nki_compiler.tracer.language.memory import ndarray, psum, sbuf
from nki_compiler.tracer.language.movement import copy_to_sbuf, to_dtype
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import opcodes
from nki_compiler.tracer.values.enums import engine
from nki_compiler.tracer.values.opcodes import Opcode
from nki_compiler.tracer.views.view import require_tensor

_BINARY = operators.BINARY | operators.NO_INSTRUCTION | (operators.BITWISE - {"invert"})
_CONDITIONS = operators.COMPARISONS | operators.LOGICAL | {"logical_not"}
_OPERAND_ONLY = ("prelu", "bypass", "average")
_ON_GPSIMD = ("power", "rsqrt", "log1p")

_INTEGRAL_FROM = 2.0**23
"""Every float32 of at least this magnitude is an integer."""
_TAU_HIGH, _TAU_LOW = 6.28125, math.tau - 6.28125
"""2 pi in two parts, for Cody-Waite range reduction. The high part has few bits, so its multiples are exact."""


def apply_operator(op: Opcode, x: Any, y: Any, dtype: str | None) -> NkiTensor:
    if op.name in _OPERAND_ONLY or op.name not in operators.OPERATORS:
        raise TypeError(f"{op!r} cannot be called: it only names the operator of an instruction")
    result = current_recorder().at_one_site(_binary if op.name in _BINARY else _unary, op, x, y, dtype)
    result.storage.is_condition = op.name in _CONDITIONS
    return result


def _unary(op: Opcode, x: Any, y: Any, dtype: str | None) -> NkiTensor:
    if y is not None and (dtype is not None or isinstance(y, NkiTensor | int | float)):
        raise TypeError(f"{op!r} takes one tile and an optional dtype")
    x, dtype = require_tensor(x, f"{op!r}: x"), dtype or y
    if op.name == "copy":
        return copy_to_sbuf(x, dtype)
    result = _result_like(x, op, dtype)
    if op.name in _UNARY:
        _UNARY[op.name](result, x)
    else:
        activation(result, op, x)
    return result


def _binary(op: Opcode, x: Any, y: Any, dtype: str | None) -> NkiTensor:
    if y is None or not (isinstance(x, NkiTensor) or isinstance(y, NkiTensor)):
        raise TypeError(f"{op!r} takes two operands, of which at least one is a tile")
    swapped = not isinstance(x, NkiTensor) or (isinstance(y, NkiTensor) and x.access.size < y.access.size)
    data, other = (y, x) if swapped else (x, y)
    result = _result_like(data, op, dtype)
    if isinstance(other, NkiTensor) and other.access.free_size == 1:
        _warn_of_column_dtype(op, other, "x" if swapped else "y")
    if isinstance(other, NkiTensor) and (other.access.free_size > 1 or data.access.free_size == 1):
        tensor_tensor(result, x, y, op)
    else:
        if isinstance(other, NkiTensor) and op.name not in operators.BITWISE:
            other = to_dtype(other, float32)
        tensor_scalar(result, data, op, other, swapped)
    return result


def _warn_of_column_dtype(op: Opcode, column: NkiTensor, name: str) -> None:
    if column.dtype != float32 and op.name not in operators.BITWISE:
        message = f"{op!r}: `{name}` has one element in each partition, and is {column.dtype} instead of float32"
        current_recorder().report("column-dtype", message)


def _result_like(x: NkiTensor, op: Opcode, dtype: str | None) -> NkiTensor:
    """Allocate an operator's result. As in the vendor's package, it stays in PSUM if its operand is there."""
    return ndarray(x.shape, dtype or x.dtype, psum if x.buffer is psum and op.name not in _ON_GPSIMD else sbuf)


def temporary_like(x: NkiTensor, dtype: str = float32) -> NkiTensor:
    """Allocate an SBUF tile with the shape of `x`, for an intermediate result."""
    return ndarray(x.shape, dtype)


def _round_to_nearest(x: NkiTensor) -> NkiTensor:
    """Round to an integral float32. Adding 2^23 drops the fraction, and values from 2^23 on have none."""
    shift, result = temporary_like(x), temporary_like(x)
    tensor_scalar(shift, x, opcodes.ABS, None, op1=opcodes.LESS, operand1=_INTEGRAL_FROM, engine=engine.vector)
    activation(result, opcodes.SIGN, x)
    elementwise.scalar_tensor_tensor(shift, shift, opcodes.MULTIPLY, _INTEGRAL_FROM, opcodes.MULTIPLY, result)
    tensor_tensor(result, x, shift, opcodes.ADD)
    tensor_tensor(result, result, shift, opcodes.SUBTRACT)
    return result


def _round_towards(dst: NkiTensor, x: NkiTensor, overshoots: Opcode, correction: Opcode) -> None:
    nearest, step = _round_to_nearest(x), temporary_like(x)
    tensor_tensor(step, nearest, x, overshoots)
    tensor_tensor(dst, nearest, step, correction)


def _trunc(dst: NkiTensor, x: NkiTensor) -> None:
    magnitude, sign = temporary_like(x), temporary_like(x)
    activation(magnitude, opcodes.ABS, x)
    activation(sign, opcodes.SIGN, x)
    _round_towards(magnitude, magnitude, opcodes.GREATER, opcodes.SUBTRACT)
    tensor_tensor(dst, magnitude, sign, opcodes.MULTIPLY)


def _sine(dst: NkiTensor, x: NkiTensor, phase: float = 0.0) -> None:
    """Compute `sin(x + phase)`. The engine's sine is valid only from -pi to pi, so the range is reduced first."""
    turns, angle = temporary_like(x), temporary_like(x)
    tensor_scalar(
        turns, x, opcodes.MULTIPLY, 1 / math.tau, op1=opcodes.ADD, operand1=phase / math.tau, engine=engine.vector
    )
    tensor_scalar(
        turns,
        turns,
        opcodes.ADD,
        1.5 * _INTEGRAL_FROM,
        op1=opcodes.SUBTRACT,
        operand1=1.5 * _INTEGRAL_FROM,
        engine=engine.vector,
    )
    elementwise.scalar_tensor_tensor(angle, turns, opcodes.MULTIPLY, -_TAU_HIGH, opcodes.ADD, x)
    elementwise.scalar_tensor_tensor(angle, turns, opcodes.MULTIPLY, -_TAU_LOW, opcodes.ADD, angle)
    if phase:
        tensor_scalar(angle, angle, opcodes.ADD, phase, engine=engine.vector)
    limit = 3.1415925  # This is the largest float32 below pi.
    tensor_scalar(angle, angle, opcodes.MINIMUM, limit, op1=opcodes.MAXIMUM, operand1=-limit, engine=engine.vector)
    activation(dst, opcodes.SIN, angle)


def _tan(dst: NkiTensor, x: NkiTensor) -> None:
    sine, cosine = temporary_like(x), temporary_like(x)
    _sine(sine, x)
    _sine(cosine, x, math.pi / 2)
    elementwise.reciprocal(cosine, cosine)
    tensor_tensor(dst, sine, cosine, opcodes.MULTIPLY)


_UNARY: Mapping[str, Callable[[NkiTensor, NkiTensor], object]] = {
    "negative": lambda dst, x: tensor_scalar(dst, x, opcodes.MULTIPLY, -1.0),
    "reciprocal": elementwise.reciprocal,
    "rsqrt": lambda dst, x: tensor_scalar(dst, x, opcodes.RSQRT, None, engine=engine.gpsimd),
    "log1p": lambda dst, x: activation(dst, opcodes.LOG1P, x, engine=engine.gpsimd),
    "invert": lambda dst, x: tensor_scalar(dst, x, opcodes.INVERT, None),
    "logical_not": lambda dst, x: tensor_scalar(dst, x, opcodes.LOGICAL_XOR, 1),
    "floor": lambda dst, x: _round_towards(dst, x, opcodes.GREATER, opcodes.SUBTRACT),
    "ceil": lambda dst, x: _round_towards(dst, x, opcodes.LESS, opcodes.ADD),
    "trunc": _trunc,
    "sin": _sine,
    "cos": lambda dst, x: _sine(dst, x, math.pi / 2),
    "tan": _tan,
}
"""The unary operators that need something other than a plain `activation`."""


def where(condition: NkiTensor, x: NkiTensor | float, y: NkiTensor | float, dtype: str | None = None) -> NkiTensor:
    """Return a new tile with `x` where `condition` is nonzero, and `y` elsewhere.

    `x` and `y` should be tiles of finite values. A constant gets a warning, and so does an infinity in a sanitized run.

    - Engines: Vector.
    - Memories: the inputs are in SBUF or PSUM. The result is in SBUF.
    - Dtypes: any unpacked dtype of up to 32 bits. The result has `dtype`, by default that of the first tile among `x`
      and `y`, or else float32.
    """
    predicate = require_tensor(condition, "where: condition")
    result = temporary_like(
        condition, dtype or next((side.dtype for side in (x, y) if isinstance(side, NkiTensor)), float32)
    )
    if predicate.access.dtype.kind != "uint" or predicate.dtype == "bool" or predicate.buffer is psum:
        predicate = temporary_like(condition, uint8)
        tensor_scalar(predicate, condition, opcodes.NOT_EQUAL, 0)
    for name, branch in (("x", x), ("y", y)):
        if isinstance(branch, Real):
            current_recorder().report("where-constant", f"nl.where: `{name}` is the Python number {branch}")
    result[...] = y
    if isinstance(x, NkiTensor):
        x = to_dtype(x, result.dtype)
    else:
        x = round(x) if result.access.dtype.is_integer else float(x)
    emit(TensorCopyPredicatedOp, None, dst=result, src=x, predicate=predicate, is_where=True)
    return result
