"""The `verify-scopes` pass, which checks dominance: a value is used only after its definition, and inside its loop."""

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import operands_of, ops_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.messages import describe_buffer, name_of
from nki_compiler.target.devices import Device

_REQUIRED_PROPERTIES = 3
"""Every instruction has a form, offsets and a site. Most have nothing else, which is quick to test."""


class VerifyScopesPass(NkiPass):
    """Check that each value, and each instruction that `depends_on` names, is in scope where it is used.

    nki.for %i = %0 to %n step 1 {
    }
    nki.scalar_store(dst = ..., value = %i)        error: the loop has ended
    """

    name = "verify-scopes"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        with_edges: list[nki.Instruction] = []
        _check_block(core.block, set(), with_edges)
        labelled: dict[int, list[nki.Instruction]] = {}
        for op in with_edges:
            labelled.setdefault(op.get("label"), []).append(op)
        issued: set[int] = set()
        for op in with_edges:
            for label in (*op.get("after", ()), *op.get("follows", ())):
                if label not in labelled:
                    report(diagnose("malformed-ir", op.site, f"no instruction of this core has the label {label}"))
                for producer in labelled.get(label, ()):
                    if label in op.get("after", ()):
                        _check_wait(op, producer)
                    elif id(producer) not in issued:
                        message = f"this instruction is scheduled after the later {producer.kind()} at {producer.site}"
                        report(diagnose("schedule-forward", op.site, message))
            issued.add(id(op))


def _check_block(block: Block, visible: set[int], with_edges: list[nki.Instruction]) -> None:
    """Check the operands of a block's ops against the ids in `visible`, and collect the ops with ordering edges."""
    defined = list(map(id, block.args))
    visible.update(defined)
    for op in ops_of(block):
        for operand in operands_of(op):
            if id(operand) not in visible:
                _report_out_of_scope(op, operand)
        if len(op.properties) > _REQUIRED_PROPERTIES and nki.is_instruction(op) and op.has_ordering_edges:
            with_edges.append(op)
        for region in op.regions:
            _check_block(region.block, visible, with_edges)
        for result in op.results:
            defined.append(id(result))
            visible.add(id(result))
    visible.difference_update(defined)


def _exited_loop(block: Block | None, user: Operation) -> LocatedOp | None:
    """The outermost loop that contains `block` but not `user`."""
    exited = None
    while block is not None and not block.is_ancestor(user):
        exited = block.parent_op()
        block = exited.parent if exited else None
    return exited if isinstance(exited, nki.ForOp | nki.WhileOp) else None


def _report_out_of_scope(op: Operation, value: SSAValue) -> None:
    if not isinstance(op, LocatedOp):
        return
    owner = value.owner
    loop = _exited_loop(owner if isinstance(owner, Block) else owner.parent, op)
    if loop is None:
        report(diagnose("malformed-ir", op.site, f"{op.name} uses a value before its definition"))
        return
    notes = [f"it is defined at {owner.site}"] if isinstance(owner, LocatedOp) else []
    help = "store it to a 1x1 tile that is allocated before the loop, and load that after the loop"
    if isinstance(value.type, nki.BufferType):
        what, help = f"the tensor {name_of(value, op.site)}", "allocate it before the loop"
        notes = [describe_buffer(value, op.site)]
    elif value.type == nki.REGISTER:
        what, help = "this register", "allocate it before the loop"
    else:
        what = "the loop variable" if isinstance(owner, Block) else "this scalar"
    message = f"{what} belongs to the device loop at {loop.site}, which has ended"
    report(diagnose("loop-scope", op.site, message, notes=notes, help=help))


def _check_wait(op: nki.Instruction, producer: nki.Instruction) -> None:
    loop = _exited_loop(producer.parent, op)
    if loop is not None:
        awaited = f"the {producer.kind()} at {producer.site}"
        message = f"this instruction waits for {awaited}, inside the device loop at {loop.site}"
        report(diagnose("dependency-scope", op.site, message))
