"""Stand-ins for frameworks that a file imports only to launch its kernels, where they are not installed."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

FRAMEWORKS = frozenset(
    ("torch", "torch_xla", "torch_neuronx", "jax", "jaxlib", "jax_neuronx", "libneuronxla", "neuronx_distributed")
)


class StandIns:
    """An import hook that serves each package in `packages`, and whatever is imported from it."""

    def __init__(self) -> None:
        self.packages: list[str] = []
        self.were_called = False
        """Whether the file wanted real work of one, so that what it did afterwards may be our fault."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self.packages:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = Missing(module.__name__, self).__getattr__


class Missing:
    """Anything from a missing framework. It serves as a decorator, a base class or an annotation, but not as data."""

    def __init__(self, name: str, owner: StandIns) -> None:
        self._name, self._owner = name, owner

    def __getattr__(self, name: str) -> Missing:
        if name.startswith("__") or name in ("_name", "_owner"):
            raise AttributeError(name)
        return Missing(f"{self._name}.{name}", self._owner)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and (inspect.isfunction(args[0]) or inspect.isclass(args[0])):
            return args[0]
        if self._name.startswith("torch_xla."):
            # With its tensors left on the CPU, a torch script runs as it is.
            if self._name.endswith((".device", ".xla_device")):
                return "cpu"
            if self._name.endswith((".sync", ".mark_step", ".wait_device_ops")):
                return None
        self._owner.were_called = True
        return Missing(f"{self._name}()", self._owner)

    def __getitem__(self, _: object) -> Missing:
        return self

    __or__ = __ror__ = __getitem__

    def __mro_entries__(self, bases: object) -> tuple[()]:
        return ()

    def __bool__(self) -> bool:
        return False

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self!r} holds no data")

    def __repr__(self) -> str:
        return f"<{self._name}, which is not installed>"
