"""`NKIObject`, the base class of the configuration objects that kernels pass around."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from nki_compiler.tracer.context.recorder import is_tracing


class NKIObject:
    """A base class for dataclasses and other objects that kernels use. Keyword arguments become attributes."""

    def __init__(self, **kwargs: Any) -> None:
        for name, value in kwargs.items():
            object.__setattr__(self, name, value)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if type(cls) is type and cls.__new__ is object.__new__ and not cls.__module__.startswith("nki_compiler."):
            setattr(cls, "__new__", staticmethod(_new_object))  # noqa: B010 - a type checker refuses the assignment


def _new_object(cls: type[Any], *args: Any, **kwargs: Any) -> Any:
    """Wrap a dataclass's `__init__` on first use, because `@dataclass` adds it after `__init_subclass__` runs."""
    code = getattr(cls.__init__, "__code__", None)
    if code is not None and code.co_filename == "<string>" and hasattr(cls, "__dataclass_fields__"):
        cls.__init__ = _lenient(cls.__init__)
    return object.__new__(cls)


def _lenient(init: Callable[..., None]) -> Callable[..., None]:
    """Wrap a dataclass's `__init__` so that, inside a kernel, it behaves as in older NKI releases.

    Those accepted a keyword for any class attribute, and left a missing field unset.
    """
    parameters = list(inspect.signature(init).parameters.values())[1:]
    names = {parameter.name for parameter in parameters}

    @functools.wraps(init)
    def lenient_init(self: Any, /, *args: Any, **kwargs: Any) -> None:
        missing = []
        if is_tracing():
            for name in [name for name in kwargs if name not in names and hasattr(type(self), name)]:
                object.__setattr__(self, name, kwargs.pop(name))
            missing = [p.name for p in parameters[len(args) :] if p.default is p.empty and p.name not in kwargs]
        init(self, *args, **kwargs, **dict.fromkeys(missing, dataclasses.MISSING))
        for name in missing:
            if getattr(self, name, None) is dataclasses.MISSING:
                object.__delattr__(self, name)

    return lenient_init
