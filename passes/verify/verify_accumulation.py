"""The `verify-accumulation` pass, which warns of PSUM accumulations that a device may compute wrongly."""

from functools import cache
from typing import NamedTuple

from xdsl.ir import SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of
from nki_compiler.passes.analysis.footprints import Coverage, masks_on_chip
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.extents import is_in_bounds, pinned_address
from nki_compiler.passes.verify.messages import describe_buffer, name_of
from nki_compiler.passes.verify.rules import findings_of
from nki_compiler.target.devices import PSUM_BANK_BYTES, Ability, Device
from nki_compiler.target.forms import Access, Form


class VerifyAccumulationPass(NkiPass):
    """Track the accumulation groups of each PSUM tile, and warn of a group that starts or continues unsafely.

    nki.memset(dst = %sum ...) {value = 0}
    nki.nc_matmul(dst = %sum ...) {accumulate = true}        warning before trn3: no matmul began the sum
    """

    name = "verify-accumulation"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        tiles: dict[int, _PsumTile] = {}
        psum_outputs = cache(_psum_outputs)
        for op in nki.instructions_where(core.block, psum_outputs):
            for position in psum_outputs(form := op.form):
                buffer, access, offset = operands_of(op)[position], form.accesses[position], op.offsets[position]
                tile = tiles.get(id(buffer)) or tiles.setdefault(id(buffer), _PsumTile(buffer, device))
                accumulate = accumulate_mode(form)
                repeats = (access, offset, accumulate is None) == tile.last_matmul
                if (repeats and accumulate is not False) or not tile.is_tracked:
                    continue
                if findings_of(form, device) or not is_in_bounds(access, buffer, offset):
                    tile.is_tracked = False
                elif is_matmul(form):
                    tile.record_matmul(op, access, offset, accumulate)
                else:
                    tile.record_fill(op, access, offset)


def _psum_outputs(form: Form) -> list[int]:
    """The positions of the operands in PSUM that a form writes."""
    return [index for index, access in enumerate(form.accesses) if access.memory == "psum" and form.written[index]]


def is_matmul(form: Form) -> bool:
    """Whether an instruction can start or continue an accumulation group in PSUM."""
    return "accumulate" in form.options


def accumulate_mode(form: Form) -> bool | None:
    """True if an instruction adds to PSUM, False if it overwrites, and None if PSUM's written bits decide."""
    return False if form.options.get("is_transpose") else form.options.get("accumulate", False)


class _Group(NamedTuple):
    """An accumulation group: the matmul that started it, and the bit mask of the bytes that it writes."""

    first: nki.Instruction
    columns: int
    neighbour: nki.Instruction | None
    """On a device where that matters, the first matmul of an earlier group in other bytes of the same bank."""


class _PsumTile:
    """Tracks which bytes of one PSUM tile matmuls have written, and which bytes other instructions have filled."""

    def __init__(self, buffer: SSAValue, device: Device) -> None:
        self.buffer, self.device = buffer, device
        self.is_tracked = True
        """False after a write that cannot be analysed, and after a warning of a wrong sum, so that a tile gets one."""
        self.has_mixed_flags = False
        """Whether `accumulate-mixed` has been reported for this tile."""
        self.last_matmul: tuple[Access, int, bool] | None = None
        """If the last write was a matmul, its access, its offset and whether it left `accumulate` unset."""
        self.last_fill: nki.Instruction | None = None
        """The last instruction other than a matmul that wrote the tile."""
        self.multiplied, self.filled = Coverage(), Coverage()
        self.open_groups: dict[tuple[int, int], _Group] = {}
        """The latest group of each pair of a bank and a first partition."""

    def record_fill(self, op: nki.Instruction, access: Access, offset: int) -> None:
        if self.multiplied.overlaps(access, offset):
            self.multiplied = Coverage()
        self.filled.add(access, offset)
        self.last_fill, self.last_matmul = op, None

    def record_matmul(self, op: nki.Instruction, access: Access, offset: int, accumulate: bool | None) -> None:
        self.last_matmul = access, offset, accumulate is None
        bank, columns = (offset // PSUM_BANK_BYTES, access.partition), masks_on_chip(access, offset)[1]
        group = self.open_groups.get(bank)
        if group is not None and group.first.form is not op.form and not self.has_mixed_flags:
            self._check_flags(op, group.first)
        if accumulate is not False and self.multiplied.covers(access, offset):
            if group is not None and not group.columns & columns:
                problem = f"after the matmul at {group.first.site} began another sum in its bank"
                self._warn(op, "accumulate-interleaved", problem)
            elif group is not None and group.neighbour is not None:
                problem = f"in a bank that also holds the product of the matmul at {group.neighbour.site}"
                self._warn(op, "accumulate-shared-bank", problem)
            return
        if accumulate:
            self._check_initial_contents(op, access, offset)
        if not self.multiplied.overlaps(access, offset) or accumulate is False:
            neighbour = None
            if self.device.has_shared_bank_faults and group is not None and not group.columns & columns:
                neighbour, self.last_matmul = group.first, None  # So that the group's next matmul is not skipped.
            self.open_groups[bank] = _Group(op, columns, neighbour)
        self.multiplied.add(access, offset)

    def _check_flags(self, op: nki.Instruction, earlier: nki.Instruction) -> None:
        """Check that two matmuls into one bank both set `accumulate`, or both leave it. Transposes do not count."""
        options, earlier_options = op.form.options, earlier.form.options
        is_unset = options["accumulate"] is None
        if options.get("is_transpose") or earlier_options.get("is_transpose"):
            return
        if is_unset != (earlier_options["accumulate"] is None):
            self.has_mixed_flags = True
            this, other = ("leaves `accumulate` unset", "sets it") if is_unset else ("sets `accumulate`", "does not")
            message = f"this matmul {this}, and the one at {earlier.site} in its bank {other}"
            report(diagnose("accumulate-mixed", op.site, message, notes=[describe_buffer(self.buffer, op.site)]))

    def _check_initial_contents(self, op: nki.Instruction, access: Access, offset: int) -> None:
        """Check a matmul that accumulates onto bytes that no matmul has written."""
        fill = self.last_fill
        if fill is None:
            if pinned_address(self.buffer) is None:
                self._warn(op, "accumulate-unwritten", "where nothing has been written yet")
        elif self.filled.overlaps(access, offset) and Ability.ACCUMULATE_ONTO_ANY_DATA not in self.device.abilities:
            problem = f"which the {fill.kind()} at {fill.site} wrote: that is undefined on {self.device}"
            self._warn(op, "accumulate-onto-fill", problem)

    def _warn(self, op: nki.Instruction, code: str, problem: str) -> None:
        self.is_tracked = False
        message = f"this matmul adds to {name_of(self.buffer, op.site)} in PSUM, {problem}"
        report(diagnose(code, op.site, message, notes=[describe_buffer(self.buffer, op.site)]))
