"""Legalize the compute instructions whose access patterns do not fit the fields of their encoding."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import compress

from xdsl.ir import Operation

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.encoding import fits
from nki_compiler.dialects.nki import TensorOperand
from nki_compiler.dialects.traits import Elementwise
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.lower.access_splitting import Chunk, Patterns, coordinates, split_into_fewest
from nki_compiler.passes.lower.rewriting import replace_illegal, with_operands
from nki_compiler.target.descriptors import COMPUTE_STEPS, free_dims_fit, operand_fits
from nki_compiler.target.devices import Device
from nki_compiler.target.dtypes import UINT8, UINT16, UINT32
from nki_compiler.target.forms import Form, merge_dims

_UNSIGNED_BY_SIZE = {1: UINT8, 2: UINT16, 4: UINT32}


@dataclass(frozen=True)
class LegalizeComputePass(NkiPass):
    """Make every step of a compute operand fit an int16, and every count a uint16, with bit-identical results.

        nki.memset(dst = %t f32[p0 + 0 | 1:128, 40000:2, 1:8]) {value = 0}

    becomes

        nki.memset(dst = %t f32[p0 + 0 | 1:128, 1:8]) {value = 0}
        nki.memset(dst = %t f32[p0 + 160000 | 1:128, 1:8]) {value = 0}

    Only element-wise instructions are split, and an input that one chunk would overwrite before a later chunk reads it
    is copied first. Any other instruction works on a dense copy of each operand that does not fit.
    """

    name = "legalize-compute"
    max_instructions: int | None = None

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        @cache
        def accumulators_are_read() -> bool:
            return any(_reads_accumulator(op.form) for op in nki.instructions_of(core.block))

        def legalize(op: nki.Instruction) -> list[Operation] | None:
            accumulates = op.form.options.get("reduce_cmd", "idle") != "idle" and accumulators_are_read()
            try:
                return _split(op) if _is_splittable(op.form) and not accumulates else _through_dense_copies(op)
            except _UnsplittableError:
                _report_unsplittable(op)
                return None

        replace_illegal(core.block, _is_illegal, legalize, self.max_instructions)


class _UnsplittableError(Exception):
    pass


def _is_illegal(form: Form) -> bool:
    return nki.ComputeInstruction.matches(form) and not fits(form)


def _is_splittable(form: Form) -> bool:
    """Whether a form is element-wise on static patterns. A second output, such as a reduction, needs every element."""
    if form.has_index_tile or any(access.slots for access in form.accesses) or sum(form.written) != 1:
        return False
    return Elementwise.of(form) is not None


def _reads_accumulator(form: Form) -> bool:
    command = form.options.get("reduce_cmd")
    return command == "reduce" or (command == "idle" and "reduce_res" in form.roles)


def _split(op: nki.Instruction) -> list[Operation]:
    operands = [operand for _, operand in op.tensor_operands()]
    (output,) = compress(operands, op.form.written)
    copies: list[Operation] = []
    for index, operand in enumerate(operands):
        if _is_overwritten(operand, output):
            alloc, operands[index] = _dense_like(op, operand)
            copies += [alloc, *_copy(op, operands[index], operand)]
    return [*copies, *(with_operands(op, chunk) for chunk in _split_operands(operands))]


def _is_overwritten(source: TensorOperand, dst: TensorOperand) -> bool:
    """Whether one chunk may write, through `dst`, what a later chunk reads through `source`."""
    if source.buffer is not dst.buffer:
        pinned = all("pinned" in getattr(operand.buffer.owner, "properties", ()) for operand in (source, dst))
        return pinned and source.access.memory == dst.access.memory
    patterns = {(o.offset, o.access.dtype.size, o.access.free_dims, o.access.dynamic, o.scalars) for o in (source, dst)}
    (low, high), (dst_low, dst_high) = source.access.span, dst.access.span
    overlap = source.offset + low < dst.offset + dst_high and dst.offset + dst_low < source.offset + high
    return len(patterns) > 1 and (overlap or bool(source.scalars or dst.scalars))


def _split_operands(operands: list[TensorOperand]) -> list[list[TensorOperand]]:
    """The operands of each chunk of an element-wise op. An operand with one element per partition is not split."""
    if all(operand_fits(operand.access) for operand in operands):
        return [operands]
    split = [index for index, operand in enumerate(operands) if operand.access.free_size > 1]
    chunks = []
    for chunk in _chunks(tuple(operands[index].access.free_dims for index in split)):
        parts = list(operands)
        for index, dims in zip(split, chunk.patterns):
            access, offset = operands[index].access, operands[index].offset
            moves = (n * step for n, (step, _) in zip(coordinates(access.free_dims, chunk.start), access.free_dims))
            part = access.replace(dims=(access.dims[0], *(merge_dims(dims) or ((1, 1),))))
            parts[index] = operands[index].replace(access=part, offset=offset + sum(moves) * access.dtype.size)
        chunks.append(parts)
    return chunks


@lru_cache(maxsize=256)
def _chunks(patterns: Patterns) -> list[Chunk]:
    def all_fit(parts: Patterns) -> bool:
        merged = map(merge_dims, parts)
        return all(len(dims) <= len(whole) and free_dims_fit(dims) for dims, whole in zip(merged, patterns))

    chunks = split_into_fewest(patterns, all_fit, [()] * len(patterns))
    if chunks is None:
        raise _UnsplittableError
    return chunks


def _dense_like(op: nki.Instruction, operand: TensorOperand) -> tuple[Operation, TensorOperand]:
    """A new tile for a dense copy of an operand, on the same partitions, and the operand that accesses the copy."""
    access = operand.access
    tile = nki.buffer_type("sbuf", access.dtype, (access.partition + access.partitions, *access.shape[1:]))
    alloc = nki.AllocOp(tile, site=op.site_attr)
    whole = tile.data.whole
    dense = whole.replace(dims=((1, access.partitions), *whole.dims[1:]), partition=access.partition)
    return alloc, TensorOperand(alloc.result, dense)


def _copy(op: nki.Instruction, dst: TensorOperand, src: TensorOperand) -> list[Operation]:
    """Legal instructions that copy `src` to `dst`, with the name and the ordering edges of `op`."""
    dtype = src.access.dtype
    dtype = _UNSIGNED_BY_SIZE[dtype.size] if dtype.kind == "packed" else dtype
    operands = [operand.replace(access=operand.access.replace(dtype=dtype)) for operand in (dst, src)]
    return [
        nki.TensorCopyOp(dst=dst_part, src=src_part, engine="vector", site=op.site_attr).inherit_attributes(op)
        for dst_part, src_part in _split_operands(operands)
    ]


def _through_dense_copies(op: nki.Instruction) -> list[Operation]:
    illegal = [access for access in op.form.accesses if not operand_fits(access)]
    if any(access.slots or not free_dims_fit(((1, access.free_size),)) for access in illegal):
        raise _UnsplittableError
    before: list[Operation] = []
    after: list[Operation] = []

    def legal(operand: TensorOperand, written: bool) -> TensorOperand:
        if operand.index is not None:
            return operand.replace(index=legal(operand.index, written=False))
        if operand_fits(operand.access):
            return operand
        alloc, dense = _dense_like(op, operand)
        before.extend([alloc, *_copy(op, dense, operand)])  # An output is copied too: it may be written only in part.
        if written:
            after.extend(_copy(op, operand, dense))
        return dense

    declared = op.signature().operands
    operands = [legal(operand, declared[role].written) for role, operand in op.tensor_operands()]
    return [*before, with_operands(op, operands), *after]


def _report_unsplittable(op: nki.Instruction) -> None:
    role, access = next((role, access) for role, access in op.form.operands() if not operand_fits(access))
    pairs = [list(pair) for pair in access.free_dims]
    message = f"`{role}` of {op.form.kind} walks {access.free_size} elements a partition, as {pairs}"
    note = f"one instruction takes at most 65536 steps, of {COMPUTE_STEPS[0]} to {COMPUTE_STEPS[-1]} elements each"
    report(diagnose("compute-pattern-unsplittable", op.site, message, notes=[note]))
