"""Integers that are known only while the kernel runs: scalars and virtual registers."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NoReturn

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Attribute, SSAValue

from nki_compiler.dialects.nki import (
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
    ScalarOp,
    SubOp,
    width_of,
)
from nki_compiler.tracer.context.recorder import Recorder, current
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.values.objects import NKIObject


class RuntimeValue(NKIObject):
    """A value of one trace, which Python cannot look into."""

    __slots__ = ("_owner", "_value")
    __array_ufunc__ = None  # makes a NumPy integer on the left defer to our reflected operators

    def __init__(self, value: SSAValue, owner: Recorder) -> None:
        self._value, self._owner = value, owner

    def value_in(self, recorder: Recorder) -> SSAValue:
        if recorder is not self._owner:
            raise with_diagnostic(
                ValueError(f"this {type(self).__name__} was made by another run of a kernel"), "stale-value"
            )
        return self._value

    def _refuse(self, use: str, help: str | None = None) -> NoReturn:
        message = f"{type(self).__name__} has no value until the kernel runs, so it cannot be used as {use}"
        raise with_diagnostic(TypeError(message), "runtime-value-in-python", help)

    def __bool__(self) -> bool:
        self._refuse("a Python condition")

    def __index__(self) -> int:
        self._refuse("a Python int, such as an index, a slice bound or an argument of range()")

    def __float__(self) -> float:
        self._refuse("a Python float")

    def __deepcopy__(self, memo: object) -> RuntimeValue:
        return self


class NkiScalar(RuntimeValue):
    """An immutable integer from `nisa.scalar_load` or a `fori_loop`. Arithmetic on it is traced, and wraps."""

    __slots__ = ()
    __hash__ = object.__hash__

    @property
    def dtype(self) -> str:
        """`nl.int32` or `nl.int64`, fixed at the load. A comparison has `nl.bool_`."""
        return {1: "bool", 32: "int32", 64: "int64"}[width_of(self._value)]

    def __repr__(self) -> str:
        return f"NkiScalar(dtype={self.dtype})"

    def _operand(self, other: object, recorder: Recorder) -> SSAValue:
        if isinstance(other, NkiScalar):
            return other.value_in(recorder)
        if isinstance(other, Integral):
            return constant(int(other), i64 if width_of(self._value) == 64 else i32)
        raise TypeError(f"an NkiScalar combines with an int or another NkiScalar, not with {type(other).__name__}")

    def _arithmetic(self, op: type[BinaryOp], left: object, right: object) -> NkiScalar:
        recorder = current()
        lhs, rhs = self._operand(left, recorder), self._operand(right, recorder)
        return NkiScalar(_result_of(op.new(lhs, rhs, recorder.site()), recorder), recorder)

    def _compare(self, predicate: str, other: object) -> NkiScalar:
        recorder = current()
        op = CompareOp.new(predicate, self.value_in(recorder), self._operand(other, recorder), recorder.site())
        return NkiScalar(_result_of(op, recorder), recorder)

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

    def __mod__(self, other: NkiScalar | int) -> NkiScalar:
        return self._arithmetic(ModOp, self, other)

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
    """Against all else, such as None, `==` keeps its Python meaning."""
    return isinstance(value, RuntimeValue | Integral | float)


class VirtualRegister(RuntimeValue):
    """A 32-bit cell from `nisa.register_alloc`. It can be written again, but has no arithmetic."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return "VirtualRegister()"

    def __bool__(self) -> bool:
        help = "`while register:` is not supported yet; move the body into a function, and call nl.while_loop"
        self._refuse("a Python condition", help)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Integral | float):
            self._refuse("a side of a Python comparison")
        return self is other


def _result_of(op: ScalarOp, recorder: Recorder) -> SSAValue:
    recorder.add(op)
    return op.results[0]


def constant(value: int, width: Attribute = i32) -> SSAValue:
    recorder = current()
    return _result_of(ConstantOp.new(value, width, recorder.site()), recorder)


def value_now(source: object, what: str) -> SSAValue:
    """The scalar that an int, a scalar or a register stands for at this point of the kernel."""
    recorder = current()
    if isinstance(source, NkiScalar):
        return source.value_in(recorder)
    if isinstance(source, VirtualRegister):
        return _result_of(RegisterReadOp.new(source.value_in(recorder), recorder.site()), recorder)
    if isinstance(source, Integral):
        return constant(int(source))
    raise TypeError(f"{what} must be an int, an NkiScalar or a VirtualRegister, not {type(source).__name__}")


def new_register(value: SSAValue | None = None) -> VirtualRegister:
    recorder = current()
    register = VirtualRegister(_result_of(RegisterAllocOp.new(recorder.site()), recorder), recorder)
    if value is not None:
        assign(register, value)
    return register


def assign(register: VirtualRegister, value: SSAValue) -> None:
    recorder = current()
    recorder.add(RegisterMoveOp.new(register.value_in(recorder), value, recorder.site()))
