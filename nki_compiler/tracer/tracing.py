"""The tracer's entry point, which runs a kernel's Python once for each core."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects.attributes import SiteAttr, TextAttr
from nki_compiler.dialects.nki import ArgumentOp, ReturnOp, buffer_type
from nki_compiler.target.devices import Device
from nki_compiler.target.dtypes import dtype_named
from nki_compiler.target.limits import Limits
from nki_compiler.target.topology import ranks_needed
from nki_compiler.tracer.arguments import Call, TensorArgument, TensorPlaceholder, bind, fill_placeholders, name_of
from nki_compiler.tracer.context.environment import default_frontend
from nki_compiler.tracer.context.parser_subset import check_parser_subset
from nki_compiler.tracer.context.recorder import Peek, Recorder
from nki_compiler.tracer.context.sites import definition_site, site_of
from nki_compiler.tracer.context.trace import CoreTrace, Trace
from nki_compiler.tracer.emission.emit import TensorList, record
from nki_compiler.tracer.emission.ordering import Edge, apply_schedule
from nki_compiler.tracer.errors.failures import Failure, failure_of
from nki_compiler.tracer.tensors.grids import NkiGrid
from nki_compiler.tracer.tensors.tensor import NkiTensor, new_tensor
from nki_compiler.tracer.values.containers import map_leaves
from nki_compiler.tracer.values.scalars import RuntimeValue


@dataclass(frozen=True)
class Traced:
    """The result of tracing. If a core's Python raised, its IR ends at that point, without `nki.return`."""

    trace: Trace
    call: Call
    failure: Failure | None
    result: Any
    """The return value of core 0, with a `TensorPlaceholder` for each tensor."""

    @cached_property
    def module(self) -> ModuleOp:
        """The trace as an `nki` module, which is built on first use."""
        return self.trace.restore()

    def rebuild(self, arrays: Sequence[object]) -> Any:
        """Rebuild the kernel's return value from the arrays of its `nki.return`."""
        return fill_placeholders(self.result, arrays)


def trace(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    *,
    device: Device,
    lnc: int,
    limits: Limits,
    edges: Iterable[Edge] = (),
    peek: Peek | None = None,
    ranks: int | None = None,
    frontend: str | None = None,
) -> Traced:
    """Trace a kernel. Call it inside `collecting()`. It raises only for a bad argument list, with TypeError.

    `edges` are the ordering edges from `with_schedule`. `peek` is a callback that runs a module and returns its one
    result. It lets the kernel's Python read a tile's values. `ranks` defaults to the number that the collectives need.
    `frontend` is a key of `FRONTENDS`, and defaults to the environment's.
    """
    call = bind(function, args, kwargs)
    definition = SiteAttr.of(definition_site(function))
    recorded = Trace(name_of(function), definition.data, device)
    is_parser = (frontend or default_frontend(definition.data)) == "parser"
    if is_parser:
        check_parser_subset(function)
    recorders: list[Recorder] = []
    results, failure = [], None
    for index in range(lnc):
        recorded.cores.append(ops := CoreTrace())
        count = recorders[-1].op_count if recorders else 0
        recorders.append(Recorder(recorded, ops, definition, device, limits, index, lnc, peek, count, is_parser))
        try:
            with recorders[-1].activate():
                results.append(_trace_core(function, call, recorders[-1]))
        except (Exception, SystemExit) as error:
            failure = failure or failure_of(error, definition.data)
    recorded.ranks = ranks or ranks_needed(form for recorder in recorders for form in recorder.forms.values())
    if failure is None:
        apply_schedule(edges, recorders)
    # A tensor that outlives its kernel can still change its entry, so the result gets lists of its own.
    recorded.cores = [replace(core, entries=core.entries.copy()) for core in recorded.cores]
    return Traced(recorded, call, failure, None if failure else results[0])


def _trace_core(function: Callable[..., Any], call: Call, recorder: Recorder) -> Any:
    recorder.base_frame = sys._getframe()
    bound = call.with_tensors([_new_argument(tensor, recorder) for tensor in call.tensors])
    result = function(*bound.args, **bound.kwargs)
    recorder.report_open_loops()
    for label, site in recorder.regions:
        report(diagnose("profiler-region", site, f"the profiler region {label!r} is never closed"))
    recorder.regions.clear()
    return _record_return(result, recorder)


def _new_argument(tensor: TensorArgument, recorder: Recorder) -> NkiTensor:
    kind = buffer_type("shared_hbm", dtype_named(tensor.spec.dtype), tensor.spec.shape)
    value = recorder.add(ArgumentOp, recorder.definition, (), kind)
    recorder.ops.set(value, "name", TextAttr.of(tensor.name))
    return new_tensor(value, kind, recorder)


def _record_return(result: Any, recorder: Recorder) -> Any:
    tensors: list[NkiTensor] = []
    frame = recorder.kernel_frame  # The finished frame still points at its `return` statement.
    return_site = site_of([(frame.f_code, frame.f_lasti)]) if frame is not None and result is not None else None
    site = return_site or recorder.definition.data

    def to_placeholder(path: str, value: NkiTensor | NkiGrid | RuntimeValue) -> TensorPlaceholder | None:
        if isinstance(value, NkiTensor):
            tensors.append(value)
            return TensorPlaceholder(len(tensors) - 1)
        help = "return the tensor that it views" if isinstance(value, NkiGrid) else None
        message = f"a kernel cannot return the {type(value).__name__} in `{path}`"
        report(diagnose("unreturnable-value", site, message, help=help))
        return None

    structure = map_leaves(
        result, lambda value: isinstance(value, NkiTensor | NkiGrid | RuntimeValue), to_placeholder, "result"
    )
    position, entries = record(ReturnOp, None, {"result": TensorList(tensors)}), recorder.ops.entries
    entries[position] = entries[position]._replace(site=site)
    return structure
