"""Fusion of pairs of element-wise instructions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.analysis.numerics import cannot_underflow, is_bitwise
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern
from nki_compiler.passes.optimize.relocation import sole_producer
from nki_compiler.target.dtypes import FLOAT32

_FLAT_AT_ZERO = frozenset({"exp", "sigmoid", "softplus", "square"})
"""The activations that give the same bits for a subnormal argument as for zero."""


@dataclass(frozen=True)
class FuseElementwisePass(PatternPass):
    """Fuse a `tensor_scalar` into the one instruction that reads its result.

    | followed by     | becomes                                      |
    |-----------------|----------------------------------------------|
    | `tensor_scalar` | a `tensor_scalar` of two stages              |
    | `tensor_tensor` | `scalar_tensor_tensor`                       |
    | `activation`    | the `scale` or the `bias` of that activation |

    The tile between the two must be as wide as the engine's data path, so that no rounding is lost. The first two
    results name the Vector engine, which rounds after each stage; Scalar would round a product and a sum once.
    """

    name = "fuse-elementwise"

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return FuseIntoTensorScalar, FuseIntoTensorTensor, FuseIntoActivation


class _Fusion(TensorPattern):
    def producer_of(self, op: nki.Instruction, role: str) -> nki.TensorScalarOp | None:
        """The `tensor_scalar` whose result only this operand reads, if its inputs are still intact here."""
        if not op.form.is_static or op.form[role].dtype.size != 4:
            return None
        write = sole_producer(self.flow, self.flow.use(op, role), nki.TensorScalarOp)
        if write is None or not write.op.form.is_static:
            return None
        producer, position = cast(nki.TensorScalarOp, write.op), self.flow.positions[op]
        inputs = (use for use in self.flow.uses_of(producer) if not use.writes)
        return producer if all(self.flow.can_move(use, position) for use in inputs) else None

    def is_on(self, engine: str, *ops: nki.Instruction) -> bool:
        return all(engine_for(op.form, self.device) == engine for op in ops)

    def fuse(
        self, first: nki.Instruction, second: nki.Instruction, fused: nki.Instruction, rewriter: PatternRewriter
    ) -> None:
        if self.replace_all(rewriter, [(second, fused.inherit_attributes(second))]):
            self.record(second, f"fused a tensor_scalar and this {second.kind()} into one {fused.kind()}")
            rewriter.erase(first)


def _is_float_stage(op: nki.TensorScalarOp) -> bool:
    """Whether an op is one stage of arithmetic, whose float32 result is stored as it is."""
    return op.op1 is None and op.form["dst"].dtype is FLOAT32


def _first_stage(op: nki.TensorScalarOp) -> dict[str, Any]:
    return {"data": op.data, "op0": op.op0, "operand0": op.operand0, "reverse0": op.reverse0}


class FuseIntoTensorScalar(_Fusion):
    ROOTS = (nki.TensorScalarOp,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.TensorScalarOp, rewriter: PatternRewriter) -> None:
        first = self.producer_of(op, "data") if op.op1 is None else None
        if first is None or not self.is_on("vector", first, op):
            return
        if _is_float_stage(first) or (first.op1 is None and is_bitwise(first.form) and is_bitwise(op.form)):
            second_stage = {"op1": op.op0, "operand1": op.operand0, "reverse1": op.reverse0}
            self.fuse(first, op, op.with_changes(**_first_stage(first), **second_stage, engine="vector"), rewriter)


class FuseIntoTensorTensor(_Fusion):
    ROOTS = (nki.TensorTensorOp,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.TensorTensorOp, rewriter: PatternRewriter) -> None:
        for role, other in (("data1", "data2"), ("data2", "data1")):
            first = self.producer_of(op, role)
            if first is None or not _is_float_stage(first) or not self.is_on("vector", first, op):
                continue
            if "vector" not in self.engines_carrying_sums:  # `scalar_tensor_tensor` resets the accumulator.
                second_stage = {"op1": op.op, "operand1": op.parameter(other), "reverse1": role == "data2"}
                fused = nki.ScalarTensorTensorOp(dst=op.dst, **_first_stage(first), **second_stage, site=op.site_attr)
                self.fuse(first, op, fused, rewriter)
            return


class FuseIntoActivation(_Fusion):
    ROOTS = (nki.ActivationOp, nki.ActivationReduceOp)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.ActivationOp | nki.ActivationReduceOp, rewriter: PatternRewriter) -> None:
        first = self.producer_of(op, "data") if op.scale == 1 and op.bias is None else None
        if first is None or first.form["dst"].dtype is not FLOAT32 or not self.is_on("scalar", op):
            return
        if not self.is_on("scalar", first):
            hides_flush = op.op in _FLAT_AT_ZERO or cannot_underflow(first.form)
            if first.op1 is not None or not hides_flush or not self.is_on("vector", first):
                return
        if affine := _scale_and_bias(first):
            self.fuse(first, op, op.with_changes(data=first.data, **affine), rewriter)


def _scale_and_bias(op: nki.TensorScalarOp) -> dict[str, Any] | None:
    """The parameters with which an activation computes a `tensor_scalar` as the Scalar engine would."""
    first, stages = op.operand0, (op.op0, op.op1)
    if first == 1 and op.op0 == "multiply":  # An activation skips this product, which would quiet a NaN.
        return None
    if stages == ("multiply", None):
        return {"scale": first}
    if stages == ("multiply", "add"):
        return {"scale": first, "bias": op.operand1}
    if stages == ("add", None):
        return {"bias": first}
    if stages == ("subtract", None) and not op.reverse0 and isinstance(first, int | float) and abs(first) > 0:
        return {"bias": -first}
    return None
