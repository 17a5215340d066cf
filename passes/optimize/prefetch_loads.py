"""Software prefetching in device loops."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.affine import Affine, affine_of, constant_of
from nki_compiler.passes.optimize.arithmetic import Arithmetic
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern
from nki_compiler.passes.optimize.predicates import is_dense, is_plain_copy
from nki_compiler.passes.optimize.relocation import in_tile, new_tile
from nki_compiler.passes.verify.extents import legal_indices


@dataclass(frozen=True)
class PrefetchLoadsPass(PatternPass):
    """Load each trip's data during the trip before it.

        nki.for %i = .. {                         next = x[lower]
          t = x[%i]                         ->    nki.for %i = .. {
          ..                                        t = next; next = x[(%i + 1) mod rows]
        }                                           ..

    The index wraps around at the end of the tensor, so the load of the last trip, which nothing uses, stays inside it.
    """

    name = "prefetch-loads"
    NEEDS_SCALARS = True

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return (PrefetchNextTrip,)


class PrefetchNextTrip(TensorPattern):
    ROOTS = (nki.DmaCopyOp,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.DmaCopyOp, rewriter: PatternRewriter) -> None:
        loop, dynamic = op.parent_op(), op.form["src"].dynamic
        if not isinstance(loop, nki.ForOp) or not dynamic or dynamic.kind != "scalar" or dynamic.step <= 0:
            return
        dst, src = op.dst, op.src
        if not (is_plain_copy(op) and is_dense(dst.access) and isinstance(src.buffer.owner, nki.ArgumentOp)):
            return
        low, high = legal_indices(src.access, src.buffer, src.offset, dynamic.step)
        index, legal = affine_of(src.scalars[0]), range(low, high + 1)
        if [unknown for unknown, _ in index.terms] != [loop.variable] or not 1 < len(legal) < 2**30:
            return
        if isinstance(loop.lower.owner, nki.RegisterReadOp) or not self._is_ready_a_trip_early(op, loop):
            return
        staging = rewriter.insert(new_tile(dst), InsertPoint.before(loop))
        ahead = in_tile(staging, dst)
        if not self.replace_all(rewriter, [(op, copy := nki.TensorCopyOp(dst=dst, src=ahead, site=op.site_attr))]):
            return

        def load(variable: Affine) -> nki.DmaCopyOp:
            arithmetic, shifted = Arithmetic(rewriter, copy.site_attr), index.substituted({loop.variable: variable})
            number = arithmetic.affine(shifted._replace(constant=shifted.constant - legal.start))
            number, first = arithmetic.apply(nki.ModOp, number, len(legal)), src.offset + legal.start * dynamic.step
            if isinstance(number, int):
                source = nki.TensorOperand(src.buffer, src.access.replace(dynamic=None), first + number * dynamic.step)
            else:
                source = src.replace(offset=first, scalars=(number,))
            return rewriter.insert(nki.DmaCopyOp(dst=ahead, src=source, site=copy.site_attr, **op.form.options))

        rewriter.insertion_point = InsertPoint.before(loop)
        load(Affine.unknown(loop.lower) if (lower := constant_of(loop.lower)) is None else Affine(lower))
        rewriter.insertion_point = InsertPoint.after(copy)
        load(Affine.unknown(loop.variable)._replace(constant=loop.step)).inherit_attributes(op)
        self.record(copy, "loaded the next trip's data a trip ahead")

    def _is_ready_a_trip_early(self, op: nki.DmaCopyOp, loop: nki.ForOp) -> bool:
        """Whether no store between a load and the same load on the next trip writes what the second one reads."""
        read, flow = self.flow.use(op, "src"), self.flow
        writes = flow.uses_between(read.buffer, flow.positions[loop], flow.end_of(loop), writes_only=True)
        next_trip = read.footprint.on_trip(loop, Affine.unknown(loop.variable)._replace(constant=loop.step))
        return writes is not None and not any(
            write.footprint.may_overlap(read.footprint if write.position < read.position else next_trip)
            for write in writes
        )
