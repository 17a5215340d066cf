"""The `verify-hbm-tensors` pass, which checks a kernel's arguments, results, scratch tensors and constants."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from nki_compiler.diagnostics import Site, diagnose, report, variable_for
from nki_compiler.dialects import nki
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.verify.messages import name_of
from nki_compiler.target.devices import Ability, Device
from nki_compiler.target.dtypes import BOOL, FLOAT8_E4M3FN


class VerifyHbmTensorsPass(KernelPass):
    """Check each tensor in HBM against the limits of its role in the kernel.

    %0 = nki.alloc shared_hbm f32[4, 8]
    nki.return(result = %0 ...)        warning: nothing stores to it
    """

    name = "verify-hbm-tensors"

    def run(self, module: ModuleOp, device: Device) -> None:
        cores = nki.cores_of(module)
        shared = [[op for op, buffer in nki.buffers_of(core.block) if buffer.memory == "shared_hbm"] for core in cores]
        for op in shared[0] if cores else ():
            _check_dtype(op, device)
        returns = [end for core in cores if type(end := core.block.last_op) is nki.ReturnOp]
        if not cores or len(returns) < len(cores):
            return  # An exception interrupted the trace, so the checks below would report what it never reached.
        for results in zip(*(end.buffers for end in returns)):
            _check_result(results, returns[0].site)
        if Ability.SHARED_SCRATCH not in device.abilities:
            for op in shared[0]:
                if _is_blank(op) and op.result not in returns[0].buffers and _is_written(op.result):
                    message = f"{name_of(op.result)} is in shared HBM on {device}, but the kernel does not return it"
                    report(diagnose("shared-scratch", variable_for(op.site, returns[0].site)[1], message))
        for others in shared[1:]:
            _check_constants_match(shared[0], others)


def _check_dtype(op: nki.BufferOp, device: Device) -> None:
    dtype = op.buffer.dtype
    if type(op) is nki.ArgumentOp and dtype is FLOAT8_E4M3FN and Ability.OCP_FLOAT8 not in device.abilities:
        message = f"the argument {name_of(op.result)} is {dtype}, which {device} does not have"
        report(diagnose("e4m3fn-before-trn3", op.site, message))
    elif "contents" in op.properties and (dtype is BOOL or dtype.size > 4):
        message = f"the constant {name_of(op.result)} is {dtype}, which `nl.shared_constant` does not support"
        help = f"convert the array first, with `.astype(np.{'uint8' if dtype is BOOL else 'int32'})`"
        report(diagnose("operand-dtype", op.site, message, help=help))


def _is_blank(op: object) -> bool:
    """Whether an op allocates a tensor that holds data only once an instruction writes it."""
    return type(op) is nki.AllocOp and "contents" not in op.properties and "pinned" not in op.properties


def _is_written(buffer: SSAValue) -> bool:
    return any(
        nki.is_instruction(op := use.operation) and op.form.written[use.index] and type(op) is not nki.CoreBarrierOp
        for use in buffer.uses
    )


def _check_result(results: tuple[SSAValue, ...], end: Site) -> None:
    """Check one result of the kernel, given the tensor that each core returns for it at `end`."""
    op = results[0].owner
    if not isinstance(op, nki.AllocOp) or op.buffer.on_chip:
        return
    if _is_blank(op) and not any(map(_is_written, results)):
        code, problem = "unwritten-result", "but never stores to it"
    elif op.buffer.memory == "private_hbm" and len(results) == 1:
        code, problem = "private-result-one-core", "which is in private HBM"
    else:
        return
    report(diagnose(code, variable_for(op.site, end)[1], f"the kernel returns {name_of(op.result, end)}, {problem}"))


def _check_constants_match(first: list[nki.BufferOp], second: list[nki.BufferOp]) -> None:
    """Check the constants that both cores create at one source location, paired in their order there."""
    pending: dict[object, list[nki.BufferOp]] = {}
    for op in first:
        if "contents" in op.properties:
            pending.setdefault(op.site, []).append(op)
    for op in second:
        if "contents" in op.properties and pending.get(op.site):
            peer = pending[op.site].pop(0)
            if (op.buffer, op.properties["contents"]) != (peer.buffer, peer.properties["contents"]):
                message = f"the shared constant {name_of(op.result)} holds other data on core 1 than on core 0"
                report(diagnose("core-constants-differ", op.site, message))
