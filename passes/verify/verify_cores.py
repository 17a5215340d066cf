"""The `verify-cores` pass, which checks the kernel as a whole: its cores and its outputs."""

from collections import Counter
from itertools import zip_longest

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import BodyOp
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of, ops_of_type
from nki_compiler.dialects.module import ranks_of
from nki_compiler.dialects.traits import Exchange
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.verify.messages import describe_buffer, listed, name_of, other_target_help
from nki_compiler.target.devices import DEVICES, Device


class VerifyCoresPass(KernelPass):
    """Check that the target has enough cores, that the cores agree with each other, and that the kernel has an output.

    nki.core { nki.for ... }        error: the other core has no such loop
    nki.core { }
    """

    name = "verify-cores"

    def run(self, module: ModuleOp, device: Device) -> None:
        cores = nki.cores_of(module)
        if len(cores) > device.max_cores:
            capable = [other for other in DEVICES if other.max_cores >= len(cores)]
            message = f"the kernel is launched on {len(cores)} cores, but {device} gives it {device.max_cores}"
            help = other_target_help(device, capable[0]) if capable else None
            report(diagnose("too-many-cores", cores[0].site, message, help=help))
        returns = [end for core in cores if type(end := core.block.last_op) is nki.ReturnOp]
        if not cores or len(returns) < len(cores):
            return  # An exception interrupted the trace, so the checks below would report what it never reached.
        for core in cores if device.max_cores > 1 else ():
            rendezvous = ops_of_type(all_ops_of(core.block), nki.RENDEZVOUS_OPS)
            is_alone = bool(rendezvous) and len(cores) == 1 and not _uses_ranks(module, core)
            for op in rendezvous:
                _check_rendezvous(op, len(cores), is_alone)
        _check_outputs(cores, returns[0])
        for other in cores[1:]:
            _check_loops_match(cores[0].block, other.block)
            _check_shared_tensors_match(cores[0], other)


def _uses_ranks(module: ModuleOp, core: nki.CoreOp) -> bool:
    return (ranks_of(module) or 1) > 1 or any(type(op) is nki.RankIdOp for op in all_ops_of(core.block))


def _check_rendezvous(op: nki.Instruction, core_count: int, is_alone: bool) -> None:
    if core_count == 1 and op.has_trait(Exchange):
        report(diagnose("needs-two-cores", op.site, f"{op.kind()} needs two cores, but the kernel runs on one"))
    elif type(op) is nki.CoreBarrierOp and op.data.access.memory == "sbuf":
        message = f"core_barrier: data {name_of(op.data.buffer)} is in SBUF, which the other core cannot see"
        report(diagnose("barrier-on-tile", op.site, message, notes=[describe_buffer(op.data.buffer)]))
    elif is_alone and type(op) is nki.CoreBarrierOp:
        report(diagnose("barrier-on-one-core", op.site, "core_barrier is called in a kernel that runs on one core"))


def _check_outputs(cores: list[nki.CoreOp], end: nki.ReturnOp) -> None:
    for result in end.buffers if len(cores) > 1 else ():
        if nki.buffer_of(result).memory == "private_hbm":
            message = f"the result {name_of(result)} is in private HBM, of which each core has its own"
            report(diagnose("private-result", end.site, message, notes=[describe_buffer(result)]))
    if end.buffers or any(map(_writes_an_argument, cores)):
        return
    arguments = [name_of(op.result) for op in ops_of(cores[0].block) if type(op) is nki.ArgumentOp]
    unwritten = f"does not write {listed(arguments)}" if arguments else "has no argument to write"
    report(diagnose("no-output", cores[0].site, f"the kernel returns no tensor and {unwritten}"))


def _writes_an_argument(core: nki.CoreOp) -> bool:
    return any(
        is_written and type(buffer.owner) is nki.ArgumentOp
        for op in nki.instructions_of(core.block)
        if type(op) is not nki.CoreBarrierOp  # It is ordered as a write, but changes no data.
        for is_written, buffer in zip(op.form.written, operands_of(op))
    )


def _constant_trip_count(loop: BodyOp) -> int | None:
    if type(loop) is not nki.ForOp or loop.step < 1:
        return None
    lower, upper = nki.literal_of(loop.lower), nki.literal_of(loop.upper)
    return None if lower is None or upper is None else max(0, -((lower - upper) // loop.step))


def _check_loops_match(first: Block, second: Block) -> None:
    """Check that two cores have the same loop nest. If the numbers of loops differ, the loops are not compared."""
    loops = [ops_of_type(ops_of(block), nki.LOOP_OPS) for block in (first, second)]
    if len(loops[0]) != len(loops[1]):
        core = int(len(loops[1]) > len(loops[0]))
        unmatched = Counter(op.site for op in loops[core]) - Counter(op.site for op in loops[1 - core])
        message = f"core 0 has {len(loops[0])} device loops at this level and core 1 has {len(loops[1])}"
        report(diagnose("core-loops-differ", next(iter(unmatched)), f"only core {core} runs this loop: {message}"))
        return
    for loop, peer in zip(*loops):
        trips = _constant_trip_count(loop), _constant_trip_count(peer)
        if type(loop) is not type(peer):
            one, other = ("`fori_loop`" if type(op) is nki.ForOp else "`while_loop`" for op in (loop, peer))
            message = f"core 0 runs a {one} here, where core 1 runs the {other} at {peer.site}"
            report(diagnose("core-loops-differ", loop.site, message))
        elif None not in trips and trips[0] != trips[1]:
            message = f"core 0 takes {trips[0]} trips of this loop, and core 1 takes {trips[1]}"
            report(diagnose("core-loops-differ", loop.site, message))
        else:
            _check_loops_match(loop.block, peer.block)


def _shared_tensors(core: nki.CoreOp) -> dict[str | None, list[nki.BufferOp]]:
    """The tensors in shared HBM by name, with the arguments under None. The cores match each list by position."""
    by_name: dict[str | None, list[nki.BufferOp]] = {}
    for op, buffer in nki.buffers_of(core.block):
        if buffer.memory == "shared_hbm" and "pinned" not in op.properties and "contents" not in op.properties:
            by_name.setdefault(None if type(op) is nki.ArgumentOp else op.get("name", ""), []).append(op)
    return by_name


def _check_shared_tensors_match(first: nki.CoreOp, second: nki.CoreOp) -> None:
    tensors, peers = _shared_tensors(first), _shared_tensors(second)
    if any(not (a and b and a.buffer == b.buffer) for a, b in zip_longest(tensors.pop(None, ()), peers.get(None, ()))):
        report(diagnose("malformed-ir", second.site, "the cores must list the same arguments"))
    for name, allocations in tensors.items():
        for alloc, peer in zip(allocations, peers.get(name, ())):
            if alloc.buffer != peer.buffer:
                notes = [f"on core {core}, {describe_buffer(op.result)}" for core, op in enumerate((alloc, peer))]
                message = (
                    f"the cores allocate the shared tensor {name_of(alloc.result)} with different shapes or dtypes"
                )
                report(diagnose("core-tensors-differ", peer.site, message, notes=notes))
                break
