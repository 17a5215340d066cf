"""Builds scalar arithmetic, and folds what is constant."""

from __future__ import annotations

from typing import TypeAlias

from xdsl.builder import Builder
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import SiteAttr
from nki_compiler.passes.analysis.affine import Affine
from nki_compiler.target.alu import ALU_OPERATORS, wrap
from nki_compiler.target.dtypes import INT32

Number: TypeAlias = int | SSAValue
"""An int32 that is known at compile time, or at run time."""


class Arithmetic:
    """Inserts int32 arithmetic at a builder's insertion point."""

    def __init__(self, builder: Builder, site: SiteAttr) -> None:
        self.builder, self.site = builder, site

    def value(self, number: Number) -> SSAValue:
        if isinstance(number, int):
            return self.builder.insert(nki.ConstantOp(wrap(number, 32), i32, site=self.site)).result
        return number

    def apply(self, op: type[nki.BinaryOp], left: Number, right: Number) -> Number:
        if isinstance(left, int) and isinstance(right, int):
            return ALU_OPERATORS[op.OPERATOR](left, right)
        if isinstance(right, int) and right == op.IDENTITY:
            return left
        return self.builder.insert(op(self.value(left), self.value(right), site=self.site)).result

    def affine(self, expression: Affine) -> Number:
        """Compute an expression of at most one unknown."""
        if not expression.terms:
            return expression.constant
        ((unknown, factor),) = expression.terms
        return self.apply(nki.AddOp, self.apply(nki.MulOp, unknown, factor), expression.constant)

    def through_tile(self, value: SSAValue, *, to_register: bool) -> SSAValue:
        """Turn a register's value into a scalar, or the reverse. NKI has no way to do so but a store and a load."""
        store, load = (
            (nki.ScalarStoreOp, nki.RegisterLoadOp) if to_register else (nki.RegisterStoreOp, nki.ScalarLoadOp)
        )
        tile = self.builder.insert(nki.AllocOp(nki.buffer_type("sbuf", INT32, (1, 1)), site=self.site)).result
        self.builder.insert(store(dst=tile, value=value, site=self.site))
        return self.builder.insert(load(src=tile, site=self.site)).results[0]
