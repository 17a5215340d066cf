"""Warn of sums in PSUM that a device may get wrong."""

from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of
from nki_compiler.passes.analysis.footprints import Coverage, masks_on_chip
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.extents import is_inside
from nki_compiler.passes.verify.messages import described, name_of
from nki_compiler.passes.verify.rules import findings_of
from nki_compiler.passes.verify.walking import instructions_of
from nki_compiler.target.devices import PSUM_BANK_BYTES, Ability, Device
from nki_compiler.target.forms import Access


@dataclass(frozen=True)
class VerifyAccumulationPass(NkiPass):
    """Follow the groups of matmuls that add up in each PSUM tile.

    nki.memset(dst = %sum ...) {value = 0}
    nki.nc_matmul(dst = %sum ...) {accumulate = true}        warning before trn3: no matmul began the sum
    """

    name = "verify-accumulation"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        tiles: dict[int, _Tile] = {}
        for op, form in instructions_of(core.block):
            if not form.accesses or form.accesses[0].memory != "psum" or not form.written[0]:
                continue
            buffer, place = operands_of(op)[0], (form.accesses[0], op.properties["offsets"].data[0])
            tile = tiles.get(id(buffer)) or tiles.setdefault(id(buffer), _Tile(buffer, device))
            adds = False if form.options.get("is_transpose") else form.options.get("accumulate", False)
            if (place == tile.latest and adds is not False) or not tile.is_known:
                continue
            if findings_of(form, device) or not is_inside(place[0], buffer, place[1]):
                tile.is_known = False
            elif "accumulate" in form.options:
                tile.multiply(op, place, adds)
            else:
                tile.fill(op, place)


class _Tile:
    """What has been written to one PSUM tile, and by which kind of instruction."""

    def __init__(self, buffer: SSAValue, device: Device) -> None:
        self.buffer, self.device = buffer, device
        self.is_known = True
        self.latest: tuple[Access, int] | None = None
        self.products, self.others = Coverage(), Coverage()
        self.filler: Any = None
        """The last instruction other than a matmul that wrote it."""
        self.openers: dict[tuple[int, int], tuple[Any, int]] = {}
        """For each bank and first partition: the matmul that last began a group there, and the bytes of that group."""

    def fill(self, op: Any, place: tuple[Access, int]) -> None:
        if self.products.overlaps(*place):
            self.products = Coverage()
        self.others.add(*place)
        self.filler, self.latest = op, None

    def multiply(self, op: Any, place: tuple[Access, int], adds: bool | None) -> None:
        access, offset = self.latest = place
        bank, columns = (offset // PSUM_BANK_BYTES, access.partition), masks_on_chip(*place)[1]
        if adds is not False and self.products.covers(*place):
            opener, opened = self.openers.get(bank, (op, columns))
            if not opened & columns:
                self._warn(
                    op, "accumulate-interleaved", f"after the matmul at {opener.site} began another sum in its bank"
                )
            return
        if adds:
            self._check_start(op, place)
        if not self.products.overlaps(*place) or adds is False:
            self.openers[bank] = (op, columns)
        self.products.add(*place)

    def _check_start(self, op: Any, place: tuple[Access, int]) -> None:
        if self.others.overlaps(*place):
            if Ability.ACCUMULATE_ONTO_ANY_DATA not in self.device.abilities:
                fault = (
                    f"which the {self.filler.kind()} at {self.filler.site} wrote: that is undefined on {self.device}"
                )
                self._warn(op, "accumulate-onto-fill", fault)
        elif self.filler is None and "pinned" not in getattr(self.buffer.owner, "properties", ()):
            self._warn(op, "accumulate-unwritten", "where nothing has been written yet")

    def _warn(self, op: Any, code: str, fault: str) -> None:
        self.is_known = False  # one warning a tile
        message = f"this matmul adds to {name_of(self.buffer, op.site)} in PSUM, {fault}"
        report(diagnose(code, op.site, message, notes=[described(self.buffer, op.site)]))
