"""Scalar loads and stores between a tensor and a register, and `device_print`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nki_compiler.backends.semantics.casts import unsigned, widening
from nki_compiler.backends.semantics.operands import Builder, Function
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.target.alu import wrap
from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import Form

_IS_MUTED = ContextVar("is_muted", default=False)


def load_scalar(view: Array, dtype: DType) -> int:
    """The signed value of a register that has loaded one element. Nothing is cast: a float gives its bits."""
    if dtype.kind == "int":
        value: int = view.item()
        return value
    return wrap(view.view(unsigned(dtype)).item(), max(32, 8 * dtype.size))


def store_scalar(view: Array, dtype: DType, value: int) -> None:
    """Store a value in one element, truncated to the element's width."""
    view.view(unsigned(dtype))[...] = value & ((1 << 8 * dtype.size) - 1)


@contextmanager
def muted_prints() -> Iterator[None]:
    """Make `device_print` print nothing, for a run that repeats another."""
    token = _IS_MUTED.set(True)
    try:
        yield
    finally:
        _IS_MUTED.reset(token)


def device_print(form: Form) -> Function:
    """A tensor of shape (1,), which is how the tracer passes a scalar, prints as a plain number."""
    prefix, dtype = form.options["print_prefix"], form["tensor"].dtype

    def run(state: CoreState, tensor: Array, *indices: Array) -> None:
        if _IS_MUTED.get():
            return
        values = widening(dtype)(tensor) if dtype.kind == "float" else tensor
        shown = values[0] if values.shape == (1,) else values
        print(f"[{state.position}] {prefix}", shown, sep="\n" if tensor.ndim > 1 else " ")

    return run


SEMANTICS: dict[str, Builder] = {"device_print": device_print}
