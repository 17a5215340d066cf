"""Keep what a device loop makes inside that loop."""

from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block, SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import operands_of, ops_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.messages import described, name_of
from nki_compiler.target.devices import Device


@dataclass(frozen=True)
class VerifyScopesPass(NkiPass):
    """Check that each value, and each instruction that `depends_on` names, exists where it is used.

    nki.for %i = %0 to %n step 1 {
    }
    nki.scalar_store(dst = ..., value = %i)        error: the loop has ended
    """

    name = "verify-scopes"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        ordered: list[Any] = []
        _check_block(core.block, set(), ordered)
        labelled: dict[int, list[Any]] = {}
        for op in ordered:
            labelled.setdefault(op.get("label"), []).append(op)
        for op in ordered:
            for label in (*op.get("after", ()), *op.get("follows", ())):
                if label not in labelled:
                    report(diagnose("malformed-ir", op.site, f"no instruction of this core has the label {label}"))
                for producer in labelled.get(label, ()):
                    _check_edge(op, producer, waits=label in op.get("after", ()))


def _check_block(block: Block, visible: set[int], ordered: list[Any]) -> None:
    made = list(map(id, block.args))
    visible.update(made)
    for op in ops_of(block):
        for operand in operands_of(op):
            if id(operand) not in visible:
                _refuse_use(op, operand)
        properties = op.properties
        if len(properties) > 3 and ("label" in properties or "after" in properties or "follows" in properties):
            ordered.append(op)
        for region in op.regions:
            _check_block(region.block, visible, ordered)
        for result in op.results:
            made.append(id(result))
            visible.add(id(result))
    visible.difference_update(made)


def _loop_left(block: Block | None, user: Any) -> LocatedOp | None:
    """The outermost loop that holds the block and not the user."""
    left = None
    while block is not None and not block.is_ancestor(user):
        left = block.parent_op()
        block = left.parent if left else None
    return left if isinstance(left, nki.ForOp | nki.WhileOp) else None


def _refuse_use(op: Any, value: SSAValue) -> None:
    if not isinstance(op, LocatedOp):
        return
    owner = value.owner
    loop = _loop_left(owner if isinstance(owner, Block) else owner.parent, op)
    if loop is None:
        report(diagnose("malformed-ir", op.site, f"{op.name} uses a value before the op that gives it"))
        return
    notes = [f"it was made at {owner.site}"] if isinstance(owner, LocatedOp) else []
    help = "store it to a 1x1 tile that is allocated before the loop, and load that after the loop"
    if isinstance(value.type, nki.BufferType):
        what, help = f"the tensor {name_of(value, op.site)}", "allocate it before the loop"
        notes = [described(value, op.site)]
    elif value.type == nki.REGISTER:
        what, help = "this register", "allocate it before the loop"
    else:
        what = "the loop variable" if isinstance(owner, Block) else "this scalar"
    message = f"{what} belongs to the device loop at {loop.site}, which has ended"
    report(diagnose("loop-scope", op.site, message, notes=notes, help=help))


def _check_edge(op: Any, producer: Any, waits: bool) -> None:
    loop = _loop_left(producer.parent, op) if waits else None
    if loop is not None:
        message = f"it waits for the {producer.kind()} at {producer.site}, inside the device loop at {loop.site}"
        report(diagnose("dependency-scope", op.site, message))
