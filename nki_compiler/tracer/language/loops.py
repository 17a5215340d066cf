"""Device loops, unrolled loops, and the dynamic slices that loops index with."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from nki_compiler.diagnostics import CompileError, NkiValidationError, diagnose
from nki_compiler.dialects.attributes import NumberAttr, SiteAttr
from nki_compiler.dialects.nki import ForOp, WhileOp
from nki_compiler.tracer.context.recorder import Recorder, current_recorder
from nki_compiler.tracer.context.trace import Value
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.integers import as_int
from nki_compiler.tracer.values.scalars import (
    PARSER_HELP,
    NkiScalar,
    VirtualRegister,
    new_register,
    read_scalar,
    write_register,
)
from nki_compiler.tracer.views.indexing import DynamicSlice

Bound = int | NkiScalar | VirtualRegister


def ds(start: Bound | NkiTensor, size: int) -> DynamicSlice:
    """Return an index that selects `size` elements from `start`, as in `tensor[nl.ds(start, size)]`.

    `start` is an int, or a run-time value: an `NkiScalar`, a `VirtualRegister` or a 1x1 tile. `size` is an int. On
    chip, a run-time value cannot index the partition dim.
    """
    if (size := as_int(size, "ds: size")) < 0:
        raise ValueError(f"ds: size must not be negative, but is {size}")
    return DynamicSlice(start, size)


def affine_range(start: int, stop: int | None = None, step: int = 1) -> range:
    """Return Python's `range`, so the loop is unrolled while tracing. For a device loop, use `fori_loop`."""
    return range(0, start, step) if stop is None else range(start, stop, step)


sequential_range = static_range = affine_range


def dynamic_range(start: Bound, stop: Bound | None = None, step: int = 1) -> Iterator[VirtualRegister]:
    """Make a `for` statement a device loop, with the arguments of `range`. Only the parser front end has it.

    Each bound is an int or a `VirtualRegister`, and `step` is a positive int. The body is traced once, and cannot be
    left early. The loop variable is a read-only register.
    """
    recorder = current_recorder()
    if not recorder.is_parser:
        help = f"move the loop's body into a function and call nl.fori_loop(start, stop, body), {PARSER_HELP}"
        message = "nl.dynamic_range is not supported by the tracer front end"
        raise CompileError([diagnose("not-supported", recorder.site().data, message, help=help)])
    if recorder.loops:
        recorder.report("nested-dynamic-range", "this nl.dynamic_range loop is inside another device loop")
    lower, upper = (0, start) if stop is None else (start, stop)
    return _one_trip(_bounds(lower, upper, step, "dynamic_range"), step, recorder.site(), recorder)


def _one_trip(bounds: tuple[Value, Value], step: int, site: SiteAttr, recorder: Recorder) -> Iterator[VirtualRegister]:
    """Yield inside the loop's body. If Python never asks for a second value, the loop stays open and is reported."""
    depth = len(recorder.loops)
    variable = new_register(_open_for(bounds, step, site, recorder))
    variable.is_loop_variable = True
    yield variable
    recorder.close_loop(depth)


def _bounds(lower: Bound, upper: Bound, step: int, name: str) -> tuple[Value, Value]:
    if not isinstance(step, Integral):
        raise NkiValidationError(f"{name}: step must be a positive int, not {type(step).__name__}")
    return read_scalar(lower, f"{name}: lower"), read_scalar(upper, f"{name}: upper")


def _open_for(bounds: tuple[Value, Value], step: int, site: SiteAttr, recorder: Recorder) -> Value:
    """Open a counted loop, and return its variable."""
    loop = recorder.open_loop(ForOp, site, bounds)
    recorder.ops.set(loop, "step", NumberAttr.of(int(step)))
    return loop


def fori_loop(lower: Bound, upper: Bound, body_fun: Callable[[Any], object], step: int = 1) -> None:
    """Run `body_fun(i)` on the device for each `i` in `range(lower, upper, step)`. The body is traced once.

    Each bound is an int, an int32 `NkiScalar` or a `VirtualRegister`, and `step` is a positive int. `i` is an int32
    scalar, or a register under the parser front end or if a bound is a register and neither is a scalar. Only tensors
    that were allocated before the loop carry values from one iteration to the next.
    """
    recorder = current_recorder()
    _require_callable(body_fun, "fori_loop")
    bounds, name = _bounds(lower, upper, step, "fori_loop"), _induction_variable_name(body_fun)
    variable = _open_for(bounds, step, recorder.site(), recorder)
    recorder.ops.variable_names[variable] = name
    kinds = {type(lower), type(upper)}
    with _loop_body(recorder):
        as_register = recorder.is_parser or (VirtualRegister in kinds and NkiScalar not in kinds)
        returned = body_fun(new_register(variable) if as_register else NkiScalar(variable, recorder))
    if _is_value(returned):
        recorder.report("loop-body-result", f"fori_loop: the body returns a value, of type {type(returned).__name__}")


def _is_value(returned: object) -> bool:
    """Whether a loop's body returned anything but None or instructions, which a lambda cannot avoid returning."""
    if isinstance(returned, list | tuple):
        return any(map(_is_value, returned))
    return not (returned is None or isinstance(returned, NkiInstruction))


def while_loop(init: VirtualRegister, body_fun: Callable[[VirtualRegister], VirtualRegister]) -> None:
    """Run `register = body_fun(register)` on the device while the register is nonzero. The body is traced once.

    The register starts as a copy of `init`. Only tensors that were allocated before the loop carry values from one
    iteration to the next.
    """
    recorder = current_recorder()
    first: object = init
    if not isinstance(first, VirtualRegister | NkiScalar):
        raise TypeError(f"while_loop: init must be a register from nisa.register_alloc, not {type(first).__name__}")
    _require_callable(body_fun, "while_loop")
    is_register = isinstance(first, VirtualRegister)
    condition = new_register(read_scalar(first, "init") if is_register else None)
    recorder.open_loop(WhileOp, recorder.site(), ((condition if is_register else first).ssa_value(recorder),))
    with _loop_body(recorder):
        returned: object = body_fun(condition)
        if not is_register:
            return  # The verifier rejects a loop on a scalar, whatever its body returns.
        if not isinstance(returned, VirtualRegister):
            raise TypeError(f"while_loop: the body must return the next register, not {type(returned).__name__}")
        if returned is not condition:
            write_register(condition, read_scalar(returned, "the next register"))


def _induction_variable_name(body: Callable[..., object]) -> str | None:
    """Return the name of the body's first parameter as an SSA name, which is ASCII and leaves `_1` suffixes to xDSL."""
    try:
        name = next(iter(inspect.signature(body).parameters), "")
    except ValueError:  # Some built-in functions have no signature.
        return None
    name = re.sub(r"(_\d+)+$", "", name)
    return name if name and name.isascii() else None


def _require_callable(body: object, loop: str) -> None:
    if not callable(body):
        raise TypeError(f"{loop}: body_fun must be a function, not {type(body).__name__}")


@contextmanager
def _loop_body(recorder: Recorder) -> Iterator[None]:
    """Close the innermost open loop at the end of a `with` block."""
    depth = len(recorder.loops) - 1
    try:
        yield
    except BaseException:
        del recorder.loops[depth + 1 :]  # The exception is the fault, and not the loop statements that it left.
        raise
    finally:
        recorder.close_loop(depth)
