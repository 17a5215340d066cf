"""A tile's values while its kernel is still being traced, for `print`, a debugger and `assert`."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.diagnostics import CompileError, DeviceError
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.dialects.nki import (
    MEETING_OPS,
    DevicePrintOp,
    ReturnOp,
    cores_of,
)
from nki_compiler.dialects.snapshot import Snapshot
from nki_compiler.tracer.context.recorder import Recorder, active_recorder
from nki_compiler.tracer.emission.emit import record
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.views.view import View


def _obstacle(tensor: View, recorder: Recorder | None) -> str | None:
    """Why the tensor has no one value at this point of the trace."""
    if recorder is None or recorder.peek is None or tensor.storage.owner is not recorder:
        return "they are known only under nki.simulate, while the kernel is traced"
    if recorder.loop_depth:
        return "they differ from one trip of the device loop to the next"
    if recorder.cores > 1 and any(type(op) in MEETING_OPS for op in all_ops_of(recorder.block)):
        return "they may depend on the other core"
    return None


def values_of(tensor: View) -> np.ndarray[Any, Any]:
    """Run the trace so far. Raises TypeError where that cannot give the values."""
    recorder = active_recorder()
    if obstacle := _obstacle(tensor, recorder):
        message = f"Python cannot read the values of {tensor.describe()}: {obstacle}"
        help = "to see values as the kernel runs, use nl.device_print"
        raise with_diagnostic(TypeError(message), "runtime-value-in-python", help)
    assert recorder is not None and recorder.peek is not None
    return recorder.peek(_module_returning(tensor, recorder))


def truth_of(tensor: View) -> bool:
    """Kernels write `if bias:` to ask whether an argument was given, and `assert nl.equal(a, b)` to test values.

    So only a condition has the truth of its values, and every other tensor is true.
    """
    recorder = active_recorder()
    if recorder is None or not tensor.storage.is_condition:
        return True
    if obstacle := _obstacle(tensor, recorder):
        message = f"{tensor.describe()} counts as true here, whatever its values: {obstacle}"
        recorder.report("tile-as-condition", message)
        return True
    if not (truth := bool(np.all(values_of(tensor) != 0))):
        message = f"{tensor.describe()} holds a zero, so it is false here; outside nki.simulate it counts as true"
        recorder.report("tile-as-condition", message)
    return truth


def shown(tensor: View) -> str:
    """The tensor's description, and its values where they can be had."""
    name = f", name={tensor.name!r}" if tensor.name else ""
    head = f"NkiTensor(shape={tensor.shape}, dtype={tensor.dtype}, buffer={tensor.buffer}{name})"
    try:
        return f"{head}\n{values_of(tensor)}"
    except (TypeError, CompileError, DeviceError):  # a fault of the trace so far is reported when the trace ends
        return head


def _module_returning(tensor: View, recorder: Recorder) -> ModuleOp:
    """A copy of this core's trace that ends by returning the tensor. The trace itself is left as it was."""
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
        assert op.parent is not None
        op.parent.erase_op(op, safe_erase=False)
    return module
