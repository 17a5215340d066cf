"""The verify-trn pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.diagnostics import Diagnostic, collecting, diagnose, report
from nki_compiler.dialects.module import device_of
from nki_compiler.dialects.trn import CoreOp, Instruction, cores_of
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.verify_trn.control_flow import Flow, first_difference
from nki_compiler.passes.verify_trn.happens_before import Epoch, check_register_waits, check_transfers, needed_waits
from nki_compiler.passes.verify_trn.limits import check_limits
from nki_compiler.passes.verify_trn.overlaps import check_overlaps
from nki_compiler.passes.verify_trn.races import check_races
from nki_compiler.passes.verify_trn.reporting import Unprovable, finding, named
from nki_compiler.passes.verify_trn.sequencer_state import check_registers, check_tables
from nki_compiler.target.devices import ENGINES, Device


@dataclass(frozen=True)
class VerifyTrnPass(KernelPass):
    """Prove that a finished `trn` module keeps the hardware's limits, and has one result in every legal order.

    It changes nothing. Without its wait, the copy here would be reported as a race with the memset:

        trn.memset(dst = t0 ...) {engine = vector} update S6
        trn.tensor_copy(dst = t1 ..., src = t0 ...) {engine = scalar} wait S6 >= 1

    What the two cores do to shared HBM is the kernel's own business, and the sanitizer's to judge.
    """

    name = "verify-trn"

    def run(self, module: ModuleOp, device: Device) -> None:
        for core, flow in _loadable(module, device):
            try:
                _report(_check_core(core, flow))
            except Unprovable as fault:
                report(fault.diagnostic)


def report_unloadable(module: ModuleOp) -> None:
    """Report only what keeps a module from running at all. One with a race does run, and can be seen to go wrong."""
    _loadable(module, device_of(module))


def check_trn(module: ModuleOp) -> list[Diagnostic]:
    """Every fault of a module that passes `module.verify()`."""
    with collecting() as found:
        VerifyTrnPass().run(module, device_of(module))
    return found


def implied_waits(module: ModuleOp) -> list[Instruction]:
    """The instructions of a sound module whose wait other waits imply, on every path."""
    implied = []
    for core in cores_of(module):
        streams = core.streams()
        needed = {op for _, epoch in _epochs(Flow.of(streams)) for op in needed_waits(epoch)}
        implied += [op for ops in streams.values() for op in ops if op.get("wait") and op not in needed]
    return implied


def _loadable(module: ModuleOp, device: Device) -> list[tuple[CoreOp, Flow]]:
    """The cores that keep the hardware's limits and have one control flow. The faults of the others are reported."""
    cores = []
    for core in cores_of(module):
        try:
            if not (_report(_check_shape(core)) or _report(check_limits(core, device))):
                cores.append((core, Flow.of(core.streams())))
        except Unprovable as fault:
            report(fault.diagnostic)
    for (first, one), (second, other) in permutations(cores, 2):
        if (block := first_difference(one.outline, other.outline)) is not None:
            report(finding("trn-control-flow", one.last_op(block), "has no match on the other core"))
        if _arguments(first) != _arguments(second):
            report(diagnose("trn-address", first.site, "the two cores differ in the types or addresses of arguments"))
    return cores


def _arguments(core: CoreOp) -> list[tuple[object, int]]:
    return [(tensor.buffer, tensor.address) for tensor in core.tensors if tensor.role == "argument"]


def _report(diagnostics: Iterator[Diagnostic]) -> bool:
    found = False
    for diagnostic in diagnostics:
        report(diagnostic)
        found = True
    return found


def _check_shape(core: CoreOp) -> Iterator[Diagnostic]:
    if not core.has_streams:
        yield diagnose("trn-control-flow", core.site, "the core is not yet split into five streams")
        return
    streams = core.streams()
    returns = [op for ops in streams.values() for op in ops if op.form.kind == "return"]
    if not returns or returns != streams["sync"][-1:]:
        yield diagnose("trn-control-flow", core.site, "a core needs one trn.return, at the end of its sync stream")


def _epochs(flow: Flow) -> Iterator[tuple[Sequence[int], Epoch]]:
    for path in flow.epochs():
        yield (
            path,
            Epoch.of({engine: [op for block in path for op in flow.blocks[block][engine]] for engine in ENGINES}),
        )


def _check_core(core: CoreOp, flow: Flow) -> Iterator[Diagnostic]:
    for engine in ENGINES:
        yield from check_registers(flow, engine)
    yield from check_tables(flow)
    block_of = {op: index for index, block in enumerate(flow.blocks) for ops in block.values() for op in ops}
    schedule: list[list[Instruction]] = [[] for _ in flow.blocks]
    for path, epoch in _epochs(flow):
        yield from check_transfers(epoch)
        yield from check_register_waits(epoch)
        yield from check_races(epoch, core.tensors)
        for block in path:
            schedule[block] = []
        for step in epoch.steps:
            schedule[block_of[step.op]].append(step.op)
            if step.awaited is not None and block_of[step.awaited.op] == block_of[step.op]:
                yield from _check_order(step.awaited.op, step.op)
    for stream in core.streams().values():
        for earlier, later in pairwise(stream):
            yield from _check_order(earlier, later)
    yield from check_overlaps(flow, schedule, core.tensors)


def _check_order(earlier: Instruction, later: Instruction) -> Iterator[Diagnostic]:
    """A plain run follows `order` and not the waits, so the two must agree."""
    first, second = earlier.get("order"), later.get("order")
    if first is not None and second is not None and first >= second:
        yield finding("trn-order", later, f"must come after {named(earlier)}")
