"""Give every compute instruction its engine."""

from dataclasses import dataclass

from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import FormAttr, form_attribute
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Form

_HAS_ENGINE = frozenset(
    op for op in nki.INSTRUCTIONS.values() if issubclass(op, nki.ComputeInstruction | nki.CoreBarrierOp)
)


@dataclass(frozen=True)
class SelectEnginesPass(NkiPass):
    """Choose the engines that a kernel leaves open, as the vendor's compiler does.

    The choice can change values (GpSimd adds int32 exactly, Vector by way of float32), so it is made before any
    backend runs.

        nki.tensor_tensor(dst = %c i32[...], ...) {op = add}
    becomes
        nki.tensor_tensor(dst = %c i32[...], ...) {op = add, engine = gpsimd}
    """

    name = "select-engines"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        selected: dict[Form, FormAttr] = {}
        for op in all_ops_of(core.block):
            if type(op) in _HAS_ENGINE:
                form = op.properties["form"].data
                if form not in selected:
                    selected[form] = form_attribute(form.with_options(engine=engine_for(form, device)))
                op.properties["form"] = selected[form]
