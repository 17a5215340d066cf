"""Fusion of a reduction into the instruction that computes its input."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern
from nki_compiler.passes.optimize.predicates import has_repeats, same_elements
from nki_compiler.target.dtypes import FLOAT32


@dataclass(frozen=True)
class FuseReductionsPass(PatternPass):
    """Let the accumulator of an element-wise instruction reduce each row of its result.

        nki.activation(dst = %e f32.., ..) {op = exp}           ->    nki.activation(dst = %e .., reduce_res = %sum ..)
        nki.tensor_reduce(dst = %sum .., data = %e f32..) {op = add}

    It applies to `activation`, `scalar_tensor_tensor` and `tensor_scalar`, which becomes `tensor_scalar_reduce`. An
    accumulator sees values before they are rounded to `dst`, so `dst` must be float32.
    """

    name = "fuse-reductions"

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return (ReduceInProducer,)


class ReduceInProducer(TensorPattern):
    ROOTS = (nki.TensorReduceOp,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.TensorReduceOp, rewriter: PatternRewriter) -> None:
        if not op.form.is_static or op.form["dst"].free_size != 1 or op.form["data"].dtype is not FLOAT32:
            return
        write = self.flow.source(self.flow.use(op, "data"))
        if write is None or write.role != "dst" or not same_elements(write.operand, op.data):
            return
        producer = write.op
        if producer.has_ordering_edges or "reduce_res" in producer.form.roles or has_repeats(op.data.access):
            return
        engine = engine_for(producer.form, self.device)
        if engine in self.engines_carrying_sums or not self.flow.can_move(self.flow.use(op, "dst"), write.position):
            return
        fused = _with_reduction(producer, op, engine)
        if fused is not None and self.replace_all(rewriter, [(producer, fused)]):
            self.record(op, f"fused this tensor_reduce into the {producer.kind()} that computes its input")
            rewriter.erase(op)


def _with_reduction(op: nki.Instruction, reduction: nki.TensorReduceOp, engine: str) -> nki.Instruction | None:
    parameters = {"reduce_res": reduction.dst, "reduce_op": reduction.op, "reduce_cmd": "reset_reduce"}
    if isinstance(op, nki.ActivationOp | nki.ScalarTensorTensorOp) and not reduction.negate:
        return op.with_changes(**parameters)
    if isinstance(op, nki.TensorScalarOp) and op.op1 is None and engine == "vector":
        parameters |= {name: op.parameter(name) for name in ("dst", "data", "op0", "operand0", "reverse0")}
        fused = nki.TensorScalarReduceOp(**parameters, reduce_res_negate=reduction.negate, site=op.site_attr)
        return fused.inherit_attributes(op)
    return None
