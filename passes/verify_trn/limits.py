"""Checks the hardware's limits on semaphore numbers, register numbers, access pattern fields and addresses.

The limit of one wait and one update for each instruction needs no check, because the dialect cannot express more.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nki_compiler.diagnostics import Diagnostic, allowed_now, diagnose
from nki_compiler.diagnostics.catalogue import entry
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.encoding import fits
from nki_compiler.passes.verify.rules import Finding, findings_of
from nki_compiler.passes.verify.rules.allowable import is_defined
from nki_compiler.passes.verify_trn.regions import Region
from nki_compiler.passes.verify_trn.reporting import describe, violation
from nki_compiler.target.alu import WIDE_OPERATORS
from nki_compiler.target.devices import PARTITIONS, PSUM_BYTES, REGISTERS, Device
from nki_compiler.target.forms import Access, Form
from nki_compiler.target.semaphores import BARRIER_SEMAPHORE, SEMAPHORES

HBM_ADDRESSES = 1 << 62
_ISSUING_ENGINE = {
    "software": "gpsimd",
    "hardware_sync": "sync",
    "hardware_scalar": "scalar",
    "static": "sync",
    "link": "gpsimd",
    "collective": "gpsimd",
}
"""The engine that issues the transfers of each DMA queue."""


def check_limits(core: trn.CoreOp, device: Device) -> Iterator[Diagnostic]:
    tensors = core.tensors
    for index, tensor in enumerate(tensors):
        for error in _tensor_errors(tensor, device):
            yield diagnose("trn-address", tensor.site, f"`{tensor.display_name}` (t{index}) {error}")
    checked_forms: set[Form] = set()
    checked_operands: set[tuple[Access, int, int]] = set()
    for stream in core.streams().values():
        for op in stream:
            form, placement = op.form, op.placement
            if form not in checked_forms:
                checked_forms.add(form)
                yield from _check_instruction_rules(op, device)
                yield from (violation("trn-limit", op, error) for error in _encoding_errors(op))
            yield from (violation("trn-semaphore", op, error) for error in _semaphore_errors(op))
            if placement.registers:
                yield from (violation("trn-register", op, error) for error in _register_errors(op))
            for role, operand in zip(form.roles, zip(form.accesses, placement.addresses, placement.tensors)):
                if operand not in checked_operands:
                    checked_operands.add(operand)
                    for error in _bounds_errors(*operand, tensors):
                        yield violation("trn-address", op, f"has a {role} {error}")


def _tensor_errors(tensor: trn.Tensor, device: Device) -> Iterator[str]:
    buffer, end = tensor.buffer, tensor.address + tensor.buffer.bytes
    sbuf = device.sbuf_bytes if tensor.role == "spill" else device.sbuf_usable_bytes
    capacity = {"sbuf": sbuf, "psum": PSUM_BYTES}.get(buffer.memory, HBM_ADDRESSES)
    if tensor.address < 0 or end > capacity:
        yield f"ends at byte {end} of {buffer.memory}, which has {capacity} on {device.name}"
    if tensor.role in ("argument", "constant") and buffer.on_chip:
        yield f"is in {buffer.memory}, but the host can only fill HBM"
    if buffer.on_chip and not 0 <= tensor.partition <= PARTITIONS - buffer.partitions:
        yield f"ends at partition {tensor.partition + buffer.partitions}, but there are only {PARTITIONS} partitions"
    if tensor.contents is not None and len(tensor.contents) != buffer.bytes:
        yield f"takes {buffer.bytes} bytes, but its contents have {len(tensor.contents)}"


def _bounds_errors(access: Access, address: int, index: int, tensors: Sequence[trn.Tensor]) -> Iterator[str]:
    tensor = tensors[index]
    used, allocated = Region.of_access(access, address, tensor), Region.of_tensor(tensor)
    axes = (("partitions", used.partitions, allocated.partitions), ("bytes", used.addresses, allocated.addresses))
    for unit, inner, outer in axes:
        if inner.first < outer.first or inner.end > outer.end:
            bounds = f"`{tensor.display_name}` (t{index}) has {outer.first}:{outer.end}"
            yield f"at {unit} {inner.first}:{inner.end}, but {bounds}"


def _check_instruction_rules(op: trn.Instruction, device: Device) -> Iterator[Diagnostic]:
    """Apply the rules of the `nki` instruction of the same name, which must still hold after lowering."""
    form = op.form
    for finding in findings_of(form, device) if nki.Instruction.matches(form) else ():
        # Lowering gives every DMA an engine, which the `dma-mode` rule forbids a kernel to do for most of them.
        if finding.code != "dma-mode" and entry(finding.code).severity == "error" and not _is_allowed(form, finding):
            message = finding.render(lambda position: f"`{form.roles[position]}`")
            yield diagnose(finding.code, op.site, f"{describe(op)}: {message}")


def _is_allowed(form: Form, finding: Finding) -> bool:
    return finding.code in allowed_now() and entry(finding.code).allow == "lowered" and is_defined(form, finding.code)


def _encoding_errors(op: trn.Instruction) -> Iterator[str]:
    form = op.form
    if isinstance(op, trn.DmaInstruction) and form.engine != _ISSUING_ENGINE.get(form.queue or ""):
        yield f"cannot be issued by that engine with dge_mode {form.options.get('dge_mode', 'none')}"
    if isinstance(op, trn.TensorLoadOp | trn.TensorStoreOp):
        yield from (f"moves {access.size} elements, not one" for access in form.accesses if access.size != 1)
    for role, access in form.operands():
        if access.skew and access.partitions > 1:
            yield f"has a {role} whose first step is not a whole number of partitions"
    if not fits(form):
        patterns = ", ".join(f"{role} {list(access.dims)}" for role, access in form.operands())
        yield f"has too many pairs, or too large a step or count, among {patterns}"


def _semaphore_errors(op: trn.Instruction) -> Iterator[str]:
    for semaphore in (op.get("update"), op.get("wait", (None,))[0]):
        if semaphore is None:
            continue
        if type(op) is trn.LabelOp:
            yield f"uses S{semaphore}, but a label cannot wait for or update a semaphore"
        elif not BARRIER_SEMAPHORE < semaphore < SEMAPHORES:
            yield f"uses S{semaphore}, but a kernel may use only S{BARRIER_SEMAPHORE + 1} to S{SEMAPHORES - 1}"


def _register_errors(op: trn.Instruction) -> Iterator[str]:
    registers = op.placement.registers
    for register in registers:
        if register.virtual or register.number + register.wide >= REGISTERS:
            yield f"uses {register}, but a sequencer has r0 to r{REGISTERS - 1}"
        elif register.wide and register.number % 2:
            yield f"uses {register}, but a pair starts at an even register"
    if not _has_legal_widths(op, [register.wide for register in registers]):
        yield f"cannot take registers of these widths: {', '.join(map(str, registers))}"


def _has_legal_widths(op: trn.Instruction, is_pair: list[bool]) -> bool:
    op_class, form = type(op), op.form
    if op_class is trn.MoveOp or op_class is trn.AluOp:
        return len(set(is_pair)) == 1 and (not is_pair[0] or form.options.get("op", "add") in WIDE_OPERATORS)
    if op_class is trn.WidenOp:
        return is_pair == [True, False]
    if op_class is trn.CompareBranchOp:
        return not any(is_pair)
    if op_class is trn.TensorLoadOp:
        return is_pair[0] == (form["src"].dtype.size == 8)
    if op_class is trn.TensorStoreOp:
        return is_pair[-1] == (form["dst"].dtype.size == 8)
    return True
