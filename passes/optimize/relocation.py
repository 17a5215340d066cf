"""Moves the data of a write to another place, by rewriting the instruction that writes it and those that read it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from xdsl.ir import Operation

from nki_compiler.dialects import nki
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.passes.analysis.dataflow import Dataflow, Use
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.analysis.numerics import computes_in_float32
from nki_compiler.passes.optimize.predicates import has_repeats, same_elements
from nki_compiler.target.devices import Device
from nki_compiler.target.dtypes import DType

Replacements: TypeAlias = list[tuple[Operation, nki.Instruction]]
"""Pairs of an op and the detached op that is to replace it."""


def new_tile(like: nki.TensorOperand, dtype: DType | None = None, columns: int | None = None) -> nki.AllocOp:
    """A detached allocation for the data of a dense operand. It takes the name and the site of the operand's tile."""
    access, owner = like.access, like.buffer.owner
    assert isinstance(owner, LocatedOp)
    shape = access.partitions, columns or access.free_size
    tile = nki.AllocOp(nki.buffer_type("sbuf", dtype or access.dtype, shape), site=owner.site_attr)
    tile.result.name_hint = like.buffer.name_hint
    return tile


def in_tile(tile: nki.AllocOp, like: nki.TensorOperand, offset: int = 0) -> nki.TensorOperand:
    """The operand of the same shape as `like` in one of `new_tile`'s tiles."""
    return nki.TensorOperand(tile.result, like.access.replace(dtype=tile.buffer.dtype), offset)


def relocated(
    uses: Iterable[Use], old: nki.TensorOperand, new: nki.TensorOperand, device: Device
) -> Replacements | None:
    """The instructions of some static uses within `old`, rewritten to use the same elements of `new`.

    The two must have the same partitions and steps. If their dtypes differ, one of them must be float32 and the
    instructions must compute in float32. The result is None if any instruction cannot be rewritten.
    """
    before, after = old.access, new.access
    if (before.partition, before.dims[0], before.free_dims) != (after.partition, after.dims[0], after.free_dims):
        return None
    converts = before.dtype is not after.dtype
    edits: dict[nki.Instruction, dict[int, nki.TensorOperand]] = {}
    for use in uses:
        operand = use.operand
        dtype, distance = operand.access.dtype, operand.offset - old.offset
        if converts:
            if dtype is not before.dtype:
                return None
            dtype, distance = after.dtype, distance // before.dtype.size * after.dtype.size
        if use.op.has_ordering_edges or (new.offset + distance) % dtype.size:
            return None
        is_same = dtype is operand.access.dtype and after.memory == before.memory
        access = operand.access if is_same else operand.access.replace(memory=after.memory, dtype=dtype)
        edits.setdefault(use.op, {})[use.index] = nki.TensorOperand(new.buffer, access, new.offset + distance)
    forms = {
        op: op.form.with_accesses([edit[n].access if n in edit else a for n, a in enumerate(op.form.accesses)])
        for op, edit in edits.items()
    }
    for op, form in forms.items():
        if form is op.form:
            continue
        if not isinstance(op, nki.DmaInstruction) and engine_for(form, device) != engine_for(op.form, device):
            return None
        if converts and not (computes_in_float32(op.form, device) and computes_in_float32(form, device)):
            return None
    replacements: Replacements = []
    for op, edit in edits.items():
        values = [edit[n].buffer if n in edit else value for n, value in enumerate(op.operands)]
        offsets = tuple(edit[n].offset if n in edit else offset for n, offset in enumerate(op.offsets))
        result_type = op.results[0].type if op.results else None
        replacements.append((op, op.new(forms[op], values, offsets, op.site_attr, result_type).inherit_attributes(op)))
    return replacements


def sole_producer(flow: Dataflow, read: Use, kind: type[nki.Instruction] = nki.Instruction) -> Use | None:
    """The `dst` of the instruction of this kind whose whole result a read takes in order, if nothing else reads it."""
    write = flow.source(read)
    if write is None or write.role != "dst" or not isinstance(write.op, kind):
        return None
    if write.op.has_ordering_edges or has_repeats(write.footprint.access):
        return None
    return write if same_elements(write.operand, read.operand) and flow.readers(write) == [read] else None
