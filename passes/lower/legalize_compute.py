"""Split the compute instructions whose patterns overflow their fields."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

from xdsl.ir import Operation

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, new_op
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.lower.access_splitting import Cut, Patterns, coordinates, fewest_cuts
from nki_compiler.passes.lower.split_instructions import Operand, operands_with_accesses, piece_of, replace_illegal
from nki_compiler.target.descriptors import COMPUTE_STEPS, fits, free_dims_fit, operand_fits
from nki_compiler.target.devices import Device
from nki_compiler.target.dtypes import UINT8, UINT16, UINT32
from nki_compiler.target.forms import INDEX_SUFFIX, Form, merge_dims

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

        nki.memset(dst = %t f32[p0 + 0 | 1:128, 1:8]) {value = 0}
        nki.memset(dst = %t f32[p0 + 160000 | 1:128, 1:8]) {value = 0}

    Only element-wise instructions are split, and an input that a piece would overwrite is copied first. Any other
    instruction gets a dense copy of the operand that does not fit.
    """

    name = "legalize-compute"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        @cache
        def accumulators_are_read() -> bool:
            return any(_reads_accumulator(op.form) for op in all_ops_of(core.block) if "form" in op.properties)

        def legal_pieces(op: nki.Instruction) -> list[Operation] | None:
            sums = op.form.options.get("reduce_cmd", "idle") != "idle" and accumulators_are_read()
            try:
                return _split(op) if _is_elementwise(op.form) and not sums else _through_dense_copies(op)
            except _UnsplittableError:
                _refuse(op)
                return None

        replace_illegal(core.block, _is_illegal, legal_pieces)


class _UnsplittableError(Exception):
    pass


def _is_illegal(form: Form) -> bool:
    return issubclass(nki.INSTRUCTIONS[form.kind], nki.ComputeInstruction) and not fits(form)


def _is_elementwise(form: Form) -> bool:
    if any(access.slots or role.endswith(INDEX_SUFFIX) or role == "reduce_res" for role, access in form.operands()):
        return False
    return form.kind in _ELEMENTWISE


def _reads_accumulator(form: Form) -> bool:
    command = form.options.get("reduce_cmd")
    return command == "reduce" or (command == "idle" and "reduce_res" in form.roles)


def _split(op: nki.Instruction) -> list[Operation]:
    operands = operands_with_accesses(op)
    copies: list[Operation] = []
    for index, operand in enumerate(operands[1:], 1):
        if _is_overwritten(operand, operands[0]):
            alloc, operands[index] = _dense_like(op, operand)
            copies += [alloc, *_copy(op, operands[index], operand)]
    return [*copies, *_pieces(operands, partial(piece_of, op))]


def _is_overwritten(source: Operand, dst: Operand) -> bool:
    """Whether one piece may write what a later one reads."""
    if source.buffer is not dst.buffer:
        pinned = all("pinned" in getattr(operand.buffer.owner, "properties", ()) for operand in (source, dst))
        return pinned and source.access.memory == dst.access.memory
    walks = {(o.offset, o.access.dtype.size, o.access.free_dims, o.access.dynamic, o.scalars) for o in (source, dst)}
    (low, high), (dst_low, dst_high) = source.access.span, dst.access.span
    overlap = source.offset + low < dst.offset + dst_high and dst.offset + dst_low < source.offset + high
    return len(walks) > 1 and (overlap or bool(source.scalars or dst.scalars))


def _pieces(operands: Sequence[Operand], make: Callable[[Sequence[Operand]], Operation]) -> list[Operation]:
    """`make` applied to each piece of element-wise operands. Those of one element a partition go to every piece."""
    if all(operand_fits(operand.access) for operand in operands):
        return [make(operands)]
    walked = [index for index, operand in enumerate(operands) if operand.access.free_size > 1]
    ops = []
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
        merged = map(merge_dims, pieces)
        return all(len(dims) <= len(whole) and free_dims_fit(dims) for dims, whole in zip(merged, patterns))

    cuts = fewest_cuts(patterns, all_fit, [()] * len(patterns))
    if cuts is None:
        raise _UnsplittableError
    return cuts


def _dense_like(op: nki.Instruction, operand: Operand) -> tuple[Operation, Operand]:
    """A new tile for a copy of an operand, on the same partitions, and the operand that walks it."""
    access = operand.access
    tile = nki.buffer_type("sbuf", access.dtype, (access.partition + access.partitions, *access.shape[1:]))
    alloc = new_op(nki.AllocOp, {"site": op.site_attr}, (), tile)
    whole = tile.data.whole
    dense = whole.replace(dims=((1, access.partitions), *whole.dims[1:]), partition=access.partition)
    return alloc, Operand(operand.role, dense, alloc.results[0], 0)


def _copy(op: nki.Instruction, dst: Operand, src: Operand) -> list[Operation]:
    dtype = src.access.dtype
    dtype = _BITS[dtype.size] if dtype.kind == "packed" else dtype
    operands = [
        operand._replace(role=role, access=operand.access.replace(dtype=dtype))
        for role, operand in (("dst", dst), ("src", src))
    ]
    return _pieces(operands, partial(piece_of, op, kind=nki.TensorCopyOp, engine="vector"))


def _through_dense_copies(op: nki.Instruction) -> list[Operation]:
    operands = operands_with_accesses(op)
    unfit = {index: operand for index, operand in enumerate(operands) if not operand_fits(operand.access)}
    if any(operand.access.slots or not free_dims_fit(((1, operand.access.free_size),)) for operand in unfit.values()):
        raise _UnsplittableError
    before: list[Operation] = []
    after: list[Operation] = []
    for index, operand in unfit.items():
        alloc, operands[index] = _dense_like(op, operand)
        before += [alloc, *_copy(op, operands[index], operand)]  # an output too: it may be written only in part
        if op.form.written[index]:
            after += _copy(op, operand, operands[index])
    return [*before, piece_of(op, operands), *after]


def _refuse(op: nki.Instruction) -> None:
    role, access = next((role, access) for role, access in op.form.operands() if not operand_fits(access))
    pairs = [list(pair) for pair in access.free_dims]
    message = f"`{role}` of {op.form.kind} walks {access.free_size} elements a partition, as {pairs}"
    note = f"one instruction takes at most 65536 steps, of {COMPUTE_STEPS[0]} to {COMPUTE_STEPS[-1]} elements each"
    report(diagnose("compute-pattern-unsplittable", op.site, message, notes=[note]))
