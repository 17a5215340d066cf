"""Copy propagation."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from nki_compiler.dialects import nki
from nki_compiler.dialects.traits import OverwritesDestination
from nki_compiler.passes.analysis.dataflow import Use
from nki_compiler.passes.analysis.numerics import computes_in_float32, widens_exactly
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern
from nki_compiler.passes.optimize.predicates import has_repeats
from nki_compiler.passes.optimize.relocation import relocated, sole_producer
from nki_compiler.target.dtypes import FLOAT32

_MAX_PSUM_DISTANCE = 8
"""How many ops a read of PSUM may move down by."""


@dataclass(frozen=True)
class ForwardCopiesPass(PatternPass):
    """Erase a copy between tiles: its readers take its source, or else the source's producer writes to its destination.

        nki.tensor_copy(dst = %wide f32.., src = %x f16..)      ->    nki.activation(dst = %y f16.., data = %x f16..)
        nki.activation(dst = %t f32.., data = %wide f32..)
        nki.tensor_copy(dst = %y f16.., src = %t f32..)

    A copy that converts is erased only if the other instruction makes the same conversion to or from float32.
    """

    name = "forward-copies"

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return ReadSourceOfCopy, WriteDestinationOfCopy


class _CopyPattern(TensorPattern):
    ROOTS = (nki.TensorCopyOp, nki.DmaCopyOp)

    def is_copy_between_tiles(self, op: nki.Instruction) -> bool:
        """Whether an op is a static copy into SBUF that either keeps the bits or converts through float32."""
        form = op.form
        dst, src = form["dst"], form["src"]
        if not (form.is_static and dst.memory == "sbuf" and src.on_chip and OverwritesDestination.holds_for(form)):
            return False
        keeps_bits = isinstance(op, nki.DmaCopyOp) or form.engine != "scalar" or src.dtype is FLOAT32
        is_apart = op.buffers[0] is not op.buffers[1]
        return is_apart and (keeps_bits or dst.dtype is not src.dtype) and not has_repeats(dst) and not has_repeats(src)


class ReadSourceOfCopy(_CopyPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.Instruction, rewriter: PatternRewriter) -> None:
        if not self.is_copy_between_tiles(op):
            return
        write, read = self.flow.use(op, "dst"), self.flow.use(op, "src")
        dst, src = write.operand, read.operand
        if dst.access.dtype is not src.access.dtype and not widens_exactly(src.access.dtype, dst.access.dtype):
            return
        readers = self.flow.readers(write)
        if not readers or not self.flow.can_move(read, readers[-1].position):
            return
        if src.access.memory == "psum" and not self._frees_bank_as_soon(op, readers):
            return
        if self.replace_all(rewriter, relocated(readers, dst, src, self.device)):
            self.record(op, "forwarded a copy")
            rewriter.erase(op)

    def _frees_bank_as_soon(self, copy: nki.Instruction, readers: list[Use]) -> bool:
        """Whether one computation reads the copy, before anything else uses PSUM."""
        if len(readers) > 1 or not computes_in_float32(readers[0].op.form, self.device):
            return False
        op: Operation | None = copy
        for _ in range(_MAX_PSUM_DISTANCE):
            op = op.next_op if op else None
            if op is readers[0].op:
                return True
            if (
                op is None
                or op.regions
                or (nki.is_instruction(op) and any(a.memory == "psum" for a in op.form.accesses))
            ):
                break
        return False


class WriteDestinationOfCopy(_CopyPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.Instruction, rewriter: PatternRewriter) -> None:
        if not self.is_copy_between_tiles(op) or op.form["src"].memory != "sbuf":
            return
        write, read = self.flow.use(op, "dst"), self.flow.use(op, "src")
        dst, src = write.operand, read.operand
        if dst.access.dtype is not src.access.dtype and src.access.dtype is not FLOAT32:
            return
        producer = sole_producer(self.flow, read)
        if producer is None or not self.flow.can_move(write, producer.position):
            return
        if self.replace_all(rewriter, relocated([producer], src, dst, self.device)):
            self.record(op, "forwarded a copy")
            rewriter.erase(op)
