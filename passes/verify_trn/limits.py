"""What must fit: semaphore and register numbers, the fields of a pattern, and addresses.

That an instruction has at most one wait and one update needs no check: the dialect cannot say more.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from nki_compiler.diagnostics import Diagnostic, diagnose
from nki_compiler.diagnostics.catalogue import entry
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.dialects.trn import CoreOp, DmaInstruction, Instruction, StreamOp, Tensor
from nki_compiler.dialects.trn.data import DATA_INSTRUCTIONS
from nki_compiler.passes.verify.rules import findings_of
from nki_compiler.passes.verify_trn.regions import Region
from nki_compiler.passes.verify_trn.reporting import finding, named
from nki_compiler.target.alu import WIDE_OPERATORS
from nki_compiler.target.descriptors import fits
from nki_compiler.target.devices import PARTITIONS, PSUM_BYTES, REGISTERS, Device
from nki_compiler.target.forms import Access, Form
from nki_compiler.target.semaphores import BARRIER_SEMAPHORE, SEMAPHORES

HBM_ADDRESSES = 1 << 62
_ISSUERS = {
    "software": ("gpsimd",),
    "hardware_sync": ("sync",),
    "hardware_scalar": ("scalar",),
    "static": ("sync",),
    "link": ("gpsimd",),
}


def check_limits(core: CoreOp, device: Device) -> Iterator[Diagnostic]:
    tensors = core.tensors
    for index, tensor in enumerate(tensors):
        for fault in _tensor_faults(tensor, device):
            yield diagnose("trn-address", tensor.site, f"`{tensor.display_name}` (t{index}) {fault}")
    forms: set[Form] = set()
    placed: set[tuple[Access, int, int]] = set()
    for op in all_ops_of(core.block):
        if type(op) is StreamOp:
            continue
        form, placement = op.form, op.placement
        if form not in forms:
            forms.add(form)
            yield from _broken_rules(op, device)
            yield from (finding("trn-limit", op, fault) for fault in _form_faults(op))
        yield from (finding("trn-semaphore", op, fault) for fault in _semaphore_faults(op))
        if placement.registers:
            yield from (finding("trn-register", op, fault) for fault in _register_faults(op))
        for role, key in zip(form.roles, zip(form.accesses, placement.addresses, placement.tensors)):
            if key not in placed:
                placed.add(key)
                yield from (finding("trn-address", op, f"has a {role} {fault}") for fault in _outside(*key, tensors))


def _tensor_faults(tensor: Tensor, device: Device) -> Iterator[str]:
    buffer = tensor.buffer
    sbuf = device.sbuf_bytes if tensor.role == "spill" else device.sbuf_usable_bytes
    room = {"sbuf": sbuf, "psum": PSUM_BYTES}.get(buffer.memory, HBM_ADDRESSES)
    if tensor.address < 0 or tensor.address + buffer.bytes > room:
        yield f"ends at byte {tensor.address + buffer.bytes} of {buffer.memory}, which has {room} on {device.name}"
    if tensor.role in ("argument", "constant") and buffer.on_chip:
        yield f"is in {buffer.memory}, but the host can only fill HBM"
    if buffer.on_chip and not 0 <= tensor.partition <= PARTITIONS - buffer.partitions:
        yield f"ends at partition {tensor.partition + buffer.partitions}, past the {PARTITIONS} that there are"
    if tensor.contents is not None and len(tensor.contents) != buffer.bytes:
        yield f"takes {buffer.bytes} bytes, but its contents have {len(tensor.contents)}"


def _outside(access: Access, address: int, index: int, tensors: Sequence[Tensor]) -> Iterator[str]:
    tensor = tensors[index]
    used, owned = Region.of_access(access, address, tensor), Region.of_tensor(tensor)
    for unit, inner, outer in zip(("partitions", "bytes"), used[1:], owned[1:]):
        if inner.first < outer.first or inner.end > outer.end:
            where = f"`{tensor.display_name}` (t{index}) has {outer.first}:{outer.end}"
            yield f"at {unit} {inner.first}:{inner.end}, but {where}"


def _broken_rules(op: Instruction, device: Device) -> Iterator[Diagnostic]:
    """The rules that hold for a kernel's instructions, ranks among them, hold after lowering too."""
    form = op.form
    for code, message, _ in findings_of(form, device) if form.kind in DATA_INSTRUCTIONS else ():
        if code != "dma-mode" and entry(code).severity == "error":  # a kernel may not name the engine of most DMAs
            message = re.sub(r"\$(\d+)", lambda operand: f"`{form.roles[int(operand[1])]}`", message)
            yield diagnose(code, op.site, f"{named(op)}: {message}")


def _form_faults(op: Instruction) -> Iterator[str]:
    form = op.form
    if isinstance(op, DmaInstruction) and form.engine not in _ISSUERS.get(form.queue or "", ()):
        yield f"cannot be issued there with dge_mode {form.options.get('dge_mode', 'none')}"
    if op.DEFINES or form.kind == "tensor_store":
        yield from (f"moves {access.size} elements, not one" for access in form.accesses if access.size != 1)
    for role, access in form.operands():
        if access.skew and access.partitions > 1:
            yield f"has a {role} whose pattern no engine can walk"
    if not fits(form):
        patterns = ", ".join(f"{role} {list(access.dims)}" for role, access in form.operands())
        yield f"has too many pairs, or too large a step or count, among {patterns}"


def _semaphore_faults(op: Instruction) -> Iterator[str]:
    for semaphore in (op.get("update"), op.get("wait", (None,))[0]):
        if semaphore is None:
            continue
        if op.form.kind == "label":
            yield f"uses S{semaphore}, but a label is no instruction"
        elif not BARRIER_SEMAPHORE < semaphore < SEMAPHORES:
            yield f"uses S{semaphore}, but a kernel has S{BARRIER_SEMAPHORE + 1} to S{SEMAPHORES - 1}"


def _register_faults(op: Instruction) -> Iterator[str]:
    form, registers = op.form, op.placement.registers
    for register in registers:
        if register.virtual or register.number + register.wide >= REGISTERS:
            yield f"uses {register}, but a sequencer has r0 to r{REGISTERS - 1}"
        elif register.wide and register.number % 2:
            yield f"uses {register}, but a pair starts at an even register"
    widths = [register.wide for register in registers]
    match form.kind:
        case "move" | "alu":
            fitting = len(set(widths)) == 1 and (not widths[0] or form.options.get("op", "add") in WIDE_OPERATORS)
        case "widen":
            fitting = widths == [True, False]
        case "compare_branch":
            fitting = not any(widths)
        case "tensor_load" | "tensor_store":
            fitting = widths[0 if op.DEFINES else -1] == (form.accesses[0].dtype.size == 8)
        case _:
            fitting = True
    if not fitting:
        yield f"cannot take registers of these widths: {', '.join(map(str, registers))}"
