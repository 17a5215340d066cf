"""Reads a tensor's values while its kernel is being traced, for `print`, `assert` and debuggers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from nki_compiler.diagnostics import CompileError, DeviceError
from nki_compiler.dialects.building import all_ops_of, ops_of_type
from nki_compiler.dialects.nki import CollectiveInstruction, DevicePrintOp, RankInstruction, ReturnOp
from nki_compiler.dialects.traits import Rendezvous
from nki_compiler.tracer.context.recorder import Recorder, active_recorder
from nki_compiler.tracer.emission.emit import record
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.views.view import View


def _why_unreadable(tensor: View, recorder: Recorder | None) -> str | None:
    """Return the reason why the tensor's values cannot be read at this point of the trace, if there is one."""
    if recorder is None or recorder.peek is None or tensor.storage.owner is not recorder:
        return "they are known only under nki.simulate, while the kernel is traced"
    if recorder.loops:
        return "they differ from one trip of the device loop to the next"
    if any(CollectiveInstruction.matches(form) or RankInstruction.matches(form) for form in recorder.forms.values()):
        return "they may differ from rank to rank"
    if any(map(Rendezvous.of, recorder.forms.values())):
        return "they may depend on the other core"
    return None


def values_of(tensor: View) -> np.ndarray[Any, Any]:
    """Run the trace so far and return the tensor's values. Raises TypeError if they cannot be read here."""
    recorder = active_recorder()
    if reason := _why_unreadable(tensor, recorder):
        message = f"Python cannot read the values of {tensor.describe()}: {reason}"
        help = "to see values as the kernel runs, use nl.device_print; a tile in PSUM must first be copied to SBUF"
        raise with_diagnostic(TypeError(message), "runtime-value-in-python", help)
    assert recorder is not None and recorder.peek is not None
    return recorder.peek(_module_returning(tensor, recorder))


def truth_of(tensor: View) -> bool:
    """Implement `bool(tensor)`. Only the result of a comparison or logical function depends on its values.

    Every other tensor is true, because kernels write `if bias:` to ask whether an argument was given.
    """
    recorder = active_recorder()
    if recorder is None or not tensor.storage.is_condition:
        return True
    if reason := _why_unreadable(tensor, recorder):
        message = f"{tensor.describe()} counts as true here, whatever its values: {reason}"
        recorder.report("tile-as-condition", message)
        return True
    if not (truth := bool(np.all(values_of(tensor) != 0))):
        message = f"{tensor.describe()} holds a zero, so it is false here; outside nki.simulate it counts as true"
        recorder.report("tile-as-condition", message)
    return truth


def format_tensor(tensor: View) -> str:
    """Implement `repr(tensor)`, with the values if they can be read."""
    name = f", name={tensor.name!r}" if tensor.name else ""
    head = f"NkiTensor(shape={tensor.shape}, dtype={tensor.dtype}, buffer={tensor.buffer}{name})"
    try:
        return f"{head}\n{values_of(tensor)}"
    except (TypeError, CompileError, DeviceError):  # An error in the trace so far is reported when tracing ends.
        return head


def _module_returning(tensor: View, recorder: Recorder) -> ModuleOp:
    """Return a copy of this core's trace that ends by returning the tensor. The trace is left unchanged."""
    length, count, no_reorder_ops = len(recorder.ops.entries), recorder.op_count, recorder.no_reorder_ops
    recorder.no_reorder_ops = None
    try:
        record(ReturnOp, None, {"result": tensor})
        module = replace(recorder.trace, cores=[recorder.ops]).restore()
    finally:
        recorder.ops.truncate(length)
        recorder.op_count, recorder.no_reorder_ops = count, no_reorder_ops
    for op in ops_of_type(all_ops_of(module.body.block), [DevicePrintOp]):
        Rewriter.erase_op(op)
    return module
