"""Split the compute instructions whose patterns overflow their fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from xdsl.ir import Operation

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, new_op
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.lower.cuts import Cut, Patterns, coordinates, fewest_cuts
from nki_compiler.passes.lower.pieces import Operand, operands_with_accesses, piece_of, replace_illegal
from nki_compiler.target.descriptors import COMPUTE_STEPS, MAX_COUNT, fits, free_dims_fit, operand_fits
from nki_compiler.target.devices import Device
from nki_compiler.target.dtypes import UINT8, UINT16, UINT32
from nki_compiler.target.forms import Form, merge_dims

_ELEMENTWISE = frozenset(
    {"tensor_copy", "memset", "tensor_tensor", "tensor_scalar", "scalar_tensor_tensor", "reciprocal", "activation"}
    | {"activate2", "exponential", "select_reduce", "tensor_copy_predicated", "nc_stream_shuffle"}
)
"""The kinds whose n-th result in each partition depends on nothing but the n-th element of each input."""

_BITS = {1: UINT8, 2: UINT16, 4: UINT32}


@dataclass(frozen=True)
class LegalizeComputePass(NkiPass):
    """Make every step of a compute operand fit an int16, and every count a uint16, without changing a bit.

        nki.memset(dst = %t f32[p0 + 0 | 1:128, 40000:2, 1:8]) {value = 0}

    becomes

        nki.memset(dst = %t f32[p0 + 0 | 1:128, 40000:1, 1:8]) {value = 0}
        nki.memset(dst = %t f32[p0 + 160000 | 1:128, 40000:1, 1:8]) {value = 0}

    Only element-wise instructions are split, and an input that a piece would overwrite is copied first. Any other
    instruction gets a dense copy of the operand that does not fit.
    """

    name = "legalize-compute"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        @lru_cache(maxsize=1)
        def continues_sums() -> bool:
            forms = (op.form for op in all_ops_of(core.block) if "form" in op.properties)
            return any(_reads_accumulator(form) for form in forms)

        def legal_pieces(op: nki.Instruction) -> list[Operation] | None:
            form = op.form
            sums = "reduce_res" in form.roles or (form.options.get("reduce_cmd", "idle") != "idle" and continues_sums())
            plain = not any(
                access.slots or (access.dynamic and access.dynamic.has_index_tile) for access in form.accesses
            )
            return _split(op) if form.kind in _ELEMENTWISE and plain and not sums else _through_dense_copies(op)

        replace_illegal(core.block, _is_illegal, legal_pieces)


def _is_illegal(form: Form) -> bool:
    return issubclass(nki.INSTRUCTIONS[form.kind], nki.ComputeInstruction) and not fits(form)


def _reads_accumulator(form: Form) -> bool:
    command = form.options.get("reduce_cmd")
    return command == "reduce" or (command == "idle" and "reduce_res" in form.roles)


def _split(op: nki.Instruction) -> list[Operation] | None:
    operands, ops = operands_with_accesses(op), list[Operation]()
    for index, operand in enumerate(operands[1:], 1):
        if _is_overwritten(operand, operands[0], walked=not _is_vector(op, operand)):
            alloc, dense = _dense_like(op, operand)
            ops += [alloc, *_copy(op, dense, operand)]
            operands[index] = dense
    return [*ops, *_pieces(op, operands, partial(piece_of, op))]


def _is_vector(op: nki.Instruction, operand: Operand) -> bool:
    return op.signature().operands[operand.role].vector


def _is_overwritten(source: Operand, dst: Operand, walked: bool) -> bool:
    """Whether one piece may write what a later one reads."""
    if source.buffer is not dst.buffer:
        pinned = all("pinned" in getattr(operand.buffer.owner, "properties", ()) for operand in (source, dst))
        return pinned and source.access.memory == dst.access.memory
    if source.access.dynamic or dst.access.dynamic:
        return True
    walks = {(operand.offset, operand.access.dtype.size, operand.access.free_dims) for operand in (source, dst)}
    (low, high), (dst_low, dst_high) = source.access.span, dst.access.span
    overlap = source.offset + low < dst.offset + dst_high and dst.offset + dst_low < source.offset + high
    return overlap and not (walked and len(walks) == 1)


def _pieces(op: nki.Instruction, operands: Sequence[Operand], make: partial[nki.Instruction]) -> list[Operation]:
    """`make` applied to each piece of element-wise operands. Those of one element a partition go to every piece."""
    walked = [index for index, operand in enumerate(operands) if operand.access.free_size > 1]
    if all(operand_fits(operand.access) for operand in operands):
        return [make(operands)]
    ops: list[Operation] = []
    for cut in _cuts(tuple(operands[index].access.free_dims for index in walked)):
        pieces = list(operands)
        for index, dims in zip(walked, cut.patterns):
            access, offset = operands[index].access, operands[index].offset
            moves = (n * step for n, (step, _) in zip(coordinates(access.free_dims, cut.start), access.free_dims))
            piece = access.replace(dims=(access.dims[0], *(merge_dims(dims) or ((1, 1),))))
            pieces[index] = operands[index]._replace(access=piece, offset=offset + sum(moves) * access.dtype.size)
        ops.append(make(pieces))
    return ops


@lru_cache(maxsize=256)
def _cuts(patterns: Patterns) -> list[Cut]:
    def all_fit(pieces: Patterns) -> bool:
        return all(free_dims_fit(merge_dims(dims)) for dims in pieces)

    return fewest_cuts(patterns, all_fit, [()] * len(patterns)) or []


def _dense_like(op: nki.Instruction, operand: Operand) -> tuple[Operation, Operand]:
    """A new tile for a copy of an operand, on the same partitions, and the operand that walks it."""
    access = operand.access
    tile = nki.buffer_type("sbuf", access.dtype, (access.partition + access.partitions, *access.shape[1:]))
    alloc = new_op(nki.AllocOp, {"site": op.site_attr}, (), tile)
    dense = tile.data.whole.replace(dims=((1, access.partitions), *tile.data.whole.dims[1:]))
    return alloc, Operand(operand.role, dense.replace(partition=access.partition), alloc.results[0], 0)


def _copy(op: nki.Instruction, dst: Operand, src: Operand) -> list[Operation]:
    dtype = src.access.dtype
    dtype = _BITS[dtype.size] if dtype.kind == "packed" else dtype
    operands = [
        operand._replace(role=role, access=operand.access.replace(dtype=dtype))
        for role, operand in (("dst", dst), ("src", src))
    ]
    return _pieces(op, operands, partial(piece_of, op, kind=nki.TensorCopyOp, engine="vector"))


def _through_dense_copies(op: nki.Instruction) -> list[Operation] | None:
    operands = operands_with_accesses(op)
    for role, access, *_ in operands:
        if not operand_fits(access) and (access.slots or not free_dims_fit(((1, access.free_size),))):
            step, count = next(pair for pair in access.free_dims if not free_dims_fit((pair,)))
            message = f"`{role}` of {op.form.kind} takes {count} steps of {step}, and this instruction cannot be split"
            note = f"a count is at most {MAX_COUNT}, and a step lies in {COMPUTE_STEPS[0]}..{COMPUTE_STEPS[-1]}"
            report(diagnose("compute-pattern-unsplittable", op.site, message, notes=[note]))
            return None
    before: list[Operation] = []
    after: list[Operation] = []
    for index, operand in enumerate(operands):
        if not operand_fits(operand.access):
            alloc, dense = _dense_like(op, operand)
            before += [alloc, *_copy(op, dense, operand)]  # an output too: some instructions write only part of it
            after += _copy(op, operand, dense) if op.form.written[index] else []
            operands[index] = dense
    return [*before, piece_of(op, operands), *after]
