"""Integers whose values are known only at run time: scalars and virtual registers."""

from __future__ import annotations

import sys
from numbers import Integral
from typing import Any, NoReturn

from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Attribute

from nki_compiler.diagnostics import NkiValidationError
from nki_compiler.dialects.attributes import NumberAttr, TextAttr
from nki_compiler.dialects.nki import (
    REGISTER,
    AddOp,
    BinaryOp,
    CompareOp,
    ConstantOp,
    FloorDivOp,
    ModOp,
    MulOp,
    RegisterAllocOp,
    RegisterMoveOp,
    RegisterReadOp,
    SubOp,
    WhileOp,
)
from nki_compiler.tracer.context.recorder import Recorder, current_recorder
from nki_compiler.tracer.context.statements import while_statement
from nki_compiler.tracer.context.trace import Value
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.values.objects import NKIObject

PARSER_HELP = "or select the parser front end, with `--frontend parser` or NKI_COMPILER_FRONTEND=custom"


class RuntimeValue(NKIObject):
    """An SSA value of one trace. Python cannot read it, because it has no value until the kernel runs."""

    __slots__ = ("_owner", "_value")
    __array_ufunc__ = None  # This makes a NumPy integer on the left defer to the reflected operators.

    def __init__(self, value: Value, owner: Recorder) -> None:
        self._value, self._owner = value, owner

    def ssa_value(self, recorder: Recorder) -> Value:
        if recorder is not self._owner:
            raise with_diagnostic(
                ValueError(f"this {type(self).__name__} was made by another run of a kernel"), "stale-value"
            )
        return self._value

    def _reject_use(self, use: str, help: str | None = None) -> NoReturn:
        message = f"{type(self).__name__} has no value until the kernel runs, so it cannot be used as {use}"
        raise with_diagnostic(TypeError(message), "runtime-value-in-python", help)

    def __bool__(self) -> bool:
        self._reject_use("a Python condition")

    def __index__(self) -> int:
        self._reject_use("a Python int, such as an index, a slice bound or an argument of range()")

    def __float__(self) -> float:
        self._reject_use("a Python float")

    def __deepcopy__(self, memo: object) -> RuntimeValue:
        return self


class NkiScalar(RuntimeValue):
    """An immutable integer from `nisa.scalar_load` or `nl.fori_loop`. Its arithmetic is traced, and wraps around."""

    __slots__ = ()
    __hash__ = object.__hash__

    @property
    def dtype(self) -> str:
        """The dtype: `nl.int32` or `nl.int64` as loaded, or `nl.bool_` for the result of a comparison."""
        return {i1: "bool", i32: "int32", i64: "int64"}[self._owner.ops.entries[self._value].type]  # type: ignore[index]

    def __repr__(self) -> str:
        return f"NkiScalar(dtype={self.dtype})"

    def _operand(self, other: object, recorder: Recorder) -> Value:
        if isinstance(other, NkiScalar):
            return other.ssa_value(recorder)
        if isinstance(other, Integral):
            return constant(int(other), i64 if self.dtype == "int64" else i32)
        raise TypeError(f"an NkiScalar combines with an int or another NkiScalar, not with {type(other).__name__}")

    def _arithmetic(self, op: type[BinaryOp], left: object, right: object) -> NkiScalar:
        recorder = current_recorder()
        lhs, rhs = self._operand(left, recorder), self._operand(right, recorder)
        width = i64 if recorder.ops.entries[lhs].type == i64 else i32
        return NkiScalar(recorder.add(op, recorder.site(), (lhs, rhs), width), recorder)

    def _compare(self, predicate: str, other: object) -> NkiScalar:
        recorder = current_recorder()
        operands = self.ssa_value(recorder), self._operand(other, recorder)
        value = recorder.add(CompareOp, recorder.site(), operands, i1)
        recorder.ops.set(value, "predicate", TextAttr.of(predicate))
        return NkiScalar(value, recorder)

    def __add__(self, other: NkiScalar | int) -> NkiScalar:
        return self._arithmetic(AddOp, self, other)

    def __radd__(self, other: int) -> NkiScalar:
        return self._arithmetic(AddOp, other, self)

    def __sub__(self, other: NkiScalar | int) -> NkiScalar:
        return self._arithmetic(SubOp, self, other)

    def __rsub__(self, other: int) -> NkiScalar:
        return self._arithmetic(SubOp, other, self)

    def __mul__(self, other: NkiScalar | int) -> NkiScalar:
        return self._arithmetic(MulOp, self, other)

    def __rmul__(self, other: int) -> NkiScalar:
        return self._arithmetic(MulOp, other, self)

    def __neg__(self) -> NkiScalar:
        return self._arithmetic(SubOp, 0, self)

    def __pos__(self) -> NkiScalar:
        return self

    def __floordiv__(self, other: NkiScalar | int) -> NkiScalar:
        return self._arithmetic(FloorDivOp, self, other)

    def __rfloordiv__(self, other: int) -> NkiScalar:
        return self._arithmetic(FloorDivOp, other, self)

    def __mod__(self, other: NkiScalar | int) -> NkiScalar:
        return self._arithmetic(ModOp, self, other)

    def __rmod__(self, other: int) -> NkiScalar:
        return self._arithmetic(ModOp, other, self)

    def __lt__(self, other: NkiScalar | int) -> NkiScalar:
        return self._compare("lt", other)

    def __le__(self, other: NkiScalar | int) -> NkiScalar:
        return self._compare("le", other)

    def __gt__(self, other: NkiScalar | int) -> NkiScalar:
        return self._compare("gt", other)

    def __ge__(self, other: NkiScalar | int) -> NkiScalar:
        return self._compare("ge", other)

    def __eq__(self, other: object) -> Any:
        return self._compare("eq", other) if _is_number(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return self._compare("ne", other) if _is_number(other) else NotImplemented


def _is_number(value: object) -> bool:
    """Whether `==` with this value is traced. With anything else, such as None, it keeps its Python meaning."""
    return isinstance(value, RuntimeValue | Integral | float)


class VirtualRegister(RuntimeValue):
    """A mutable 32-bit register from `nisa.register_alloc`. It supports no arithmetic."""

    __slots__ = ("is_loop_variable",)
    __hash__ = object.__hash__

    def __init__(self, value: Value, owner: Recorder) -> None:
        super().__init__(value, owner)
        self.is_loop_variable = False

    def __repr__(self) -> str:
        return "VirtualRegister()"

    def __bool__(self) -> bool:
        """Trace `while register:` for the parser front end. Its first test opens a loop, and its second closes it."""
        recorder, frame = current_recorder(), sys._getframe(1)
        if not recorder.is_parser:
            help = f"for `while register:`, move the body into a function and call nl.while_loop, {PARSER_HELP}"
            self._reject_use("a Python condition", help)
        if (line := while_statement(frame)) is None:
            help = "only `while register:` can test a register, with no `break`, in a file that nkic can read"
            self._reject_use("a Python condition", help)
        for depth, loop in enumerate(recorder.loops):
            if loop.statement == (frame, line):
                (tested,) = recorder.ops.entries[loop.position].operands
                write_register(VirtualRegister(tested, recorder), read_scalar(self, "the condition"))
                recorder.close_loop(depth)
                return False
        condition = new_register(read_scalar(self, "the condition"))
        recorder.open_loop(WhileOp, recorder.site(), (condition.ssa_value(recorder),), (frame, line))
        return True

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Integral | float):
            self._reject_use("a side of a Python comparison")
        return self is other


def constant(value: int, width: Attribute = i32) -> Value:
    recorder = current_recorder()
    position = recorder.add(ConstantOp, recorder.site(), (), width)
    recorder.ops.set(position, "value", NumberAttr.of(value))
    return position


def read_scalar(source: object, what: str) -> Value:
    """Return the SSA value of an int, a scalar, or a register's contents at this point of the kernel."""
    recorder = current_recorder()
    if isinstance(source, NkiScalar):
        return source.ssa_value(recorder)
    if isinstance(source, VirtualRegister):
        return recorder.add(RegisterReadOp, recorder.site(), (source.ssa_value(recorder),), i32)
    if isinstance(source, Integral):
        return constant(int(source))
    raise TypeError(f"{what} must be an int, an NkiScalar or a VirtualRegister, not {type(source).__name__}")


def new_register(value: Value | None = None) -> VirtualRegister:
    recorder = current_recorder()
    register = VirtualRegister(recorder.add(RegisterAllocOp, recorder.site(), (), REGISTER), recorder)
    if value is not None:
        write_register(register, value)
    return register


def write_register(register: VirtualRegister, value: Value) -> None:
    if register.is_loop_variable:
        raise NkiValidationError("the variable of nl.dynamic_range is read-only; copy it with nisa.register_alloc(i)")
    recorder = current_recorder()
    recorder.add(RegisterMoveOp, recorder.site(), (register.ssa_value(recorder), value))
