"""The `verify-trn` pass, and the functions that run its checks from Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.diagnostics import Diagnostic, collecting, diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.module import device_of
from nki_compiler.dialects.trn import CoreOp, Instruction, cores_of
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.verify_trn.control_flow import ControlFlowGraph, first_difference
from nki_compiler.passes.verify_trn.happens_before import Segment, check_register_waits, check_transfers, needed_waits
from nki_compiler.passes.verify_trn.limits import check_limits
from nki_compiler.passes.verify_trn.overlaps import check_overlaps
from nki_compiler.passes.verify_trn.races import check_races
from nki_compiler.passes.verify_trn.reporting import FatalViolation, describe, violation
from nki_compiler.passes.verify_trn.sequencer_state import check_activation_tables, check_registers
from nki_compiler.target.devices import ENGINES, Device


@dataclass(frozen=True)
class VerifyTrnPass(KernelPass):
    """Prove that a finished `trn` module respects the hardware's limits, and gives one result in every legal order.

    The pass does not change the module. Without its wait, this copy would be reported as a race with the memset:

        trn.memset(dst = t0 ...) {engine = vector} update S6
        trn.tensor_copy(dst = t1 ..., src = t0 ...) {engine = scalar} wait S6 >= 1

    Races between the two cores on shared HBM come from the kernel, not from lowering. The sanitizer detects those.
    """

    name = "verify-trn"

    def run(self, module: ModuleOp, device: Device) -> None:
        for core, cfg in _check_loadable(module, device):
            try:
                _report_all(_check_core(core, cfg))
            except FatalViolation as error:
                report(error.diagnostic)


def report_unloadable(module: ModuleOp) -> None:
    """Report only the errors that prevent a module from running. A race is not one, so its effect can be observed."""
    _check_loadable(module, device_of(module))


def check_trn(module: ModuleOp, allowed: frozenset[str] | None = None) -> list[Diagnostic]:
    """Return the diagnostics of `verify-trn` for a module, which must pass `module.verify()`.

    Its instructions may break those of the `allowed` rules with which a kernel can be lowered.
    """
    with collecting(allowed) as found:
        VerifyTrnPass().run(module, device_of(module))
    return found


def implied_waits(module: ModuleOp) -> list[Instruction]:
    """Return the instructions whose wait is redundant on every path. The module must pass `check_trn`."""
    implied = []
    for core in cores_of(module):
        streams = core.streams()
        needed = {op for _, segment in _segments(ControlFlowGraph.of(streams)) for op in needed_waits(segment)}
        implied += [op for ops in streams.values() for op in ops if op.get("wait") and op not in needed]
    return implied


def _check_loadable(module: ModuleOp, device: Device) -> list[tuple[CoreOp, ControlFlowGraph]]:
    """Check structure, hardware limits and control flow. Return the cores that pass, each with its graph."""
    cores = []
    for core in cores_of(module):
        try:
            if not (_report_all(_check_structure(core)) or _report_all(check_limits(core, device))):
                cores.append((core, ControlFlowGraph.of(core.streams())))
        except FatalViolation as error:
            report(error.diagnostic)
    for (core, cfg), (other_core, other_cfg) in permutations(cores, 2):
        if (block := first_difference(cfg.terminators, other_cfg.terminators)) is not None:
            report(violation("trn-control-flow", cfg.last_op(block), "has no match on the other core"))
        if _argument_layout(core) != _argument_layout(other_core):
            report(diagnose("trn-address", core.site, "the two cores differ in the types or addresses of arguments"))
    return cores


def _argument_layout(core: CoreOp) -> list[tuple[nki.Buffer, int]]:
    return [(tensor.buffer, tensor.address) for tensor in core.tensors if tensor.role == "argument"]


def _report_all(diagnostics: Iterator[Diagnostic]) -> bool:
    """Report the diagnostics, and return whether there were any. They stay errors even if they are allowed."""
    found = False
    for diagnostic in diagnostics:
        report(diagnostic, is_defined=False)
        found = True
    return found


def _check_structure(core: CoreOp) -> Iterator[Diagnostic]:
    if not core.has_streams:
        yield diagnose("trn-control-flow", core.site, "the core is not yet split into five streams")
        return
    streams = core.streams()
    returns = [op for ops in streams.values() for op in ops if nki.ReturnOp.matches(op.form)]
    if not returns or returns != streams["sync"][-1:]:
        yield diagnose("trn-control-flow", core.site, "a core needs one trn.return, at the end of its sync stream")


def _segments(cfg: ControlFlowGraph) -> Iterator[tuple[Sequence[int], Segment]]:
    """Yield each barrier-to-barrier segment, with the path of blocks that it consists of."""
    for path in cfg.segment_paths():
        streams = {engine: [op for block in path for op in cfg.blocks[block][engine]] for engine in ENGINES}
        yield path, Segment.of(streams)


def _check_core(core: CoreOp, cfg: ControlFlowGraph) -> Iterator[Diagnostic]:
    for engine in ENGINES:
        yield from check_registers(cfg, engine)
    yield from check_activation_tables(cfg)
    block_of = {op: index for index, block in enumerate(cfg.blocks) for ops in block.values() for op in ops}
    schedule: list[list[Instruction]] = [[] for _ in cfg.blocks]
    for path, segment in _segments(cfg):
        yield from check_transfers(segment)
        yield from check_register_waits(segment)
        yield from check_races(segment, core.tensors)
        for block in path:
            schedule[block] = []
        for node in segment.nodes:
            schedule[block_of[node.op]].append(node.op)
            if node.awaited is not None and block_of[node.awaited.op] == block_of[node.op]:
                yield from _check_order(node.awaited.op, node.op)
    for stream in core.streams().values():
        for earlier, later in pairwise(stream):
            yield from _check_order(earlier, later)
    yield from check_overlaps(cfg, schedule, core.tensors)


def _check_order(earlier: Instruction, later: Instruction) -> Iterator[Diagnostic]:
    """Check that `order` agrees with a dependence, because the machine's fast path follows it and ignores the waits."""
    first, second = earlier.get("order"), later.get("order")
    if first is not None and second is not None and first >= second:
        yield violation("trn-order", later, f"must come after {describe(earlier)}")
