"""The `verify-structure` pass, which rejects IR that the tracer never produces and that no backend can run."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from nki_compiler.diagnostics import Site, diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import all_ops_of, operands_of
from nki_compiler.passes.analysis.scalars import BINARY_OPS, VALUE_OPS
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.verify.rules.sequencer import SCALAR_DTYPES
from nki_compiler.target.alu import CONDITIONS
from nki_compiler.target.devices import Device

_UNCONSTRAINED_OPS = (nki.INSTRUCTION_OPS - VALUE_OPS - {nki.ReturnOp}) | {nki.AllocOp, nki.ForOp, nki.RegisterMoveOp}


class VerifyStructurePass(KernelPass):
    """Check the structural invariants of the `nki` dialect, which only edited IR or a faulty pass can violate.

    %0 = nki.constant 3 : i16        error: a scalar has 32 or 64 bits
    """

    name = "verify-structure"

    def run(self, module: ModuleOp, device: Device) -> None:
        cores = nki.cores_of(module)
        for op in module.ops if cores else ():
            if not isinstance(op, nki.CoreOp):
                _report_malformed(op, cores[0].site, "is outside every nki.core")
        for core in cores:
            if core.block.args:
                _report_malformed(core, core.site, "takes no block arguments")
            for op in all_ops_of(core.block):
                if type(op) not in _UNCONSTRAINED_OPS and (error := _structural_error(op, core)):
                    _report_malformed(op, core.site, error)


def _report_malformed(op: Operation, fallback: Site, error: str) -> None:
    report(diagnose("malformed-ir", op.site if isinstance(op, LocatedOp) else fallback, f"{op.name} {error}"))


def _structural_error(op: Operation, core: nki.CoreOp) -> str | None:
    if type(op) is nki.ReturnOp:
        return None if op is core.block.last_op else "must be the last op of its core"
    if type(op) is nki.ArgumentOp:
        is_legal = op.parent is core.block and op.buffer.memory == "shared_hbm"
        if is_legal and "pinned" not in op.properties and "contents" not in op.properties:
            return None
        return "must be in shared HBM, without `pinned` or `contents`, and outside every loop"
    if type(op) is nki.WhileOp:
        return "takes no block arguments" if op.block.args else None
    if type(op) is nki.CompareOp:
        return None if op.get("predicate") in CONDITIONS else "has an unknown predicate"
    if type(op) is nki.RegisterAllocOp:
        return None
    return _result_width_error(op) if type(op) in VALUE_OPS else "is not allowed inside an nki.core"


def _result_width_error(op: Operation) -> str | None:
    expected = width = nki.width_of(op.results[0])
    if width not in (32, 64):
        return f"gives an i{width}, but a scalar has 32 or 64 bits"
    if type(op) in BINARY_OPS:
        expected = max(nki.width_of(operands_of(op)[0]), 32)
    elif isinstance(op, nki.RegisterLoadOp | nki.RankInstruction):
        expected = 32
    elif type(op) is nki.ScalarLoadOp and op.form["src"].dtype in SCALAR_DTYPES:
        expected = 8 * op.form["src"].dtype.size
    return None if width == expected else f"must give an i{expected} here, not an i{width}"
