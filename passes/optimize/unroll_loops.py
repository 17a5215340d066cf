"""Loop unrolling."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from xdsl.builder import Builder
from xdsl.dialects.builtin import IntAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, ops_of
from nki_compiler.passes.analysis.affine import Affine, Footprint, affine_of, constant_of, is_defined_in, trips_of
from nki_compiler.passes.analysis.sharing import shared_identity
from nki_compiler.passes.optimize.arithmetic import Arithmetic, Number
from nki_compiler.passes.optimize.patterns import AnalyzedModule, Changes, TensorPass

EXPECTED_TRIPS = "nki.expected_trips"
"""An attribute of a loop with run-time bounds: the number of trips to time it with."""
DEFAULT_TRIPS = 35
"""The expected trips of a loop without that attribute. It leaves a remainder at every factor but 5 and 7."""

_MAX_BODY_INSTRUCTIONS = 256
_LEAST_GROWTH = 2000
"""Unrolling may add as many ops as the module has, or this many if that is more. It bounds the time of a compile."""


@dataclass(frozen=True)
class UnrollLoopsPass(TensorPass):
    """Do up to `factor` trips of each innermost `nki.for` in one, so that they overlap and share a barrier.

        nki.for %i = %zero to %n step 1 {             nki.for %i = %zero to %split step 2 {
          body(%i)                              ->      body(%i); body(%i + 1)
        }                                             }
                                                      nki.for %i = %split to %n step 1 { body(%i) }

    The second loop does the remainder, and is left out if the bounds are constants that leave none. A short constant
    loop on one core is replaced by its trips. Two cores are unrolled alike, and only if no data passes between them
    from trip to trip, since the barrier after a trip orders their accesses.
    """

    name = "unroll-loops"

    factor: int = 8

    def rewrite(self, kernel: AnalyzedModule) -> Changes:
        module = kernel.module
        changes: Changes = Counter()
        loops = [[op for op in all_ops_of(core.block) if nki.is_loop(op)] for core in nki.cores_of(module)]
        counted = [
            [loop for loop in peers if isinstance(loop, nki.ForOp) and _can_copy_body(loop)] for peers in zip(*loops)
        ]
        sizes = [
            (peers, sum(len(ops_of(loop.block)) for loop in peers)) for peers in counted if len(peers) == len(loops)
        ]
        growth = max(_LEAST_GROWTH, len(all_ops_of(module.body.block))) if sizes else 0
        most = min(self.factor, max(2, growth // (1 + sum(size for _, size in sizes))))
        for peers, size in sizes:
            if (factor := _factor(peers, most)) > 1 and factor * size <= growth:
                growth -= factor * size
                for loop in peers:
                    changes[loop.site, f"unrolled this loop by a factor of {factor}"] += 1
                    UnrollLoop(factor, len(peers) == 1).match_and_rewrite(loop, PatternRewriter(loop))
        return changes


def _factor(peers: list[nki.ForOp], most: int) -> int:
    """The largest factor that suits the same loop of each core. One that leaves no remainder is preferred."""
    size = max(len(nki.instructions_of(loop.block)) for loop in peers)
    most = min(most, _MAX_BODY_INSTRUCTIONS // max(size, 1), 2**30 // max(loop.step for loop in peers))
    counts = {None if (trips := trips_of(loop)) is None else len(trips) for loop in peers}
    if len(counts) > 1 or (len(peers) > 1 and _cores_interact(peers, most)):
        return 1
    if (count := counts.pop()) is None:  # The cores must agree on the split, which depends on the step.
        return most if len(peers) == 1 or {loop.step for loop in peers} == {1} else 1
    most = min(most, count)
    return next((factor for factor in range(most, most // 2, -1) if count % factor == 0), most)


@dataclass
class UnrollLoop(RewritePattern):
    factor: int
    may_remove_loop: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: nki.ForOp, rewriter: PatternRewriter) -> None:
        arithmetic, trips, step = Arithmetic(rewriter, loop.site_attr), trips_of(loop), self.factor * loop.step
        if trips is not None and len(trips) == self.factor and self.may_remove_loop and _folds_away(loop.variable):
            for number, value in enumerate(trips):
                _copy_body(loop, value, arithmetic, keeps_names=not number)
            rewriter.erase(loop, safe_erase=False)
            return
        lower, upper = _as_number(loop.lower, arithmetic), _as_number(loop.upper, arithmetic)
        if trips is None:
            split = _split_point(lower, upper, step, arithmetic)
        else:
            split = min(trips.start + len(trips) // self.factor * step, trips.stop)
        has_remainder = trips is None or len(trips) % self.factor != 0
        unrolled = nki.ForOp(arithmetic.value(lower), arithmetic.value(split), step, site=loop.site_attr)
        rewriter.insert(unrolled).variable.name_hint = loop.variable.name_hint
        body = Arithmetic(Builder(InsertPoint.at_end(unrolled.block)), loop.site_attr)
        for number in range(self.factor):
            index = body.apply(nki.AddOp, unrolled.variable, number * loop.step)
            _copy_body(loop, index, body, keeps_names=not (number or has_remainder))
        if has_remainder:
            remainder = rewriter.insert(
                nki.ForOp(unrolled.upper, arithmetic.value(upper), loop.step, site=loop.site_attr)
            )
            remainder.variable.name_hint = loop.variable.name_hint
            body = Arithmetic(Builder(InsertPoint.at_end(remainder.block)), loop.site_attr)
            _copy_body(loop, remainder.variable, body, keeps_names=True)
            if trips is None:
                for each, count in zip((unrolled, remainder), divmod(expected_trips(loop), self.factor)):
                    each.attributes[EXPECTED_TRIPS] = IntAttr(count)
        rewriter.erase(loop, safe_erase=False)


def expected_trips(loop: Operation) -> int:
    attribute = loop.attributes.get(EXPECTED_TRIPS)
    return int(attribute.data) if isinstance(attribute, IntAttr) else DEFAULT_TRIPS


def _can_copy_body(loop: nki.ForOp) -> bool:
    """Whether a loop is innermost, and copies of its body in a row do what its trips do."""
    for op in ops_of(loop.block):
        if nki.is_instruction(op):
            carries_psum = any(nki.buffer_of(b).memory == "psum" and not is_defined_in(b, loop) for b in op.buffers)
            if op.has_ordering_edges or carries_psum:
                return False
        elif isinstance(op, nki.AllocOp):
            if not op.buffer.on_chip:
                return False
        elif not isinstance(op, nki.ScalarOp):
            return False
    return True


def _folds_away(value: SSAValue, depth: int = 8) -> bool:
    """Whether a constant in place of a scalar would end up in static offsets. NKI has no scalar that is a constant."""
    for use in value.uses:
        op = use.operation
        if nki.is_instruction(op):
            accesses, skips = op.form.accesses, op.form.options.get("oob_mode") == "skip"
            if (
                skips
                or isinstance(op, nki.SequencerInstruction)
                or any(a.slots or a.memory == "psum" for a in accesses)
            ):
                return False
        elif op.results and not (depth and _folds_away(op.results[0], depth - 1)):
            return False
    return True


def _cores_interact(peers: list[nki.ForOp], factor: int) -> bool:
    """Whether a write of one core may meet an access of the other, on trips that are less than `factor` apart."""
    first, second = peers
    accesses = [list(_shared_accesses(loop)) for loop in peers]
    trip = Affine.unknown(first.variable)  # It stands for the number of the first core's trip.

    def on_trip(footprint: Footprint, loop: nki.ForOp, distance: int) -> Footprint:
        return footprint.on_trip(loop, affine_of(loop.lower).plus(trip._replace(constant=distance), loop.step))

    return any(
        on_trip(mine, first, 0).may_overlap(on_trip(theirs, second, distance))
        for (tensor, mine, writes), (other, theirs, other_writes) in product(*accesses)
        if tensor == other and (writes or other_writes)
        for distance in range(1 - factor, factor)
        if distance
    ) or any(tensor == "pinned" for tensor, _, _ in accesses[0])


def _shared_accesses(loop: nki.ForOp) -> Iterator[tuple[object, Footprint, bool]]:
    for op in nki.instructions_of(loop.block):
        for role, operand in op.tensor_operands():
            if (tensor := shared_identity(operand.buffer)) is not None:
                yield tensor, Footprint.of(operand), op.signature().operands[role].written


def _as_number(bound: SSAValue, arithmetic: Arithmetic) -> Number:
    """A bound as a constant or a scalar, since a register takes part in no arithmetic."""
    if (constant := constant_of(bound)) is not None:
        return constant
    return arithmetic.through_tile(bound, to_register=False) if isinstance(bound.owner, nki.RegisterReadOp) else bound


def _split_point(lower: Number, upper: Number, step: int, arithmetic: Arithmetic) -> Number:
    """`lower + max(0, (upper - lower) // step) * step`, with no comparison, and no difference that could wrap."""
    apply = arithmetic.apply
    steps = apply(nki.SubOp, apply(nki.FloorDivOp, upper, step), apply(nki.FloorDivOp, lower, step))
    if not isinstance(lower, int) or lower % step:
        rest = apply(nki.SubOp, apply(nki.ModOp, upper, step), apply(nki.ModOp, lower, step))
        steps = apply(nki.AddOp, steps, apply(nki.FloorDivOp, rest, step))
    minus_one_if_negative = apply(nki.FloorDivOp, steps, 2**31 - 1)
    steps = apply(nki.MulOp, steps, apply(nki.AddOp, minus_one_if_negative, 1))
    return apply(nki.AddOp, apply(nki.MulOp, steps, step), lower)


def _copy_body(loop: nki.ForOp, index: Number, arithmetic: Arithmetic, *, keeps_names: bool) -> None:
    """Insert a copy of a loop's body for one value of its variable. A `name=` must be unique, so one copy has it."""
    values = {loop.variable: arithmetic.value(index)} if loop.variable.first_use else {}
    for op in ops_of(loop.block):
        if isinstance(op, nki.RegisterMoveOp) and op.value is loop.variable and not isinstance(index, int):
            if not op.register.has_one_use():
                value = arithmetic.through_tile(values[loop.variable], to_register=True)
                arithmetic.builder.insert(op.clone(values | {loop.variable: value}))
            continue
        copy = arithmetic.builder.insert(op.clone(values))
        if not keeps_names:
            copy.properties.pop("name", None)
