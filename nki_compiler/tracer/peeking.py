"""A tile's values while its kernel is still being traced, for `print`, a debugger and `assert`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.diagnostics import CompileError, DeviceError
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.dialects.nki import CoreBarrierOp, DevicePrintOp, ReturnOp, SendrecvComputeOp, SendrecvOp, cores_of
from nki_compiler.dialects.snapshot import Snapshot
from nki_compiler.tracer.failures import coded
from nki_compiler.tracer.recorder import Recorder, active_recorder

if TYPE_CHECKING:
    from nki_compiler.tracer.tensor import NkiTensor

_MEETINGS = (SendrecvOp, SendrecvComputeOp, CoreBarrierOp)


def values_of(tensor: NkiTensor) -> np.ndarray[Any, Any]:
    """Run the trace so far. Raises TypeError where the tensor has no one value yet."""
    recorder = active_recorder()
    if recorder is None or recorder.peek is None or tensor.storage.owner is not recorder:
        reason = "they are known only under nki.simulate, while the kernel is traced"
    elif recorder.loop_depth:
        reason = "they differ from one trip of the device loop to the next"
    elif any(type(op) in _MEETINGS for op in all_ops_of(recorder.block)):
        reason = "they depend on the other core"
    else:
        return recorder.peek(_module_returning(tensor, recorder))
    message = f"Python cannot read the values of {tensor.describe()}: {reason}"
    help = "to test for a missing tensor write `is None`; to see values as the kernel runs, use nl.device_print"
    raise coded(TypeError(message), "runtime-value-in-python", help)


def truth_of(tensor: NkiTensor) -> bool:
    return bool(np.all(values_of(tensor) != 0))


def shown(tensor: NkiTensor) -> str:
    """The tensor's description, and its values where they can be had."""
    name = f", name={tensor.name!r}" if tensor.name else ""
    head = f"NkiTensor(shape={tensor.shape}, dtype={tensor.dtype}, buffer={tensor.buffer}{name})"
    try:
        return f"{head}\n{values_of(tensor)}"
    except (TypeError, CompileError, DeviceError):  # a fault of the trace so far is reported when the trace ends
        return head


def _module_returning(tensor: NkiTensor, recorder: Recorder) -> ModuleOp:
    """A copy of this core's trace that ends by returning the tensor. The trace itself is left as it was."""
    from nki_compiler.tracer.emit import record

    block, last, count, in_order = recorder.block, recorder.block.last_op, recorder.count, recorder.in_order
    recorder.in_order = None
    try:
        record(ReturnOp, None, {"result": tensor})
        module = Snapshot(recorder.module).restore()
    finally:
        while (added := block.last_op) is not last and added is not None:
            block.erase_op(added)
        recorder.count, recorder.in_order = count, in_order
    *others, core = cores_of(module)
    for op in (*others, *(op for op in all_ops_of(core.block) if type(op) is DevicePrintOp)):
        op.detach()
        op.erase(safe_erase=False)
    return module
