"""The options of simulated calls. They are context-local, because a direct call of a kernel has no place for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

from nki_compiler.target.limits import Limits

Listener: TypeAlias = Callable[[Any, Sequence[Any], Mapping[str, Any]], object]
"""A function that gets the `Program` and the arguments of a call, just before the program runs."""


class SimulationOptions(NamedTuple):
    target: str | None = None
    sanitize: bool = False
    seed: int | None = None
    limits: Limits | None = None
    listeners: tuple[Listener, ...] = ()


_OPTIONS: ContextVar[SimulationOptions | None] = ContextVar("simulation options", default=None)


def current_options() -> SimulationOptions:
    return _OPTIONS.get() or SimulationOptions()


@contextmanager
def simulating_with(listener: Listener | None = None, **changes: Any) -> Iterator[None]:
    """Add a listener and change options for the calls inside the block. A value of None leaves its option as it is."""
    options = current_options()
    changes = {name: value for name, value in changes.items() if value is not None}
    listeners = options.listeners if listener is None else (*options.listeners, listener)
    token = _OPTIONS.set(options._replace(listeners=listeners, **changes))
    try:
        yield
    finally:
        _OPTIONS.reset(token)
