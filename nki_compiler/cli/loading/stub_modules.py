"""Stub modules for frameworks that are not installed, and that a file imports only to launch its kernels."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

from nki_compiler.api.kernel import jit

FRAMEWORKS = frozenset(
    ("torch", "torch_xla", "torch_neuronx", "jax", "jaxlib", "jax_neuronx", "libneuronxla", "neuronx_distributed")
)


class StubImporter:
    """An import hook that provides a stub module for each package in `packages`, and for its submodules."""

    def __init__(self) -> None:
        self.packages: list[str] = []
        self.were_called = False
        """Whether the file called a stub for a real result. If so, the stub may have caused its later failure."""
        self.changes = ExitStack()
        """Undoes the patches that were applied to installed frameworks."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self.packages:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = Stub(module.__name__, self).__getattr__
        if module.__name__ == "torch_neuronx" and "torch" not in self.packages and find_spec("torch"):
            self._make_neuron_the_cpu()

    def _make_neuron_the_cpu(self) -> None:
        """Emulate what torch_neuronx adds to torch: map the device "neuron" to the CPU, and stub `torch.neuron`."""
        import torch

        def on_cpu(value: object) -> object:
            return "cpu" if isinstance(value, str) and value.partition(":")[0] == "neuron" else value

        class NeuronIsCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
            def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                return function(*map(on_cpu, args), **{name: on_cpu(value) for name, value in (kwargs or {}).items()})

        self.changes.enter_context(NeuronIsCpu())
        torch.neuron = Stub("torch.neuron", self)
        self.changes.callback(vars(torch).pop, "neuron", None)


class Stub:
    """An attribute of a stub module. It works as a decorator, a base class or an annotation, but holds no data."""

    def __init__(self, name: str, owner: StubImporter) -> None:
        self._name, self._owner = name, owner

    def __getattr__(self, name: str) -> Stub:
        if name.startswith("__") or name in ("_name", "_owner"):
            raise AttributeError(name)
        return Stub(f"{self._name}.{name}", self._owner)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._name.endswith(".nki_jit"):  # the frameworks' older name for nki.jit
            return jit(*args, **kwargs)
        if args and (inspect.isfunction(args[0]) or inspect.isclass(args[0])):
            return args[0]
        if self._name.startswith(("torch_xla.", "torch_neuronx.", "torch.neuron.")):
            # With its tensors left on the CPU, a torch script runs as it is.
            if self._name.endswith((".device", ".xla_device")):
                return "cpu"
            if self._name.endswith((".sync", ".synchronize", ".mark_step", ".wait_device_ops")):
                return None
        self._owner.were_called = True
        return Stub(f"{self._name}()", self._owner)

    def __getitem__(self, _: object) -> Stub:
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
