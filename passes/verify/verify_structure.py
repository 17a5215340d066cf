"""Refuse IR that no Python kernel gives, and no backend could run."""

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.diagnostics import Site, diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import all_ops_of, operands_of
from nki_compiler.passes.analysis.scalars import BINARY_OPS, VALUE_OPS
from nki_compiler.passes.base import KernelPass
from nki_compiler.target.alu import CONDITIONS
from nki_compiler.target.devices import Device

_ALWAYS_SOUND = (nki.INSTRUCTION_OPS - VALUE_OPS - {nki.ReturnOp}) | {nki.AllocOp, nki.ForOp, nki.RegisterMoveOp}


@dataclass(frozen=True)
class VerifyStructurePass(KernelPass):
    """Check what only an edit of the IR, or another pass, can break.

    %0 = nki.constant 3 : i16        error: a scalar has 32 or 64 bits
    """

    name = "verify-structure"

    def run(self, module: ModuleOp, device: Device) -> None:
        cores = nki.cores_of(module)
        for op in module.ops if cores else ():
            if not isinstance(op, nki.CoreOp):
                _refuse(op, cores[0].site, "stands outside every nki.core")
        for core in cores:
            if core.block.args:
                _refuse(core, core.site, "takes no block arguments")
            for op in all_ops_of(core.block):
                if type(op) not in _ALWAYS_SOUND and (fault := _fault_of(op, core)):
                    _refuse(op, core.site, fault)


def _refuse(op: Any, fallback: Site, fault: str) -> None:
    report(diagnose("malformed-ir", op.site if isinstance(op, LocatedOp) else fallback, f"{op.name} {fault}"))


def _fault_of(op: Any, core: nki.CoreOp) -> str | None:
    kind = type(op)
    if kind is nki.ReturnOp:
        return None if op is core.block.last_op else "must be the last op of its core"
    if kind is nki.ArgumentOp:
        is_sound = op.parent is core.block and op.buffer.memory == "shared_hbm" and "pinned" not in op.properties
        return None if is_sound and "contents" not in op.properties else "must be plain shared HBM, outside every loop"
    if kind is nki.WhileOp:
        return "takes no block arguments" if op.block.args else None
    if kind is nki.CompareOp:
        return None if op.get("predicate") in CONDITIONS else "has an unknown predicate"
    if kind is nki.RegisterAllocOp:
        return None
    return _scalar_fault(op) if kind in VALUE_OPS else "cannot stand inside an nki.core"


def _scalar_fault(op: Any) -> str | None:
    kind, width = type(op), nki.width_of(op.results[0])
    if width not in (32, 64):
        return f"gives an i{width}, but a scalar has 32 or 64 bits"
    expected = width
    if kind in BINARY_OPS:
        expected = max(nki.width_of(operands_of(op)[0]), 32)
    elif kind is nki.RegisterLoadOp:
        expected = 32
    elif kind is nki.ScalarLoadOp and op.form["src"].dtype.name in ("int32", "int64"):
        expected = 8 * op.form["src"].dtype.size
    return None if width == expected else f"must give an i{expected} here, not an i{width}"
