"""Select each DMA's descriptor generation (DGE) mode, which determines the engine that issues it."""

from __future__ import annotations

from nki_compiler.dialects import nki
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.lower.rewriting import rewrite_forms
from nki_compiler.target.descriptors import fits_one_instruction
from nki_compiler.target.devices import Ability, Device
from nki_compiler.target.forms import Form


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
        rewrite_forms(core.block, lambda form: select_dge(form, device) if nki.DmaInstruction.matches(form) else form)


def select_dge(form: Form, device: Device) -> Form:
    """The form of a DMA with its DGE mode and its engine selected."""
    if "dge_mode" not in form.options:
        return form.with_options(engine="gpsimd")
    mode = _mode(form, device)
    engines = {"swdge": "gpsimd", "none": "sync", "hwdge": "scalar" if form.engine == "scalar" else "sync"}
    return form.with_options(dge_mode=mode, engine=engines[mode])


def is_ordered_scatter(form: Form) -> bool:
    """Whether a form is a scatter-add with `dge_mode=none`, the only scatter whose indices may repeat."""
    if not nki.DmaCopyOp.matches(form) or form.options["dge_mode"] != "none" or form.options["dst_rmw_op"] is None:
        return False
    return "dst.index" in form.roles


def _mode(form: Form, device: Device) -> str:
    mode: str = form.options["dge_mode"]
    if mode == "none" and not form.is_static and not is_ordered_scatter(form):
        return "swdge"  # The host cannot generate descriptors for a run-time address.
    if mode != "unknown":
        return mode
    if form.is_static:
        return "swdge" if nki.DmaCopyOp.matches(form) and fits_one_instruction(form) else "none"
    direct_transpose = nki.DmaTransposeOp.matches(form) and "src.index" not in form.roles
    return "hwdge" if direct_transpose and Ability.HARDWARE_DGE in device.abilities else "swdge"
