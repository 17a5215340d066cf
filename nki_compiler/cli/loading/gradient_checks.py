"""Shortens torch's `gradcheck` where tests run only for their kernel calls.

It calls its function twice for each element of the inputs, always with the same shapes, which can take many minutes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any
from unittest.mock import patch

from nki_compiler.api.torch_interop import is_torch
from nki_compiler.cli.loading.import_hooks import after_import


@contextmanager
def short_gradient_checks() -> Iterator[None]:
    """Inside the block, `torch.autograd.gradcheck` runs one forward and one backward pass, and compares nothing."""
    with ExitStack() as stack:

        def shorten(autograd: ModuleType) -> None:
            stack.enter_context(patch.object(autograd, "gradcheck", _run_forward_and_backward))

        stack.enter_context(after_import("torch.autograd", shorten))
        yield


def _run_forward_and_backward(func: Callable[..., Any], inputs: Any, **options: Any) -> bool:
    inputs = _as_tuple(inputs)
    if outputs := _differentiable(_as_tuple(func(*inputs))):
        torch = import_module("torch")
        torch.autograd.grad(outputs, _differentiable(inputs), list(map(torch.ones_like, outputs)), allow_unused=True)
    return True


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _differentiable(values: tuple[Any, ...]) -> list[Any]:
    return [each for each in values if is_torch(each) and each.requires_grad]
