"""Stub modules for frameworks that are not installed, and that a file imports only to launch its kernels."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from nki_compiler.cli.loading.import_hooks import after_import
from nki_compiler.cli.loading.launch_functions import FUNCTIONS, LAUNCH_MODULES
from nki_compiler.cli.loading.torch_devices import accelerator_on_cpu

_FRAMEWORKS = (
    *("torch", "torch_xla", "torch_neuronx", "jax", "jaxlib", "jax_neuronx", "libneuronxla"),
    *("neuronx_distributed", "neuronx_distributed_inference"),
)


class StubImporter:
    """An import hook that provides stub modules, with their submodules, for packages that are not installed.

    It always provides `torch_xla` and `torch_neuronx`, and any other package once that is added to `packages`. With
    `is_strict`, calling a function that a stub does not implement raises. Otherwise the call returns another stub.
    """

    def __init__(self, packages: Sequence[str] = (), *, is_strict: bool = False) -> None:
        self.is_strict = is_strict
        self.packages = list(packages)
        """The packages that are stubbed."""
        self.were_called = False
        """Whether the file called a stub for a real result. If so, the stub may have caused its later failure."""

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Inside the block the hook is active, and torch has the accelerator that these frameworks would add."""
        with ExitStack() as stack:

            def patch(torch: ModuleType) -> None:
                stack.enter_context(accelerator_on_cpu(torch))
                if "neuron" not in vars(torch):
                    vars(torch)["neuron"] = Stub("torch.neuron", self)
                    stack.callback(vars(torch).pop, "neuron")

            sys.meta_path.append(self)  # last, so that an installed package wins
            stack.callback(sys.meta_path.remove, self)
            stack.enter_context(after_import("torch", patch))
            yield

    def add_missing_framework(self, error: BaseException | None) -> bool:
        """If the error is a failed import of a launch framework, stub that from now on. Returns whether it was."""
        missing = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
        if missing not in _FRAMEWORKS or missing in self.packages or sys.modules.get(missing):
            return False
        self.packages.append(missing)
        sys.modules.pop(missing, None)
        return True

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in LAUNCH_MODULES and name.partition(".")[0] not in self.packages:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = Stub(module.__name__, self).__getattr__
        if "." not in module.__name__ and module.__name__ not in self.packages:
            self.packages.append(module.__name__)


class Stub:
    """An attribute of a stub module. It works as a decorator, a base class or an annotation, but holds no data."""

    def __init__(self, name: str, owner: StubImporter) -> None:
        self._name, self._owner = name, owner

    def __getattr__(self, name: str) -> Any:
        if name == "__version__" and self._name in LAUNCH_MODULES:  # their releases follow torch's
            return import_module("torch").__version__
        if name.startswith("__") or name in ("_name", "_owner"):
            raise AttributeError(name)
        return import_module("nki") if name == "nki" else Stub(f"{self._name}.{name}", self._owner)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = self._name.rpartition(".")[2]
        if name in FUNCTIONS and self._has_functions():
            return FUNCTIONS[name](*args, **kwargs)
        if name == "nki_jit":  # the frameworks' older name for nki.jit
            return import_module("nki").jit(*args, **kwargs)
        if args and (inspect.isfunction(args[0]) or inspect.isclass(args[0])):
            return args[0]
        if self._owner.is_strict:
            raise NotImplementedError(f"{self._name} needs the real package; nkic's stub module does not implement it")
        self._owner.were_called = True
        return Stub(f"{self._name}()", self._owner)

    def _has_functions(self) -> bool:
        """Whether this belongs to a module whose functions nkic implements. They cannot work on a stub of torch."""
        return self._name.startswith(LAUNCH_MODULES) and "(" not in self._name and "torch" not in self._owner.packages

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
