"""Choose who makes each DMA's descriptors, and with that the engine that issues it."""

from __future__ import annotations

from dataclasses import dataclass

from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import form_attribute
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.descriptors import fits_one_instruction
from nki_compiler.target.devices import Ability, Device
from nki_compiler.target.forms import Form

_DMA_OPS = frozenset(op for op in nki.INSTRUCTIONS.values() if issubclass(op, nki.DmaInstruction))


@dataclass(frozen=True)
class SelectDgePass(NkiPass):
    """Set `dge_mode` and `engine` on every DMA.

        nki.dma_copy(dst = %t .., src = %x ..)

    becomes

        nki.dma_copy(dst = %t .., src = %x ..) {dge_mode = swdge, engine = gpsimd}

    A copy that names no mode gets software DGE, as it does from the vendor's compiler. If it is static and one
    instruction cannot hold its pattern, it gets static descriptors instead, and so stays one DMA.
    """

    name = "select-dge"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        selected = {}
        for op in all_ops_of(core.block):
            if type(op) in _DMA_OPS:
                form = op.properties["form"].data
                if form not in selected:
                    selected[form] = form_attribute(select_dge(form, device))
                op.properties["form"] = selected[form]


def select_dge(form: Form, device: Device) -> Form:
    """The form of a DMA with its mode and its engine."""
    if "dge_mode" not in form.options:
        return form.with_options(engine="gpsimd")
    mode = _mode(form, device)
    engines = {"swdge": "gpsimd", "none": "sync", "hwdge": "scalar" if form.engine == "scalar" else "sync"}
    return form.with_options(dge_mode=mode, engine=engines[mode])


def is_ordered_scatter(form: Form) -> bool:
    """Whether a form is the one kind of scatter whose indices may repeat."""
    if form.kind != "dma_copy" or form.options["dge_mode"] != "none" or form.options["dst_rmw_op"] is None:
        return False
    return "dst.index" in form.roles


def _mode(form: Form, device: Device) -> str:
    mode: str = form.options["dge_mode"]
    if mode == "none" and not form.is_static and not is_ordered_scatter(form):
        return "swdge"  # the host cannot make descriptors for an address that it does not know
    if mode != "unknown":
        return mode
    if form.is_static:
        return "swdge" if form.kind == "dma_copy" and fits_one_instruction(form) else "none"
    direct_transpose = form.kind == "dma_transpose" and "src.index" not in form.roles
    return "hwdge" if direct_transpose and Ability.HARDWARE_DGE in device.abilities else "swdge"
