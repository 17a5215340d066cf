"""`nki.jit` and `nki.simulate`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias, overload

from nki_compiler.api.definition import KernelDefinition
from nki_compiler.api.simulation_options import simulating_with
from nki_compiler.api.torch_interop import opaque_to_dynamo
from nki_compiler.diagnostics import NkiValidationError
from nki_compiler.tracer import Edge, is_tracing
from nki_compiler.tracer.emission.ordering import edges_with_kind
from nki_compiler.tracer.values.enums import dependency

__tracebackhide__ = True

Handler: TypeAlias = Callable[["Kernel", Sequence[Any], Mapping[str, Any]], Any]
Interception: TypeAlias = tuple[Handler, Callable[["Kernel"], object] | None]

_INTERCEPTION: ContextVar[Interception | None] = ContextVar("launch", default=None)
_ACTIVE_INTERCEPTIONS: list[Interception] = []


class Kernel(KernelDefinition):
    """A function marked with `nki.jit`. `kernel[2]` is the same kernel for two cores."""

    def __init__(self, function: Callable[..., Any], lnc: int | None = None, edges: Iterable[Edge] = ()) -> None:
        functools.update_wrapper(self, function)
        super().__init__(function, lnc, edges)

    @property
    def func(self) -> Callable[..., Any]:
        """The Python function, under the name that the vendor's package gives it."""
        return self.function

    def __getitem__(self, lnc: int) -> Kernel:
        if type(lnc) is not int or lnc not in (1, 2):
            raise NkiValidationError(f"a kernel runs on 1 or 2 cores, as kernel[1] or kernel[2], not kernel[{lnc!r}]")
        return type(self)(self.function, lnc, self.edges)

    def with_schedule(self, edges: Iterable[Edge], kind: dependency | None = None) -> Kernel:
        """Return the kernel with more ordering constraints.

        Each edge is a pair of instruction names: the later instruction, then an earlier one or a list of earlier ones.
        `kind` is a member of `nisa.dependency`, by default `runtime`. A third element gives an edge its own kind.
        """
        return type(self)(self.function, self.lnc, (*self.edges, *edges_with_kind(edges, kind)))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Inline the kernel if another is being traced. Otherwise simulate it, given `nkic exec` or NKI_SIMULATOR=1."""
        if not (is_tracing() or _interception() or os.environ.get("NKI_SIMULATOR") == "1"):
            raise RuntimeError(
                f"calling {self!r} needs a device, and nkic drives none; "
                "call it through nki.simulate(kernel)(...), run the script with `nkic exec`, or set NKI_SIMULATOR=1"
            )
        return _launch(self, {}, *args, **kwargs)

    def __repr__(self) -> str:
        return f"<kernel {getattr(self, '__name__', self.function)}{f'[{self.lnc}]' if self.lnc else ''}>"


@overload
def jit(fn: Callable[..., Any], **kwargs: Any) -> Kernel: ...
@overload
def jit(fn: None = None, **kwargs: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(fn: Callable[..., Any] | None = None, **kwargs: Any) -> Kernel | Callable[[Callable[..., Any]], Kernel]:
    """Mark a function as a kernel, as `@nki.jit` or `@nki.jit(...)`.

    The keywords configure the vendor's compiler, in this release or an older one, and have no effect here.
    """
    if fn is None:
        return jit
    if not callable(fn):
        raise TypeError(f"nki.jit takes a function, not {fn!r}")
    return fn if isinstance(fn, Kernel) else Kernel(fn)


def simulate(
    kernel: Callable[..., Any], *, target: str | None = None, sanitize: bool | None = None, seed: int | None = None
) -> Callable[..., Any]:
    """Return a function that simulates the kernel. Each call traces it, and compiles unless that trace is cached.

    It takes and returns NumPy arrays or torch tensors. While the kernel is traced, `print(tile)` shows values.
    `target` is that of `compile`, and `sanitize` and `seed` are those of `Program.run`.
    """
    options = {"target": target, "sanitize": sanitize, "seed": seed}
    return functools.wraps(kernel, updated=())(functools.partial(_launch, jit(kernel), options))


@contextmanager
def intercepting(handler: Handler, on_inline: Callable[[Kernel], object] | None = None) -> Iterator[None]:
    """Redirect each kernel launch inside the block to `handler`, and pass each inlined kernel to `on_inline`.

    Threads that have no block of their own are redirected too, to the latest handler.
    """
    token = _INTERCEPTION.set(interception := (handler, on_inline))
    _ACTIVE_INTERCEPTIONS.append(interception)
    try:
        yield
    finally:
        _ACTIVE_INTERCEPTIONS.remove(interception)
        _INTERCEPTION.reset(token)


def _interception() -> Interception | None:
    return _INTERCEPTION.get() or next(reversed(_ACTIVE_INTERCEPTIONS), None)


@opaque_to_dynamo
def _launch(kernel: Kernel, options: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
    from nki_compiler.api.simulation import simulate_call  # `import nki` should not load the passes

    handler, on_inline = _interception() or (simulate_call, None)
    if not is_tracing():
        with simulating_with(**options):
            return handler(kernel, args, kwargs)
    if on_inline is not None:
        on_inline(kernel)
    return kernel.function(*args, **kwargs)
