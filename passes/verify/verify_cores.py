"""Rules of the kernel as a whole: its cores, and what it gives back."""

from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of
from nki_compiler.passes.analysis.scalars import literal_of
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.verify.messages import described, listed, name_of, other_target
from nki_compiler.passes.verify.walking import instructions_of, is_complete
from nki_compiler.target.devices import DEVICES, Device


@dataclass(frozen=True)
class VerifyCoresPass(KernelPass):
    """Check that the cores fit the target and each other, and that the kernel has an output.

    nki.core { nki.for ... }        error: the other core has no such loop
    nki.core { }
    """

    name = "verify-cores"

    def run(self, module: ModuleOp, device: Device) -> None:
        cores = nki.cores_of(module)
        if len(cores) > device.max_cores:
            able = [other for other in DEVICES if other.max_cores >= len(cores)]
            message = f"the kernel is launched on {len(cores)} cores, but {device} gives it {device.max_cores}"
            report(
                diagnose("too-many-cores", cores[0].site, message, help=other_target(device, able[0]) if able else None)
            )
        if cores and all(map(is_complete, cores)):
            for core in cores if device.max_cores > 1 else ():
                for op in all_ops_of(core.block):
                    if type(op) in nki.MEETING_OPS:
                        _check_meeting(op, len(cores))
            _check_output(cores)
            for other in cores[1:]:
                _check_loops(cores[0].block, other.block)
                _check_shared(cores[0], other)


def _check_meeting(op: nki.Instruction, cores: int) -> None:
    if cores == 1:
        report(diagnose("needs-two-cores", op.site, f"{op.kind()} needs two cores, but the kernel runs on one"))
    elif type(op) is nki.CoreBarrierOp and op.form["data"].memory == "sbuf":
        message = f"core_barrier: data {name_of(op.buffers[0])} is in SBUF, which the other core cannot see"
        report(diagnose("barrier-on-tile", op.site, message, notes=[described(op.buffers[0])]))


def _check_output(cores: list[nki.CoreOp]) -> None:
    end: Any = cores[0].block.last_op
    for result in end.buffers if len(cores) > 1 else ():
        if nki.buffer_of(result).memory == "private_hbm":
            message = f"the result {name_of(result)} is in private HBM, of which each core has its own"
            report(diagnose("private-result", end.site, message, notes=[described(result)]))
    if end.buffers or any(map(_writes_an_argument, cores)):
        return
    arguments = [name_of(op.results[0]) for op in ops_of(cores[0].block) if type(op) is nki.ArgumentOp]
    unwritten = f"does not write {listed(arguments)}" if arguments else "has no argument to write"
    report(diagnose("no-output", cores[0].site, f"the kernel returns no tensor and {unwritten}"))


def _writes_an_argument(core: nki.CoreOp) -> bool:
    return any(
        is_written and type(buffer.owner) is nki.ArgumentOp
        for op, form in instructions_of(core.block)
        if type(op) is not nki.CoreBarrierOp
        for is_written, buffer in zip(form.written, operands_of(op))
    )


def _constant_trips(loop: Any) -> int | None:
    if type(loop) is not nki.ForOp or loop.step < 1:
        return None
    lower, upper = map(literal_of, operands_of(loop))
    return None if lower is None or upper is None else max(0, -((lower - upper) // loop.step))


def _check_loops(first: Block, second: Block) -> None:
    """Report the first difference only: the loops behind it pair up by chance."""
    loops = [[op for op in ops_of(block) if type(op) in nki.LOOP_OPS] for block in (first, second)]
    if len(loops[0]) != len(loops[1]):
        core = int(len(loops[1]) > len(loops[0]))
        unmatched = Counter(op.site for op in loops[core]) - Counter(op.site for op in loops[1 - core])
        message = f"core 0 has {len(loops[0])} device loops at this level and core 1 has {len(loops[1])}"
        report(diagnose("core-loops-differ", next(iter(unmatched)), f"only core {core} runs this loop: {message}"))
        return
    for mine, theirs in zip(*loops):
        trips = _constant_trips(mine), _constant_trips(theirs)
        if type(mine) is not type(theirs):
            one, other = ("`fori_loop`" if type(loop) is nki.ForOp else "`while_loop`" for loop in (mine, theirs))
            message = f"core 0 runs a {one} here, where core 1 runs the {other} at {theirs.site}"
            report(diagnose("core-loops-differ", mine.site, message))
        elif None not in trips and trips[0] != trips[1]:
            message = f"core 0 takes {trips[0]} trips of this loop, and core 1 takes {trips[1]}"
            report(diagnose("core-loops-differ", mine.site, message))
        else:
            _check_loops(mine.block, theirs.block)


def _shared_tensors(core: nki.CoreOp) -> dict[str | None, list[Any]]:
    """Those that pair up with the other core's by their order: the arguments, and the allocations of each name."""
    families: dict[str | None, list[Any]] = {}
    for op in all_ops_of(core.block):
        is_shared = type(op) in nki.BUFFER_OPS and nki.buffer_of(op.results[0]).memory == "shared_hbm"
        if is_shared and "pinned" not in op.properties and "contents" not in op.properties:
            families.setdefault(None if type(op) is nki.ArgumentOp else op.get("name", ""), []).append(op)
    return families


def _check_shared(first: nki.CoreOp, second: nki.CoreOp) -> None:
    ours, theirs = _shared_tensors(first), _shared_tensors(second)
    if any(not (a and b and a.buffer == b.buffer) for a, b in zip_longest(ours.pop(None, ()), theirs.get(None, ()))):
        report(diagnose("malformed-ir", second.site, "the cores must list the same arguments"))
    for name, tensors in ours.items():
        for mine, other in zip(tensors, theirs.get(name, ())):
            if mine.buffer != other.buffer:
                notes = [f"on core {core}, {described(op.results[0])}" for core, op in enumerate((mine, other))]
                message = (
                    f"the cores allocate the shared tensor {name_of(mine.results[0])} with different shapes or dtypes"
                )
                report(diagnose("core-tensors-differ", other.site, message, notes=notes))
                break
