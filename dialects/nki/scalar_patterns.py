"""Canonicalization patterns for scalar arithmetic. They keep the bits of every result, also of one that wraps."""

from __future__ import annotations

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.traits import Commutative

from nki_compiler.dialects.nki.scalars import BinaryOp, ConstantOp, ModOp, MulOp, SubOp, literal_of


class MoveConstantToTheRight(RewritePattern):
    """`c + x` becomes `x + c`, and `c * x` becomes `x * c`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: BinaryOp, rewriter: PatternRewriter) -> None:
        is_misplaced = literal_of(op.lhs) is not None and literal_of(op.rhs) is None
        if is_misplaced and op.has_trait(Commutative) and op.has_one_width:
            rewriter.replace(op, type(op)(op.rhs, op.lhs, site=op.site_attr))


class ReassociateConstants(RewritePattern):
    """`(x + a) + b` becomes `x + (a + b)` for constants `a` and `b`, and likewise for products."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: BinaryOp, rewriter: PatternRewriter) -> None:
        inner = op.lhs.owner
        if not (isinstance(inner, type(op)) and op.has_trait(Commutative) and op.has_one_width and inner.has_one_width):
            return
        first, second = literal_of(inner.rhs), literal_of(op.rhs)
        if first is not None and second is not None and (value := op.evaluate(first, second)) is not None:
            constant = ConstantOp(value, op.result.type, site=op.site_attr)
            rewriter.replace(op, [constant, type(op)(inner.lhs, constant.result, site=op.site_attr)])


class SimplifyToZero(RewritePattern):
    """`x - x`, `x * 0` and `x % 1` become 0."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SubOp | MulOp | ModOp, rewriter: PatternRewriter) -> None:
        is_zero = op.lhs is op.rhs if isinstance(op, SubOp) else literal_of(op.rhs) == int(isinstance(op, ModOp))
        if is_zero and op.has_one_width:
            rewriter.replace(op, ConstantOp(0, op.result.type, site=op.site_attr))
