"""Fault injection in the compiler's output. The checker must name each fault, and a generated kernel must expose it."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest

import nki_compiler
from fuzz.compare import failure_of, load
from fuzz.plans import draw_plans
from nki_compiler.dialects import trn
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.verify_trn import check_trn


@dataclass(frozen=True)
class PlantPass(KernelPass):
    name = "plant"
    plant: Callable

    def run(self, module, device):
        core = trn.cores_of(module)[0]
        self.plant(core, [op for op in core.walk() if isinstance(op, trn.Instruction)])


def drop_a_wait(core, ops):
    """Drop the wait of the first DMA that stores a result."""
    next(op for op in ops if op.form.queue and op.get("wait") and not op.form["dst"].on_chip).properties.pop("wait")


def overlap_tiles(core, ops):
    """Move every tile to address 0, before semaphores are placed: so there is no race, only lost data."""
    tensors = core.tensors
    shifts = [tensor.address if tensor.buffer.on_chip else 0 for tensor in tensors]
    core.tensors = [tensor._replace(address=tensor.address - shift) for tensor, shift in zip(tensors, shifts)]
    for op in ops:
        addresses, numbers, _ = op.placement
        op.placement = op.placement._replace(addresses=tuple(a - shifts[n] for a, n in zip(addresses, numbers)))


def clobber_a_register(core, ops):
    """Overwrite the low half of each pair as soon as it is written."""
    for op in ops:
        if op.DEFINES and op.placement.registers[0].wide:
            pair = op.placement.registers[0]
            clobber = trn.MoveOp.make_form(immediate=1, engine=op.form.engine)
            placement = trn.Placement(registers=(trn.Register(pair.number),))
            op.parent.insert_op_after(trn.MoveOp.new(clobber, op.site_attr, placement), op)


@pytest.mark.parametrize(
    ("stage", "plant", "code"),
    [
        ("final", drop_a_wait, "trn-race"),
        ("converted", overlap_tiles, "trn-overlap"),
        ("converted", clobber_a_register, "trn-register"),
    ],
)
def test_the_checker_and_the_generator_catch(stage, plant, code):
    passes = [(stage, PlantPass(plant))]
    for plan in draw_plans(30, 0):
        failure = failure_of(plan.source(), passes=passes, checked=False)
        if failure is not None and failure.kind == "other bits":
            break
    else:
        pytest.fail("no kernel gave other bits")
    case = load(plan.source())
    program = nki_compiler.compile(case.kernel, *case.arguments(), target=case.TARGET, lnc=case.LNC, passes=passes)
    assert {diagnostic.code for diagnostic in check_trn(program.module)} == {code}
    assert failure_of(plan.source()) is None
