"""Give every compute instruction its engine."""

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.lower.rewriting import rewrite_forms
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Form
from nki_compiler.target.operators import BITWISE


class SelectEnginesPass(NkiPass):
    """Choose the engines that a kernel leaves unspecified, as the vendor's compiler does.

    The choice can change values (GpSimd adds int32 exactly, Vector through float32), so it is made before any
    backend runs.

        nki.tensor_tensor(dst = %c i32[...], ...) {op = add}
    becomes
        nki.tensor_tensor(dst = %c i32[...], ...) {op = add, engine = gpsimd}

    A bit operator runs on Vector even if the kernel names GpSimd, which gives the same bits.
    """

    name = "select-engines"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        def select(form: Form) -> Form:
            if nki.TensorTensorOp.matches(form) and form.options["op"] in BITWISE:
                return form.with_options(engine="vector")
            if nki.ComputeInstruction.matches(form) or nki.CoreBarrierOp.matches(form):
                return form.with_options(engine=engine_for(form, device))
            return form

        rewrite_forms(core.block, select)
