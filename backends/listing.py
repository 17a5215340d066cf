"""Prints a `trn` module as assembly. docs/listing.md explains the notation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.assembly import Assembler, one_line
from nki_compiler.dialects import trn
from nki_compiler.dialects.module import device_of, kernel_name
from nki_compiler.target.devices import PSUM_BYTES, Device
from nki_compiler.target.forms import MEMORIES
from nki_compiler.target.semaphores import TRANSFER_INCREMENT

ENGINE_TITLES = {
    "tensor": "Tensor (PE)",
    "vector": "Vector (DVE)",
    "scalar": "Scalar (Activation)",
    "gpsimd": "GpSimd (Pool)",
    "sync": "Sync (SP)",
}
_COMMENT_COLUMN = 62
_ADDRESSES_SHOWN = 4

Times = Mapping[tuple[int, int], tuple[float, float]]
"""The start and completion time of each instruction in ns, keyed by its core and its `order`."""


def listing(module: ModuleOp, times: Times | None = None) -> str:
    """The memory map and the five streams of each core."""
    lines = [_title(module)]
    for number, core in enumerate(trn.cores_of(module)):
        assembler = Assembler(core)
        lines += ["", f".core {number}", "", *_memory_map(assembler, device_of(module))]
        for engine, ops in core.streams().items():
            lines += ["", f".stream {ENGINE_TITLES[engine]}", *_stream(ops, assembler, number, times)]
    return "\n".join(lines) + "\n"


def stable_listing(module: ModuleOp) -> str:
    """A listing for diffs. It leaves out what an edit elsewhere shifts: lines, order, addresses and semaphores."""
    lines = [_title(module)]
    for number, core in enumerate(trn.cores_of(module)):
        assembler, streams = Assembler(core, relative=True), core.streams()
        used = {index for ops in streams.values() for op in ops for index in op.placement.tensors}
        lines += ["", f".core {number}", "", *_stable_memory_map([core.tensors[index] for index in used])]
        for engine, ops in streams.items():
            lines += ["", f".stream {ENGINE_TITLES[engine]}", *_stable_stream(ops, assembler)]
    return "\n".join(lines) + "\n"


def describe(op: trn.Instruction, core: trn.CoreOp) -> str:
    """The machine instructions of one op with their operands, on one line."""
    if type(op) is trn.LabelOp:
        return f"{one_line(op.form.options['target'])}:"
    return "; ".join(f"{mnemonic} {operands}".rstrip() for mnemonic, operands in Assembler(core).instructions(op))


def instruction_lines(op: trn.Instruction, assembler: Assembler) -> Iterator[tuple[str, str, str]]:
    """Each machine instruction of an op: its mnemonic, its operands, and its wait and update of semaphores."""
    instructions, wait, update = assembler.instructions(op), op.get("wait"), op.get("update")
    for index, (mnemonic, operands) in enumerate(instructions):
        events = ""
        if wait is not None and index == 0:
            events += "  S[{}]>={}".format(*wait)
        if update is not None and index == len(instructions) - 1:
            increment = f"+={TRANSFER_INCREMENT}" if trn.DmaInstruction.matches(op.form) else "++"
            events += f"  S[{update}]{increment}@complete"
        yield mnemonic, operands, events


def _title(module: ModuleOp) -> str:
    cores = len(trn.cores_of(module))
    return f"; {one_line(kernel_name(module))} for {device_of(module).name}, {cores} core{'s' * (cores != 1)}"


def _stable_stream(ops: Sequence[trn.Instruction], assembler: Assembler) -> Iterator[str]:
    for op in ops:
        if type(op) is trn.LabelOp:
            yield f"{one_line(op.form.options['target'])}:"
        elif type(op) is not trn.EventSemaphoreOp:
            comment = "" if op.get("name") is None else f"  ; name={one_line(op.get('name'))}"
            for mnemonic, operands in assembler.instructions(op):
                yield f"  {mnemonic:<17} {operands}".rstrip() + comment


def _stable_memory_map(tensors: Sequence[trn.Tensor]) -> Iterator[str]:
    """The tensors by name. Columns are not aligned, since one long name would then change every row."""
    for memory in MEMORIES:
        rows = Counter(
            f"  {one_line(tensor.display_name)}  {_type_of(tensor)}  {tensor.role}"
            + f" at p{tensor.partition}+{tensor.address:#x}" * (tensor.role == "pinned")
            for tensor in tensors
            if tensor.buffer.memory == memory
        )
        if rows:
            yield f".memory {memory}"
            yield from (row + f" {count} times" * (count > 1) for row, count in sorted(rows.items()))


def _type_of(tensor: trn.Tensor) -> str:
    return f"{tensor.buffer.dtype.short}[{', '.join(map(str, tensor.buffer.shape))}]"


def _stream(ops: Sequence[trn.Instruction], assembler: Assembler, core: int, times: Times | None) -> Iterator[str]:
    for op in ops:
        if type(op) is trn.LabelOp:
            yield f"{one_line(op.form.options['target'])}:"
            continue
        order, name = op.get("order"), op.get("name")
        margin = f"{'' if order is None else order:>6}"
        if times is not None:
            time = times.get((core, order))
            margin += f" {time[0]:>10.0f} {time[1]:>10.0f}" if time else " " * 22
        comment = one_line(f"{op.site}" if name is None else f"{op.site} name={name}")
        for mnemonic, operands, events in instruction_lines(op, assembler):
            text = f"{mnemonic:<17} {(operands + events).lstrip()}"
            yield f"{margin}  {text:<{_COMMENT_COLUMN}}  ; {comment}"
            margin = " " * len(margin)


def _memory_map(assembler: Assembler, device: Device) -> Iterator[str]:
    """The memory map. All tensors that one source line allocates share a row, however often it is unrolled."""
    groups: dict[object, list[trn.Tensor]] = {}
    for index, tensor in enumerate(assembler.tensors):
        key = (assembler.name_of(index), tensor.buffer, tensor.site, tensor.role, tensor.partition)
        groups.setdefault(key, []).append(tensor)
    capacities = {"sbuf": device.sbuf_usable_bytes, "psum": PSUM_BYTES}
    for memory in MEMORIES:
        members = [group for group in groups.values() if group[0].buffer.memory == memory]
        if not members:
            continue
        title = f".memory {memory}"
        if memory in capacities:
            ends = [t.address + t.buffer.bytes for group in members for t in group if t.role != "spill"]
            title += f"  ; tiles reach {max(ends, default=0)} of {capacities[memory]} bytes a partition"
        yield title
        rows = [_map_row(group) for group in members]
        widths = [max(map(len, column)) for column in zip(*rows)]
        for row in rows:
            yield ("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths))).rstrip()


def _map_row(group: Sequence[trn.Tensor]) -> tuple[str, ...]:
    tensor, buffer = group[0], group[0].buffer
    addresses = [f"{address:#x}" for address in sorted({member.address for member in group})]
    if len(addresses) > _ADDRESSES_SHOWN:
        addresses = [*addresses[:2], f"... {addresses[-1]} ({len(addresses)} places)"]
    return (
        one_line(tensor.display_name),
        _type_of(tensor),
        f"{buffer.bytes} B",
        (f"p{tensor.partition}+" if buffer.on_chip else "") + ", ".join(addresses),
        tensor.role if len(group) == 1 else f"{tensor.role} {len(group)} times",
        f"; {one_line(str(tensor.site))}",
    )
