"""The public functions that compile or check a kernel, given as Python or as IR text."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nki_compiler.api.driver import compile_function, compile_text, new_pipeline
from nki_compiler.api.kernel import jit
from nki_compiler.api.program import Program
from nki_compiler.diagnostics import Diagnostic
from nki_compiler.pipeline import Plugin
from nki_compiler.target.limits import Limits


def compile(
    kernel: Callable[..., Any],
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    target: str | None = None,
    lnc: int | None = None,
    optimize: bool = True,
    limits: Limits | None = None,
    passes: Sequence[Plugin] = (),
) -> Program:
    """Compile a kernel for these arguments. A `TensorSpec` can stand for any array.

    Raises CompileError for a kernel that breaks a rule, and lets an exception of the kernel's own Python through.
    `optimize=False` keeps program order and reuses memory at once. `passes` holds (stage, pass) pairs.
    """
    with new_pipeline(optimize, limits, passes) as pipeline:
        outcome = compile_function(jit(kernel), args, kwargs, target, lnc, pipeline)
    return outcome.result()


def check(
    kernel: Callable[..., Any],
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    target: str | None = None,
    lnc: int | None = None,
    optimize: bool = True,
    limits: Limits | None = None,
    passes: Sequence[Plugin] = (),
) -> list[Diagnostic]:
    """Every error and warning that `compile` would give. It does not raise for a fault in the kernel."""
    with new_pipeline(optimize, limits, passes) as pipeline:
        return compile_function(jit(kernel), args, kwargs, target, lnc, pipeline).diagnostics


def compile_ir(
    text: str,
    name: str = "<text>",
    *,
    target: str | None = None,
    optimize: bool = True,
    limits: Limits | None = None,
    passes: Sequence[Plugin] = (),
) -> Program:
    """As `compile`, for IR of either dialect. The program's arguments are the module's tensors, in order."""
    with new_pipeline(optimize, limits, passes) as pipeline:
        return compile_text(text, name, target, pipeline).result()


def check_ir(
    text: str,
    name: str = "<text>",
    *,
    target: str | None = None,
    optimize: bool = True,
    limits: Limits | None = None,
    passes: Sequence[Plugin] = (),
) -> list[Diagnostic]:
    """As `check`, for IR of either dialect. A `trn` module must also pass the checker of races and limits."""
    with new_pipeline(optimize, limits, passes) as pipeline:
        outcome = compile_text(text, name, target, pipeline)
        if outcome.program is not None:
            from nki_compiler.passes.verify_trn import check_trn

            return outcome.diagnostics + ([] if outcome.program.is_trusted else check_trn(outcome.program.module))
        return outcome.diagnostics
