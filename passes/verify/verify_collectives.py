"""The `verify-collectives` pass, which checks collectives against the launch: its ranks, its cores and its device."""

import os
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import blocks_of, ops_of
from nki_compiler.dialects.module import ranks_of
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.verify.messages import describe_buffer, name_of
from nki_compiler.passes.verify.rules import Finding
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Form
from nki_compiler.target.topology import (
    NODE_CHANNELS,
    OTHER_CHANNELS,
    TOPOLOGIES,
    RankList,
    describe_ranks,
    rank_lists_of,
)


class _Launch(NamedTuple):
    device: Device
    ranks: int
    lnc: int


class VerifyCollectivesPass(KernelPass):
    """Check each collective's ranks and tensors, that the cores make the same calls, and that prepares are triggered.

    nki.all_reduce(dsts = %b ..., srcs = %a ...) {replica_group = [[0, 2]], op = add}     error: rank 1 is in no list
    """

    name = "verify-collectives"

    def run(self, module: ModuleOp, device: Device) -> None:
        if (ranks := ranks_of(module)) is None:
            return
        cores = nki.cores_of(module)
        launch, findings = _Launch(device, ranks, len(cores)), dict[Form, list[Finding]]()
        calls = [nki.instructions_where(core.block, rank_lists_of) for core in cores]
        ends = [end for core in cores if type(end := core.block.last_op) is nki.ReturnOp]
        results = {buffer for end in ends for buffer in end.buffers}
        for op in (op for ops in calls for op in ops):
            if op.form not in findings:
                findings[op.form] = list(_launch_findings(op.form, launch))
            for code, message, help in findings[op.form]:
                report(diagnose(code, op.site, f"{op.kind()}: {message}", help=help))
            _check_buffers(op, results)
            if device.has_loop_collective_faults and op.form.accesses and type(op.parent_op()) is not nki.CoreOp:
                report(diagnose("collective-in-loop", op.site, f"{op.kind()} is in a device loop on {device}"))
        if len(ends) == len(cores):  # Otherwise an exception interrupted the trace.
            for core, own in zip(cores, calls):
                for block in blocks_of(core) if nki.instructions_where(core.block, _is_paired) else ():
                    _check_triggers(block)
                _check_same_calls(calls[0], own)


def _launch_findings(form: Form, launch: _Launch) -> Iterator[Finding]:
    lists = [ranks for ranks in rank_lists_of(form) if ranks]
    named, world = (
        {rank for ranks in lists for rank in ranks},
        f"the kernel runs on {describe_ranks(range(launch.ranks))}",
    )
    if beyond := [rank for rank in named if rank >= launch.ranks]:
        help = "launch more ranks: with `--ranks`, with `compile(..., ranks=N)`, or for `nki.simulate` with torchrun"
        yield Finding("replica-group", f"the call names {describe_ranks(beyond)}, but {world}", help)
    elif "replica_group" in form.options and named and (absent := set(range(launch.ranks)) - named):
        yield Finding("replica-group", f"no list of the replica group holds {describe_ranks(absent)}, but {world}")
    if not nki.TriggerInstruction.matches(form):  # Its prepare has the same group.
        yield from next(filter(None, (list(_topology_findings(form, ranks, launch)) for ranks in lists)), ())
    if launch.lnc == 1 and (nki.AllReduceOp.matches(form) or nki.AllGatherOp.matches(form)):
        if form["srcs"].memory == "shared_hbm":
            yield Finding("collective-shared-hbm", "at LNC 1 the sources should be in private HBM, not in shared HBM")
        elif form["dsts"].memory == "shared_hbm" and os.environ.get("NKI_LNC1_SHARED_HBM") != "1":
            yield Finding("collective-shared-hbm", "at LNC 1 a result in shared HBM needs NKI_LNC1_SHARED_HBM=1")
    elif nki.AllReduceOp.matches(form) and form["srcs"].memory == form["dsts"].memory == "private_hbm":
        yield Finding("collective-private-hbm", "at LNC 2 the tensors should be in shared HBM, not in private HBM")


def _topology_findings(form: Form, ranks: RankList, launch: _Launch) -> Iterator[Finding]:
    """Check that the interconnect can run an instruction on one list of ranks."""
    device, _, lnc = launch
    topology, these = TOPOLOGIES[device], describe_ranks(ranks)
    chips, per_chip = topology.chips_of(ranks, lnc), topology.ranks_per_chip(lnc)
    fills_chips, whole_chip = len(ranks) == per_chip * len(chips), f"{per_chip} ranks at LNC {lnc} on {device}"
    if nki.PrepareInstruction.matches(form) and topology.is_switched:
        help = f"call `{form.kind.removesuffix('_prepare')}`"
        yield Finding("collective-topology", f"{device} cannot split a collective into a prepare and a trigger", help)
    if nki.GatherVInstruction.matches(form):
        if len(chips) == 1 and not fills_chips:
            yield Finding("collective-topology", f"a list within one chip needs all its {whole_chip}, not only {these}")
    elif nki.VariableLengthInstruction.matches(form):
        if topology.is_switched and not (lnc == 2 and len(chips) > 1 and fills_chips):
            message = f"{device} needs LNC 2 and lists of two or more whole chips, but this has {these} at LNC {lnc}"
            yield Finding("collective-topology", message)
        elif (
            form.options["has_rdispls"] and not topology.is_switched and len(topology.nodes_of(ranks, lnc)) < len(ranks)
        ):
            message = f"on {device} `has_rdispls` needs each rank of a list on another node, but this has {these}"
            yield Finding("collective-topology", message, "leave out `has_rdispls`, and read the result in equal slots")
    elif nki.AllToAllOp.matches(form) and len(ranks) < per_chip:
        message = f"a list of {len(ranks)} may be too short: the vendor's tests use a whole chip, {whole_chip}"
        yield Finding("collective-reported-failure", message, "use lists of whole chips")
    elif nki.AllGatherOp.matches(form) and form["dsts"].on_chip and len(chips) == 2 and len(ranks) == per_chip > 2:
        message = f"{these} take part of two chips, and such a gather into SBUF failed on trn2"
        yield Finding("collective-reported-failure", message, "use lists of whole chips, or gather in HBM")
    channels = len(form.options.get("channel_ids", ())) or form.options.get("channel_id", 0) + 1
    limit = NODE_CHANNELS if len(chips) >= topology.chips_per_node else OTHER_CHANNELS
    if channels > limit:
        message = f"the call needs {channels} channels, but a ring of {these} has {limit} on {device}"
        yield Finding("collective-topology", message, f"use at most {limit} channels")


def _check_buffers(op: nki.Instruction, results: set[SSAValue]) -> None:
    for role, buffer in zip(op.form.roles, op.buffers):
        if role != "metadata_tensor" and (type(buffer.owner) is nki.ArgumentOp or buffer in results):
            what = "a result" if buffer in results else "an argument"
            message = f"{op.kind()}: {name_of(buffer, op.site)} in `{role}` is {what} of the kernel"
            report(diagnose("collective-on-kernel-tensor", op.site, message, notes=[describe_buffer(buffer, op.site)]))
        elif _is_unnamed_shared_tensor(buffer):
            message = f"{op.kind()}: {name_of(buffer, op.site)} is in shared HBM and has no `name=`"
            report(diagnose("collective-unnamed-tensor", op.site, message, notes=[describe_buffer(buffer, op.site)]))


def _is_unnamed_shared_tensor(buffer: SSAValue) -> bool:
    op = buffer.owner
    return type(op) is nki.AllocOp and op.buffer.memory == "shared_hbm" and not op.get("name")


def _is_paired(form: Form) -> bool:
    return nki.PrepareInstruction.matches(form) or nki.TriggerInstruction.matches(form)


def _check_triggers(block: Block) -> None:
    """Check that the prepares and the triggers of a block alternate, and that no prepare runs between a pair."""
    pending: nki.PrepareInstruction | None = None
    for top in ops_of(block):
        for op in nki.instructions_of(top.block) if nki.is_loop(top) else (top,):
            if isinstance(op, nki.PrepareInstruction) and pending:
                message = f"{op.kind()}: the prepare at {pending.site} has not been triggered yet"
                report(diagnose("collective-unpaired", op.site, message))
                return
        if isinstance(top, nki.PrepareInstruction):
            pending = top
        elif isinstance(top, nki.TriggerInstruction):
            if not (pending and nki.TRIGGERS[type(pending)] is type(top) and pending.form.options == top.form.options):
                message = f"{top.kind()}: no matching prepare is waiting for a trigger at this level of device loops"
                report(diagnose("collective-unpaired", top.site, message))
                return
            pending = None
    if pending:
        message = f"{pending.kind()}: no trigger follows at this level of device loops"
        report(diagnose("collective-unpaired", pending.site, message))


def _check_same_calls(first: Sequence[nki.Instruction], second: Sequence[nki.Instruction]) -> None:
    """Check that two cores call the same collectives on the same ranks and memories, in the same order."""

    def key(op: nki.Instruction | None) -> object:
        return op and (type(op), rank_lists_of(op.form), [access.memory for access in op.form.accesses])

    for one, other in zip_longest(*([op for op in ops if op.form.accesses] for ops in (first, second))):
        if key(one) != key(other):
            does = [f"calls {op.kind()} at {op.site}" if op else "has no further collective" for op in (one, other)]
            message = f"the cores do not make the same collective calls: core 0 {does[0]}, and core 1 {does[1]}"
            report(diagnose("collective-cores-differ", (one or other).site, message))
            return
