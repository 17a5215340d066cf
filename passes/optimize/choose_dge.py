"""Chooses how the descriptors of each DMA are generated."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cache

from nki_compiler.dialects import nki
from nki_compiler.passes.lower.select_dge import select_dge
from nki_compiler.passes.optimize.engine_load import busy_times, instructions_by_block, issue_ns
from nki_compiler.passes.optimize.patterns import AnalyzedModule, Changes, TensorPass
from nki_compiler.passes.verify.rules import findings_of
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Form


@dataclass(frozen=True)
class StaticDescriptorsPass(TensorPass):
    """Have the host make the descriptors of each static DMA before the kernel starts, which makes its issue cheap.

        nki.dma_copy(dst = %t .., src = %x ..)    ->    nki.dma_copy(dst = %t .., src = %x ..) {dge_mode = none}

    With `stores=false` the stores keep their queue, so that one which waits for its data holds up no load.
    """

    name = "static-descriptors"

    stores: bool = True

    def rewrite(self, kernel: AnalyzedModule) -> Changes:
        module, device = kernel.module, kernel.device

        @cache
        def static(form: Form) -> Form | None:
            if not (_takes_mode(form) and form.is_static and (self.stores or form["dst"].on_chip)):
                return None
            return _legal_change(form, device, dge_mode="none", engine="unknown")

        changes: Changes = Counter()
        for op in nki.instructions_of(module.body.block):
            if (form := static(op.form)) and not op.has_ordering_edges:
                op.form = form
                changes[op.site, "set dge_mode=nisa.dge_mode.none"] += 1
        return changes


@dataclass(frozen=True)
class HardwareDescriptorsPass(TensorPass):
    """Move the issue of copies from GpSimd's software to the descriptor hardware of Sync or Scalar, the less busy one.

    nki.dma_copy(.., src = %x .. + scalar %i * 32)    ->    nki.dma_copy(..) {dge_mode = hwdge, engine = sync}
    """

    name = "hardware-descriptors"

    def rewrite(self, kernel: AnalyzedModule) -> Changes:
        module, device = kernel.module, kernel.device

        @cache
        def choices(form: Form) -> list[Form]:
            if not nki.DmaCopyOp.matches(form) or form.options["dst_rmw_op"] or form.options["oob_mode"] == "skip":
                return []
            if select_dge(form, device).options["dge_mode"] != "swdge":
                return []
            forms = [_legal_change(form, device, dge_mode="hwdge", engine=engine) for engine in ("sync", "scalar")]
            return [each for each in forms if each]

        changes: Changes = Counter()
        for ops in instructions_by_block(module):
            busy = busy_times(ops, device)
            for op in ops:
                if choices(op.form) and not op.has_ordering_edges:
                    op.form = form = min(choices(op.form), key=lambda each: busy[each.engine])
                    busy[form.engine] += issue_ns(form, device)
                    changes[op.site, f"set dge_mode=nisa.dge_mode.hwdge, engine=nisa.engine.{form.engine}"] += 1
        return changes


def _takes_mode(form: Form) -> bool:
    """Whether `nki.isa` lets the caller choose the DGE mode of an instruction."""
    return nki.DmaCopyOp.matches(form) or nki.DmaTransposeOp.matches(form)


def _legal_change(form: Form, device: Device, **options: str) -> Form | None:
    """A DMA with other options, if the device allows them and they put it in another queue."""
    changed = form.with_options(**options)
    is_new = select_dge(changed, device) is not select_dge(form, device)
    return changed if is_new and not findings_of(changed, device) else None
