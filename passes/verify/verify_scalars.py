"""The `verify-scalars` pass, which checks the widths of scalars and their use as literals, offsets and loop bounds."""

from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.diagnostics import Site, diagnose, report, variable_for
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import all_ops_of, operands_of
from nki_compiler.passes.analysis.scalars import DIVISION_OPS
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.messages import MEMORY_NAMES, describe_buffer, name_of
from nki_compiler.passes.verify.rules.sequencer import SCALAR_DTYPES
from nki_compiler.target.alu import wrap
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Access

_MIXED_WIDTH_MESSAGES: dict[type[Operation], str] = {
    nki.AddOp: "add an {1} scalar to an {0} scalar",
    nki.SubOp: "subtract an {1} scalar from an {0} scalar",
    nki.MulOp: "multiply an {0} scalar by an {1} scalar",
    nki.FloorDivOp: "divide an {0} scalar by an {1} scalar",
    nki.ModOp: "take an {0} scalar modulo an {1} scalar",
    nki.CompareOp: "compare an {0} scalar with an {1} scalar",
}


class VerifyScalarsPass(NkiPass):
    """Check each use of a scalar. The result of an illegal op is poisoned, so that its uses give no further errors.

    %2 = nki.add %narrow, %wide : i32        error: mixed widths
    %3 = nki.mul %2, %wide : i32             no error, because %2 is poisoned
    """

    name = "verify-scalars"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        checker = _ScalarChecker()
        for op in all_ops_of(core.block):
            if nki.is_instruction(op):
                if op.results or len(operands_of(op)) > len(op.form.roles):
                    checker.check_instruction(op)
            elif type(op) in _MIXED_WIDTH_MESSAGES:
                checker.check_binary_op(cast(nki.ScalarOp, op))
            elif type(op) not in nki.BUFFER_OPS:
                checker.check_other_op(op)


def _dtype_name(value: SSAValue) -> str:
    return f"int{nki.width_of(value)}"


def _origin_note(value: SSAValue, seen_from: Site) -> str:
    """A note that says where a tensor was allocated, or where a scalar got its width."""
    if isinstance(value.type, nki.BufferType):
        return describe_buffer(value, seen_from)
    visited = set()
    while isinstance(owner := value.owner, nki.BinaryOp) and id(value) not in visited:
        visited.add(id(value))
        value = owner.lhs if nki.literal_of(owner.lhs) is None else owner.rhs
    if isinstance(owner, Block):
        return "the loop variable is always int32"
    dtype = _dtype_name(value)
    if isinstance(owner, nki.ScalarLoadOp):
        name, site = variable_for(owner.site, seen_from)
        source = f"from {name_of(owner.src.buffer, site)} at {site}"
        return f"`{name}` was loaded as {dtype} {source}" if name else f"the {dtype} was loaded {source}"
    return f"the {dtype} comes from {owner.site if isinstance(owner, LocatedOp) else owner.name}"


class _ScalarChecker:
    """Checks the ops of one core in program order, and reports each code at most once for each source location."""

    def __init__(self) -> None:
        self.poisoned: set[int] = set()
        """The ids of the values that depend on an illegal op."""
        self.reported: set[tuple[str, Site]] = set()

    def check_binary_op(self, op: nki.ScalarOp) -> None:
        (lhs, rhs), is_compare = operands_of(op), type(op) is nki.CompareOp
        use = "compared again" if is_compare else "used in arithmetic"
        if not self._check_usable(op, lhs, use) & self._check_usable(op, rhs, use):
            return
        width = nki.width_of(lhs)
        if width != nki.width_of(rhs):
            action = _MIXED_WIDTH_MESSAGES[type(op)].format(_dtype_name(lhs), _dtype_name(rhs))
            self._error(op, "scalar-width-mix", f"cannot {action}", lhs, rhs)
        elif width == 64 and (is_compare or type(op) in DIVISION_OPS):
            action = "compared" if is_compare else "divided"
            variable = lhs if nki.literal_of(lhs) is None else rhs
            self._error(op, "scalar-too-wide", f"an int64 scalar cannot be {action}", variable)

    def check_instruction(self, op: nki.Instruction) -> None:
        form, scalars = op.form, iter(op.scalars)
        for access, buffer in zip(form.accesses, operands_of(op)):
            if access.scalar_count > len(access.slots):
                self._check_offset(op, next(scalars), access, buffer)
            for _ in access.slots:
                self._check_int32(op, next(scalars), "a step or a count")
        stored = next(scalars, None)
        if type(op) is nki.ScalarLoadOp and form["src"].dtype not in SCALAR_DTYPES:
            self.poisoned.add(id(op.result))
        elif type(op) is nki.RegisterStoreOp and stored is not None:
            self._check_int32(op, stored, "the value of a register")
        elif type(op) is nki.ScalarStoreOp and stored is not None:
            self._check_stored_value(op, stored)

    def check_other_op(self, op: Operation) -> None:
        if type(op) is nki.ConstantOp and op.results[0].first_use is None:
            self._check_usable(op, op.result, "used")
        elif type(op) is nki.RegisterMoveOp:
            self._check_int32(op, op.value, "the value of a register")
        elif type(op) is nki.ForOp:
            for bound in (op.lower, op.upper):
                self._check_int32(op, bound, "a bound of `fori_loop`")
            if not 0 < op.step < 2**31:
                self._error(op, "loop-step", f"the step of `fori_loop` must be a positive int32, not {op.step}")
        elif type(op) is nki.WhileOp and op.condition.type != nki.REGISTER:
            self._error(op, "loop-condition", "`while_loop` takes a register as its condition, not a scalar")

    def _check_offset(self, op: nki.Instruction, value: SSAValue, access: Access, buffer: SSAValue) -> None:
        if self._check_usable(op, value, "used as an offset") and access.on_chip and nki.width_of(value) != 32:
            message = f"an int64 scalar cannot be an offset into {MEMORY_NAMES[access.memory]}"
            self._error(op, "scalar-offset-width", message, value, buffer)
        elif type(load := value.owner) is nki.RegisterLoadOp:
            source = load.form["src"]
            if source.dtype.kind == "float":
                message = f"the offset tile {name_of(load.src.buffer, op.site)} is {source.dtype}, not an integer"
                self._error(op, "scalar-tile", message, load.src.buffer)
            elif not source.on_chip:
                message = f"the offset tile {name_of(load.src.buffer, op.site)} is in HBM, but must be in SBUF"
                help = "copy it to SBUF first, or read it with `nisa.scalar_load`"
                self._error(op, "operand-memory", message, load.src.buffer, help=help)

    def _check_stored_value(self, op: nki.ScalarStoreOp, value: SSAValue) -> None:
        dtype, stored = op.form["dst"].dtype, _dtype_name(value)
        if self._check_usable(op, value, "stored") and dtype in SCALAR_DTYPES and dtype.name != stored:
            message = f"cannot store an {stored} scalar into the {dtype} tile {name_of(op.dst.buffer, op.site)}"
            help = f"store into a tile of dtype `nl.{stored}`, or load the scalar from an {dtype} one"
            self._error(op, "scalar-width-mix", message, value, op.dst.buffer, help=help)

    def _check_int32(self, op: LocatedOp, value: SSAValue, use: str) -> None:
        if self._check_usable(op, value, f"used as {use}") and nki.width_of(value) != 32:
            self._error(op, "scalar-too-wide", f"an {_dtype_name(value)} scalar cannot be {use}", value)

    def _check_usable(self, op: LocatedOp, value: SSAValue, use: str) -> bool:
        """Return whether a value is a legal scalar operand. If it is not, poison the op's results."""
        width, literal = nki.width_of(value), nki.literal_of(value)
        if id(value) in self.poisoned:
            self.poisoned.update(map(id, op.results))
        elif width == 1:
            where = f" at {value.owner.site}" if isinstance(value.owner, LocatedOp) else ""
            self._error(op, "scalar-comparison-used", f"the result of the comparison{where} cannot be {use}")
        elif literal is not None and width and wrap(literal, width) != literal:
            message = f"{literal} does not fit int{width}, which holds {-(1 << width - 1)} to {(1 << width - 1) - 1}"
            help = None if width == 32 and use == "used in arithmetic" else f"use a literal that fits int{width}"
            self._error(op, "scalar-literal-range", message, help=help)
        else:
            return True
        return False

    def _error(self, op: LocatedOp, code: str, message: str, *related: SSAValue, help: str | None = None) -> None:
        """Poison the op's results, and report an error with a note on the origin of each related value."""
        self.poisoned.update(map(id, op.results))
        if (code, op.site) not in self.reported:
            self.reported.add((code, op.site))
            notes = [_origin_note(value, op.site) for value in related]
            report(diagnose(code, op.site, message, notes=dict.fromkeys(notes), help=help))
