"""The width, literal, comparison, offset and loop rules of scalars."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block, SSAValue

from nki_compiler.diagnostics import Site, diagnose, report
from nki_compiler.diagnostics.naming import variable_for
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import all_ops_of, operands_of
from nki_compiler.passes.analysis.scalars import BINARY_OPS, DIVISION_OPS, literal_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.messages import MEMORY_NAMES, described, name_of
from nki_compiler.passes.verify.rules.sequencer import SCALAR_DTYPES
from nki_compiler.target.alu import wrap
from nki_compiler.target.devices import Device

_MIXES: dict[type, str] = {
    nki.AddOp: "add an {1} scalar to an {0} scalar",
    nki.SubOp: "subtract an {1} scalar from an {0} scalar",
    nki.MulOp: "multiply an {0} scalar by an {1} scalar",
    nki.FloorDivOp: "divide an {0} scalar by an {1} scalar",
    nki.ModOp: "take an {0} scalar modulo an {1} scalar",
    nki.CompareOp: "compare an {0} scalar with an {1} scalar",
}


@dataclass(frozen=True)
class VerifyScalarsPass(NkiPass):
    """Check each use of a scalar. What comes of an error is poisoned, and gives no error of its own.

    %2 = nki.add %narrow, %wide : i32        error: mixed widths
    %3 = nki.mul %2, %wide : i32             follows from it
    """

    name = "verify-scalars"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        checker = _Checker()
        for op in all_ops_of(core.block):
            kind = type(op)
            if kind in nki.INSTRUCTION_OPS:
                if op.results or len(operands_of(op)) > len(op.properties["form"].data.roles):
                    checker.instruction(op)
            elif kind in _MIXES:
                checker.arithmetic(op)
            elif kind not in nki.BUFFER_OPS:
                checker.other(op)


def _dtype(value: SSAValue) -> str:
    return f"int{nki.width_of(value)}"


def _origin(value: SSAValue, seen_from: Site) -> str:
    """Where a tensor comes from, or where a scalar got its width."""
    if isinstance(value.type, nki.BufferType):
        return described(value, seen_from)
    seen = set()
    while type(value.owner) in BINARY_OPS and id(value) not in seen:
        seen.add(id(value))
        left, right = operands_of(value.owner)  # type: ignore[arg-type]
        value = left if literal_of(left) is None else right
    owner = value.owner
    if isinstance(owner, Block):
        return "the loop variable is always int32"
    if isinstance(owner, nki.ScalarLoadOp):
        name, place = variable_for(owner.site, seen_from)
        source = f"from {name_of(owner.buffers[0], place)} at {place}"
        return (
            f"`{name}` was loaded as {_dtype(value)} {source}" if name else f"the {_dtype(value)} was loaded {source}"
        )
    return f"the {_dtype(value)} comes from {owner.site if isinstance(owner, LocatedOp) else owner.name}"


def _offsets_and_slots(op: Any) -> Iterator[tuple[SSAValue, int, bool]]:
    """Each scalar of an instruction's accesses, with the position of its access and whether it is the offset."""
    scalars = iter(op.scalars)
    for position, access in enumerate(op.form.accesses):
        for number in range(access.scalar_count):
            yield next(scalars), position, number < access.scalar_count - len(access.slots)


class _Checker:
    def __init__(self) -> None:
        self.poisoned: set[int] = set()
        self.refused: set[object] = set()

    def refuse(self, op: Any, code: str, message: str, *about: SSAValue, help: str | None = None) -> None:
        self.poisoned.update(map(id, op.results))
        if (code, op.site) not in self.refused:
            self.refused.add((code, op.site))
            notes = [_origin(value, op.site) for value in about]
            report(diagnose(code, op.site, message, notes=dict.fromkeys(notes), help=help))

    def usable(self, op: Any, value: SSAValue, use: str) -> bool:
        """Whether a value is a sound scalar. If it is not, the op's result is poisoned."""
        width, literal = nki.width_of(value), literal_of(value)
        if id(value) in self.poisoned:
            self.poisoned.update(map(id, op.results))
        elif width == 1:
            made = f" at {value.owner.site}" if isinstance(value.owner, LocatedOp) else ""
            self.refuse(op, "scalar-comparison-used", f"the result of the comparison{made} cannot be {use}")
        elif literal is not None and width and wrap(literal, width) != literal:
            limits = f"{-(1 << width - 1)} to {(1 << width - 1) - 1}"
            help = None if width == 32 and use == "used in arithmetic" else f"use a literal that fits int{width}"
            self.refuse(
                op, "scalar-literal-range", f"{literal} does not fit int{width}, which holds {limits}", help=help
            )
        else:
            return True
        return False

    def narrow(self, op: Any, value: SSAValue, use: str) -> None:
        if self.usable(op, value, f"used as {use}") and nki.width_of(value) != 32:
            self.refuse(op, "scalar-too-wide", f"an {_dtype(value)} scalar cannot be {use}", value)

    def arithmetic(self, op: Any) -> None:
        kind, (left, right) = type(op), operands_of(op)
        use = "compared again" if kind is nki.CompareOp else "used in arithmetic"
        if not self.usable(op, left, use) & self.usable(op, right, use):
            return
        width = nki.width_of(left)
        if width != nki.width_of(right):
            action = _MIXES[kind].format(_dtype(left), _dtype(right))
            self.refuse(op, "scalar-width-mix", f"cannot {action}", left, right)
        elif width == 64 and (kind is nki.CompareOp or kind in DIVISION_OPS):
            action = "compared" if kind is nki.CompareOp else "divided"
            loaded = left if literal_of(left) is None else right
            self.refuse(op, "scalar-too-wide", f"an int64 scalar cannot be {action}", loaded)

    def instruction(self, op: Any) -> None:
        form = op.form
        for value, position, is_offset in _offsets_and_slots(op):
            access = form.accesses[position]
            if not is_offset:
                self.narrow(op, value, "a step or a count")
            elif self.usable(op, value, "used as an offset") and access.on_chip and nki.width_of(value) != 32:
                message = f"an int64 scalar cannot be an offset into {MEMORY_NAMES[access.memory]}"
                self.refuse(op, "scalar-offset-width", message, value, op.buffers[position])
            elif isinstance(load := value.owner, nki.RegisterLoadOp) and load.form["src"].dtype.kind == "float":
                tile = name_of(load.buffers[0], op.site)
                message = f"the offset tile {tile} is {load.form['src'].dtype}, not an integer"
                self.refuse(op, "scalar-tile", message, load.buffers[0])
            elif isinstance(load, nki.RegisterLoadOp) and not load.form["src"].on_chip:
                message = f"the offset tile {name_of(load.buffers[0], op.site)} is in HBM, but must be in SBUF"
                help = "copy it to SBUF first, or read it with `nisa.scalar_load`"
                self.refuse(op, "operand-memory", message, load.buffers[0], help=help)
        if type(op) is nki.ScalarLoadOp and form["src"].dtype not in SCALAR_DTYPES:
            self.poisoned.add(id(op.results[0]))
        elif type(op) is nki.RegisterStoreOp:
            self.narrow(op, op.scalars[-1], "the value of a register")
        elif type(op) is nki.ScalarStoreOp and form.options["literal"] is None:
            value, dtype = op.scalars[-1], form["dst"].dtype
            if self.usable(op, value, "stored") and dtype in SCALAR_DTYPES and dtype.name != _dtype(value):
                tile = name_of(op.buffers[0], op.site)
                message = f"cannot store an {_dtype(value)} scalar into the {dtype} tile {tile}"
                help = f"store into a tile of dtype `nl.{_dtype(value)}`, or load the scalar from an {dtype} one"
                self.refuse(op, "scalar-width-mix", message, value, op.buffers[0], help=help)

    def other(self, op: Any) -> None:
        kind, operands = type(op), operands_of(op)
        if kind is nki.ConstantOp and op.results[0].first_use is None:
            self.usable(op, op.results[0], "used")
        elif kind is nki.RegisterMoveOp:
            self.narrow(op, operands[1], "the value of a register")
        elif kind is nki.ForOp:
            for bound in operands:
                self.narrow(op, bound, "a bound of `fori_loop`")
            if not 0 < op.step < 2**31:
                self.refuse(op, "loop-step", f"the step of `fori_loop` must be a positive int32, not {op.step}")
        elif kind is nki.WhileOp and operands[0].type != nki.REGISTER:
            self.refuse(op, "loop-condition", "`while_loop` takes a register as its condition, not a scalar")
