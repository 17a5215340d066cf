"""Runs a callback when a module is imported, so that nkic can patch a slow package without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType


class _ImportWatcher:
    """An import hook that finds one module as usual, and passes it to a callback after its code has run."""

    def __init__(self, name: str, callback: Callable[[ModuleType], object]) -> None:
        self._name, self._callback = name, callback

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        finders = (finder for finder in sys.meta_path if not isinstance(finder, _ImportWatcher))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is not None and spec.has_location and spec.loader is not None:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                self._callback(module)

            vars(spec.loader)["exec_module"] = exec_module
        return spec


@contextmanager
def after_import(name: str, callback: Callable[[ModuleType], object]) -> Iterator[None]:
    """Call `callback` with a module: now if it is loaded, and otherwise when the block imports it."""
    if (module := sys.modules.get(name)) is not None:
        callback(module)
    sys.meta_path.insert(0, watcher := _ImportWatcher(name, callback))
    try:
        yield
    finally:
        sys.meta_path.remove(watcher)
