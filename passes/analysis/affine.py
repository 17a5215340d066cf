"""Affine analysis of scalars, and of the addresses that run-time offsets give.

The arithmetic is modular: an expression equals its scalar up to wrapping. That is enough to compare two addresses,
because both lie inside their tensor. To prove that a scalar is in range, use `ranges.Ranges`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.footprints import masks_on_chip, natural_pitch, rectangles_in_hbm
from nki_compiler.target.alu import wrap
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import Access

Terms: TypeAlias = frozenset[tuple[SSAValue, int]]
"""Pairs of an unknown and its factor. An unknown is a loop variable or a scalar that is not affine, such as a load."""

NO_TERMS: Terms = frozenset()
_MAX_DEPTH = 12
"""The longest chain of arithmetic that is followed. A scalar beyond it counts as an unknown."""


class Affine(NamedTuple):
    """The expression `constant + Σ factor * unknown`."""

    constant: int
    terms: Terms = NO_TERMS

    @staticmethod
    def unknown(value: SSAValue) -> Affine:
        return Affine(0, frozenset({(value, 1)}))

    def plus(self, other: Affine, scale: int = 1) -> Affine:
        """`self + scale * other`"""
        if not other.terms:
            return Affine(self.constant + scale * other.constant, self.terms)
        factors = dict(self.terms)
        for unknown, factor in other.terms:
            factors[unknown] = factors.get(unknown, 0) + scale * factor
        return Affine(self.constant + scale * other.constant, frozenset(term for term in factors.items() if term[1]))

    def substituted(self, values: Mapping[SSAValue, Affine]) -> Affine:
        result = Affine(self.constant, frozenset(term for term in self.terms if term[0] not in values))
        for unknown, factor in self.terms:
            if unknown in values:
                result = result.plus(values[unknown], factor)
        return result


def affine_of(value: SSAValue, depth: int = _MAX_DEPTH) -> Affine:
    """A scalar as an affine expression. It looks through a virtual register that is written only once."""
    op = value.owner
    if type(op) is nki.ConstantOp:
        return Affine(op.value)
    if depth and type(op) is nki.RegisterReadOp and (held := _only_value(op.register)) is not None:
        return affine_of(held, depth - 1)
    if not (depth and isinstance(op, nki.BinaryOp)):
        return Affine.unknown(value)
    left, right = affine_of(op.lhs, depth - 1), affine_of(op.rhs, depth - 1)
    if isinstance(op, nki.FloorDivOp | nki.ModOp):
        quotient = None if left.terms or right.terms else op.evaluate(left.constant, right.constant)
        return Affine.unknown(value) if quotient is None else Affine(quotient)
    if (result := affine_result(op, left, right)) is None:
        return Affine.unknown(value)
    numbers = (result.constant, *(factor for _, factor in result.terms))
    return result if all(wrap(number, 30) == number for number in numbers) else Affine.unknown(value)


def affine_result(op: nki.BinaryOp, left: Affine, right: Affine) -> Affine | None:
    """The result of a sum, a difference or a product by a constant, before wrapping. None for any other op."""
    if type(op) in (nki.AddOp, nki.SubOp):
        return left.plus(right, 1 if type(op) is nki.AddOp else -1)
    if type(op) is nki.MulOp and not (left.terms and right.terms):
        return Affine(0).plus(left, right.constant) if left.terms else Affine(0).plus(right, left.constant)
    return None


def _only_value(register: SSAValue) -> SSAValue | None:
    moves = [use.operation for use in register.uses if type(use.operation) is nki.RegisterMoveOp]
    is_initialization = len(moves) == 1 and moves[0].parent is register.owner.parent
    return moves[0].operands[1] if is_initialization else None


def constant_of(value: SSAValue) -> int | None:
    """The value of a scalar, if it is known at compile time."""
    constant, terms = affine_of(value)
    return None if terms else constant


def trips_of(loop: nki.ForOp | nki.WhileOp) -> range | None:
    """The values of a loop's variable, or None if they are known only at run time."""
    if not isinstance(loop, nki.ForOp):
        return None
    lower, upper = constant_of(loop.lower), constant_of(loop.upper)
    return None if lower is None or upper is None else range(lower, upper, loop.step)


def is_defined_in(value: SSAValue, loop: nki.ForOp | nki.WhileOp) -> bool:
    return loop.is_ancestor(value.owner)


class Footprint(NamedTuple):
    """The bytes of its buffer that an access touches: its pattern, at the byte offset `offset + Σ terms`."""

    access: Access
    offset: int
    terms: Terms | None = NO_TERMS
    """None if the access may touch any part of the buffer, as a gather may."""

    @staticmethod
    def of(operand: nki.TensorOperand) -> Footprint:
        access, dynamic = operand.access, operand.access.dynamic
        if access.is_static:
            return Footprint(access, operand.offset)
        if (
            not dynamic
            or access.slots
            or dynamic.has_index_tile
            or (access.on_chip and _moves_partitions(dynamic.step))
        ):
            return Footprint(access, operand.offset, None)
        return Footprint(access, *Affine(operand.offset).plus(affine_of(operand.scalars[0]), dynamic.step))

    def on_trip(self, loop: nki.ForOp, variable: Affine) -> Footprint:
        """The footprint on another trip of an enclosing loop, on which the loop's variable is `variable`.

        Comparing it with a footprint of the present trip tests for a loop-carried dependence.
        """
        varies = (unknown is not loop.variable and is_defined_in(unknown, loop) for unknown, _ in self.terms or ())
        if self.terms is None or any(varies):
            return self._replace(terms=None)
        return Footprint(self.access, *Affine(self.offset, self.terms).substituted({loop.variable: variable}))

    def may_overlap(self, other: Footprint) -> bool:
        if self.terms is None or self.terms != other.terms:
            return True
        mine, theirs, distance = self.access, other.access, other.offset - self.offset
        if mine.span[1] <= distance + theirs.span[0] or distance + theirs.span[1] <= mine.span[0]:
            return False
        if mine is theirs and not distance:
            return True
        if mine.on_chip:
            (rows, columns), (other_rows, other_columns) = self._masks_beside(other)
            return bool(rows & other_rows and columns & other_columns)
        if not (pitch := natural_pitch(mine) or natural_pitch(theirs)):
            return True
        others = rectangles_in_hbm(theirs, other.offset, pitch)
        return any(
            top < other_bottom and other_top < bottom and left < other_right and other_left < right
            for top, bottom, left, right in rectangles_in_hbm(mine, self.offset, pitch)
            for other_top, other_bottom, other_left, other_right in others
        )

    def covers(self, other: Footprint) -> bool:
        """Whether this footprint is certain to hold every byte of the other."""
        if self.terms is None or self.terms != other.terms:
            return False
        mine, theirs, distance = self.access, other.access, other.offset - self.offset
        if mine is theirs and not distance:
            return True
        if distance + theirs.span[0] < mine.span[0] or mine.span[1] < distance + theirs.span[1]:
            return False
        if not mine.on_chip:
            return not natural_pitch(mine)
        (rows, columns), (other_rows, other_columns) = self._masks_beside(other)
        return not (other_rows & ~rows or other_columns & ~columns)

    def _masks_beside(self, other: Footprint) -> tuple[tuple[int, int], tuple[int, int]]:
        """The partition and byte masks of two footprints on chip, from the lowest byte of either."""
        first = min(self.offset + self.access.span[0], other.offset + other.access.span[0])
        return masks_on_chip(self.access, self.offset - first), masks_on_chip(other.access, other.offset - first)


def _moves_partitions(step: int) -> bool:
    return not step % PARTITION_PITCH
