"""The public functions that compile or check a kernel, given as Python or as IR text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from nki_compiler.api.driver import compile_function, compile_text, new_pipeline, untrusted_findings
from nki_compiler.api.kernel import jit
from nki_compiler.diagnostics import Diagnostic
from nki_compiler.pipeline import Goal, Plugin
from nki_compiler.target.limits import Limits

if TYPE_CHECKING:
    from nki_compiler.api.program import Program


def compile(
    kernel: Callable[..., Any],
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    target: str | None = None,
    lnc: int | None = None,
    optimize: int = True,
    limits: Limits | None = None,
    passes: Sequence[Plugin] = (),
    allow: Iterable[str] = (),
    ranks: int | None = None,
    frontend: str | None = None,
) -> Program:
    """Compile a kernel for these arguments. A `TensorSpec` can be passed in place of any array.

    Raises CompileError if the kernel breaks a rule. An exception in the kernel's own Python propagates unchanged.
    `optimize=False` keeps program order and reuses memory immediately, and `optimize=2` searches for a faster kernel
    with the same bits. `passes` holds (stage, pass) pairs.
    `allow` names the codes of device rules whose errors become warnings, beside those in `NKIC_ALLOW`.
    `ranks` is the number of ranks that run the kernel; the default is enough for its replica groups.
    `frontend` is "tracer" or "parser"; the default is the tracer, unless `NKI_COMPILER_FRONTEND` is `custom`.
    """
    with new_pipeline(optimize, limits, passes, allow) as pipeline:
        compilation = compile_function(jit(kernel), args, kwargs, target, lnc, pipeline, ranks=ranks, frontend=frontend)
    return compilation.result()


def check(
    kernel: Callable[..., Any],
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    target: str | None = None,
    lnc: int | None = None,
    optimize: int = True,
    limits: Limits | None = None,
    passes: Sequence[Plugin] = (),
    allow: Iterable[str] = (),
    ranks: int | None = None,
    frontend: str | None = None,
) -> list[Diagnostic]:
    """Return every error and warning that `compile` would report. An error in the kernel does not raise."""
    with new_pipeline(optimize, limits, passes, allow) as pipeline:
        return compile_function(
            jit(kernel), args, kwargs, target, lnc, pipeline, ranks=ranks, frontend=frontend, goal=Goal.DIAGNOSTICS
        ).diagnostics


def compile_ir(
    text: str,
    name: str = "<text>",
    *,
    target: str | None = None,
    optimize: int = True,
    limits: Limits | None = None,
    passes: Sequence[Plugin] = (),
    allow: Iterable[str] = (),
) -> Program:
    """Compile IR text of either dialect. The program's arguments are the module's argument tensors, in order."""
    with new_pipeline(optimize, limits, passes, allow) as pipeline:
        return compile_text(text, name, target, pipeline).result()


def check_ir(
    text: str,
    name: str = "<text>",
    *,
    target: str | None = None,
    optimize: int = True,
    limits: Limits | None = None,
    passes: Sequence[Plugin] = (),
    allow: Iterable[str] = (),
) -> list[Diagnostic]:
    """Check IR text of either dialect. A `trn` module is also checked for races and hardware limits."""
    with new_pipeline(optimize, limits, passes, allow) as pipeline:
        compilation = compile_text(text, name, target, pipeline, Goal.DIAGNOSTICS)
        return compilation.diagnostics + (untrusted_findings(compilation.program) if compilation.program else [])
