"""Converts the arguments of an instruction call to the plain values that a form's options hold."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np

from nki_compiler.dialects.schema import Signature
from nki_compiler.target.operators import BITWISE
from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.values import enums
from nki_compiler.tracer.values.opcodes import operator_name
from nki_compiler.tracer.values.scalars import NkiScalar, RuntimeValue
from nki_compiler.tracer.views.view import View, require_tensor

ENUM_OPTIONS: Mapping[str, type[Enum]] = {
    "engine": enums.engine,
    "reduce_cmd": enums.reduce_cmd,
    "dge_mode": enums.dge_mode,
    "oob_mode": enums.oob_mode,
    "dma_engine": enums.dma_engine,
    "perf_mode": enums.matmul_perf_mode,
}
OPERATOR_OPTIONS = frozenset({"op", "op0", "op1", "reduce_op", "cmp_op", "comp_op0", "comp_op1", "dst_rmw_op"})


def to_builtin(value: Any) -> Any:
    """Convert NumPy numbers to Python numbers, and sequences to tuples."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(map(to_builtin, value))
    if isinstance(value, Enum):
        return value
    return next((kind(value) for kind in (int, float) if isinstance(value, kind)), value)


def option_value(kind: str, signature: Signature, name: str, arguments: Mapping[str, Any]) -> Any:
    """Convert the argument `name` to the value of its option. The op's signature validates the result."""
    value = arguments[name]
    if isinstance(value, RuntimeValue):
        message = f"{kind}: {name} must be known while tracing, but {type(value).__name__} has no value until it runs"
        raise with_diagnostic(TypeError(message), "runtime-value-in-python", _tile_help(signature, name, arguments))
    if name not in signature.all_options:
        require_tensor(value, f"{kind}: {name}")
    if isinstance(value, View):
        raise TypeError(f"{kind}: {name} must be {signature.all_options[name].expected}, not a tile")
    if (enum := ENUM_OPTIONS.get(name)) is not None:
        return member_name(value, enum, f"{kind}: {name}")
    if name in OPERATOR_OPTIONS:
        if (operator := operator_name(value)) is None:
            raise TypeError(f"{kind}: {name} must be an operator of nki.language, such as nl.add, not {value!r}")
        return operator
    value = to_builtin(value)
    is_flag = signature.all_options[name].expected == "True or False"
    return bool(value) if is_flag and isinstance(value, int) and value in (0, 1) else value


def _tile_help(signature: Signature, name: str, arguments: Mapping[str, Any]) -> str | None:
    """How to turn a scalar or a register into the tile that an instruction needs in its place, if a tile will do."""
    value, dst, operand = arguments[name], arguments.get("dst"), signature.operands.get(name)
    if not isinstance(dst, View) or not dst.access.on_chip or (operand is None and name != "value"):
        return None
    if isinstance(value, NkiScalar) and value.dtype != "int32":
        return "a compute engine takes no int64 and no comparison: compute the value as an int32 scalar, or on a tile"
    shape, dtype = (dst.access.partitions, dst.access.free_size), dst.access.dtype.name
    if operand is not None and operand.vector:
        is_bitwise = operator_name(arguments.get("op0")) in BITWISE
        shape, dtype = (shape[0], 1), dtype if is_bitwise else "float32"
    store = "scalar_store" if isinstance(value, NkiScalar) else "register_store"
    return (
        f"call `nisa.{store}(cell, value)`, where `cell` is a (1, 1) int32 tile, then "
        f"{'pass' if operand else 'copy from'} `nl.broadcast_to(cell, {shape}, nl.{dtype})`"
    )


def accept_raw_value(value: Any, enum: type[Enum]) -> Any:
    """Convert a raw value to its enum member, with a warning. Older NKI releases accepted raw values."""
    if type(value) not in (int, str) or (member := next((m for m in enum if m.value == value), None)) is None:
        return value
    spelling = f"nisa.{enum.__name__}.{member.name}"
    current_recorder().report("raw-enum-value", f"{value!r} stands for {spelling}", help=f"write {spelling}")
    return member


def member_name(value: object, enum: type[Enum], what: str) -> str:
    if not isinstance(value, enum):
        members = ", ".join(member.name for member in enum)
        raise TypeError(f"{what} must be a member of nisa.{enum.__name__} ({members}), not {value!r}")
    return value.name
