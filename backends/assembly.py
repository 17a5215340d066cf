"""Formats the mnemonics and operands of the lines of a listing."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any, TypeAlias

from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.traits import READ_ACCUMULATOR, Collective, mnemonics
from nki_compiler.target.descriptors import descriptor_count, side_of
from nki_compiler.target.devices import GATHER_GROUP
from nki_compiler.target.forms import INDEX_SUFFIX, Access, Form
from nki_compiler.target.literals import exact_repr
from nki_compiler.target.semaphores import BARRIER_SEMAPHORE

Lines: TypeAlias = list[tuple[str, str]]
"""Pairs of a mnemonic and the text of its operands."""

_AUXILIARY_FIELDS = {
    "LDWEIGHTS": ("stationary",),
    "LDWEIGHTS_MX": ("stationary", "stationary_scale"),
    "MATCH_VALUE_LOAD": ("vals",),
    "LOAD_MASK_SELECT": ("shuffle_mask",),
    "MOVE": ("on_false_value",),
} | dict.fromkeys(READ_ACCUMULATOR.values(), ("reduce_res", "reduce_res_negate"))
"""The operands and options that each auxiliary machine instruction shows. The main instruction shows the rest."""


def one_line(text: str) -> str:
    """A user's text on one line, with each control character escaped."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Assembler:
    """Formats the ops of one core. Each form is formatted once, as a template for names, addresses and registers."""

    def __init__(self, core: trn.CoreOp, *, relative: bool = False) -> None:
        self.tensors = core.tensors
        self._relative = relative
        """Whether each address is shown as an offset from the start of its tensor."""
        self._names: dict[tuple[str, Site, bool], str] = {}

    def name_of(self, index: int) -> str:
        tensor = self.tensors[index]
        key = (tensor.name, tensor.site, tensor.buffer.on_chip)
        return self._names.get(key) or self._names.setdefault(key, one_line(tensor.display_name))

    def instructions(self, op: trn.Instruction) -> Lines:
        form, (addresses, tensors, registers) = op.form, op.placement
        if type(op) is trn.WidenOp:
            pair, source = registers
            low, high = pair._replace(wide=False), pair._replace(number=pair.number + 1, wide=False)
            return list(zip(mnemonics(form), (f"{low} = {source}", f"{high} = shift_right {low}, 31")))
        template: Lines = form.memo.get(Assembler) or form.memo.setdefault(Assembler, _template(op))
        names = [self.name_of(tensor) for tensor in tensors]
        if self._relative:
            addresses = tuple(address - self.tensors[tensor].address for address, tensor in zip(addresses, tensors))
        return [(mnemonic, text.format(n=names, a=addresses, r=registers)) for mnemonic, text in template]


def _template(op: trn.Instruction) -> Lines:
    form, names = op.form, mnemonics(op.form)
    registers = (f"{{r[{index}]}}" for index in count())
    result = f"{next(registers)} = " if op.DEFINES else ""
    operands = [(role, _operand(form, index, registers)) for index, role in enumerate(form.roles)]
    if isinstance(op, trn.SequencerInstruction):
        return list(zip(names, _sequencer_operands(op, result, [text for _, text in operands], registers)))

    fields = [(role.removesuffix(INDEX_SUFFIX), f"{role}={text}") for role, text in operands]
    shown = op.signature().unusual_options(form)
    fields += [(name, f"{name}={_value(value)}") for name, value in shown.items() if name not in ("engine", "dge_mode")]
    if form.queue is not None:
        fields += [("", text) for text in _transfer_fields(form)]
    if nki.NcNGatherOp.matches(form):
        return _gather_lines(form, fields)
    if nki.CoreBarrierOp.matches(form):
        return list(zip(names, ("signal the other core", "meet it, " + " ".join(text for _, text in fields))))
    auxiliary = {name: _AUXILIARY_FIELDS[name] for name in names if name in _AUXILIARY_FIELDS}
    if nki.NcTransposeOp.matches(form) and form.engine == "tensor":
        auxiliary["LDWEIGHTS"] = ("data",)
        fields.append(("", "moving=identity is_transpose=True"))
    rest = {key for key, _ in fields}.difference(*auxiliary.values())
    return [(name, " ".join(text for key, text in fields if key in auxiliary.get(name, rest))) for name in names]


def _sequencer_operands(op: trn.Instruction, result: str, accesses: list[str], registers: Iterator[str]) -> list[str]:
    options = op.form.options

    def last_operand() -> str:
        return next(registers) if options["immediate"] is None else str(options["immediate"])

    match op:
        case trn.MoveOp():
            return [result + last_operand()]
        case trn.AluOp():
            return [f"{result}{options['op']} {next(registers)}, {last_operand()}"]
        case trn.CompareBranchOp():
            return [f"if {options['condition']} {next(registers)}, {last_operand()} goto {_value(options['target'])}"]
        case trn.TensorLoadOp():
            return [result + " by ".join(accesses)]
        case trn.TensorStoreOp():
            return [f"{' by '.join(accesses)} = {next(registers)}"]
        case trn.RankIdOp():
            return [result + "rank"]
        case trn.RingRankIdOp():
            return [f"{result}rank {options['iteration_id']} upstream in {_value(options['replica_group'])}"]
        case trn.BarrierOp():
            return ["", f"meet on S[{BARRIER_SEMAPHORE}] at barrier {options['number']}", ""]
    return [""]


def _gather_lines(form: Form, fields: list[tuple[str, str]]) -> Lines:
    data = " ".join(text for key, text in fields if key == "data")
    rest = " ".join(text for key, text in fields if key != "data")
    size = form["indices"].free_size
    groups = [f"{rest} elements={n}:{min(n + GATHER_GROUP, size)}" for n in range(0, size, GATHER_GROUP)]
    return list(zip(mnemonics(form), (text for group in groups for text in (data, group))))


def _transfer_fields(form: Form) -> Iterator[str]:
    if not (any(access.slots for access in form.accesses) or Collective.of(form)):
        yield f"descriptors={descriptor_count(form, nki.DmaTransposeOp.matches(form))}"
    yield f"queue={form.queue}"
    if "dge_mode" in form.options:
        yield f"dge={form.options['dge_mode']}"


def _operand(form: Form, index: int, registers: Iterator[str]) -> str:
    """The template of one operand: `name@place:dtype[pattern]`."""
    access, dynamic = form.accesses[index], form.accesses[index].dynamic
    place = f"{access.memory}:p{access.partition}+" if access.on_chip else "hbm:"
    place += f"{{a[{index}]:#x}}"
    if dynamic is not None and dynamic.has_index_tile:
        place += f"+index*{dynamic.step}"
    elif dynamic is not None:
        place += f"+{next(registers)}{'(checked)' if dynamic.kind == 'checked' else ''}"
    slots = {slot: next(registers) for slot in access.slots}
    in_bytes = nki.DmaInstruction.matches(form) and not form.roles[index].endswith(INDEX_SUFFIX)
    pattern = _byte_pattern(access, slots) if in_bytes else _element_pattern(access, slots)
    return f"{{n[{index}]}}@{place}:{access.dtype.short}[{pattern}]"


def _element_pattern(access: Access, slots: dict[tuple[int, int], str]) -> str:
    dims = access.dims if slots or not access.on_chip else (*access.dims[:1], *access.free_dims)
    pairs = [f"{slots.get((dim, 0), step)}:{slots.get((dim, 1), n)}" for dim, (step, n) in enumerate(dims)]
    if access.on_chip and dims and dims[0][0] == 1:
        pairs[0] = f"{access.partitions}p"
    return ",".join(pairs)


def _byte_pattern(access: Access, slots: dict[tuple[int, int], str]) -> str:
    side, pairs = side_of(access), []
    for (step, n), dim in zip(side.pairs, side.origins):
        number = slots.get((dim, 1), n)
        if dim == 0 and access.has_index_tile:
            pairs.append(f"index:{number}")
        elif dim == 0 and access.on_chip and access.dims[0][0] == 1 and (0, 0) not in slots:
            pairs.append(f"{number}p")
        else:
            pairs.append(f"{slots[dim, 0] + '*' if (dim, 0) in slots else ''}{step}B:{number}")
    return ",".join([*pairs, f"{side.run}B"])


def _value(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(_value, value))}]"
    text = one_line(value if value.isidentifier() else repr(value)) if isinstance(value, str) else exact_repr(value)
    return text.replace("{", "{{").replace("}", "}}")
