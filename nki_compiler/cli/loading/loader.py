"""Runs the user's files as scripts or modules, and then restores the state of the process."""

from __future__ import annotations

import importlib
import linecache
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from nki_compiler.api.own_nki import COMPAT_FOLDER
from nki_compiler.cli.loading.failures import file_failure, is_installed
from nki_compiler.cli.loading.sources import Source
from nki_compiler.cli.loading.stub_modules import StubImporter
from nki_compiler.diagnostics import CompileError


class StopScript(BaseException):
    """Ends a script early. It derives from BaseException, so that the script's `except Exception` cannot catch it."""


class FileSkipped(Exception):
    """The outcome of a file that skips itself, as with `pytest.importorskip`. Its text is the reason."""


def _skip_exceptions() -> tuple[type[BaseException], ...]:
    """The exceptions with which the test frameworks that are loaded skip a file."""
    classes = {"_pytest.outcomes": "Skipped", "unittest": "SkipTest"}
    return tuple(getattr(sys.modules[module], name) for module, name in classes.items() if module in sys.modules)


class Execution(NamedTuple):
    """The result of running a file: its globals, and the exception that ended it, if any."""

    names: dict[str, Any]
    error: Exception | SystemExit | None


class Loader:
    """Runs the user's files. Use it only inside the `loading()` block that created it."""

    def __init__(self) -> None:
        self.stubs = StubImporter()
        self.folders: list[Path] = []
        self.modules: dict[Path, dict[str, Any]] = {}
        """The globals of each file that ran to completion."""
        self._registered: dict[str, ModuleType | None] = {}

    def add_search_path(self, folder: Path, *, last: bool = False) -> None:
        """Add a folder to `sys.path`."""
        if folder not in self.folders:
            sys.path.insert(len(sys.path) if last else 1, str(folder))
            self.folders.append(folder)

    def names_in(self, file: Path) -> dict[str, Any]:
        """Run a file as a module, unless it has run already, and return its globals."""
        if file not in self.modules:
            with self._hiding_modules_shadowed_by(file.parent):
                if error := self.execute(Source.read(file)).error:
                    raise CompileError(file_failure(error, file))
        return self.modules[file]

    @contextmanager
    def _hiding_modules_shadowed_by(self, folder: Path) -> Iterator[None]:
        """Let a file import its own siblings, even if another file has imported other modules of the same names."""
        shadowed = {
            name
            for _, name, _ in pkgutil.iter_modules([str(folder)])
            if (file := getattr(sys.modules.get(name), "__file__", None))
            and not is_installed(file)
            and not Path(file).is_relative_to(folder)
        }
        hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in shadowed}
        try:
            yield
        finally:
            sys.modules.update(hidden)

    def execute(self, source: Source, *, as_script: bool = False) -> Execution:
        """Run a file. If it fails because a framework is not installed, run it again with a stub module for that.

        Except for `torch_xla` and `torch_neuronx`, whose stubs work, stubs are added only after a failure. So a file
        that tests whether a framework is installed gets the true answer.
        """
        sys.argv = [str(source.file)]
        while True:
            module = self._new_module(source, as_script)
            try:
                exec(compile(source.tree, str(source.file), "exec", dont_inherit=True), vars(module))
            except StopScript:
                pass
            except _skip_exceptions() as skip:
                return Execution(vars(module), FileSkipped(str(skip)).with_traceback(skip.__traceback__))
            except (Exception, SystemExit) as error:
                if self.stubs.add_missing_framework(error):
                    continue
                if not (isinstance(error, SystemExit) and error.code in (None, 0)):
                    return Execution(vars(module), error)
            self.modules[source.file] = vars(module)
            return Execution(vars(module), None)

    def _new_module(self, source: Source, as_script: bool) -> ModuleType:
        file, depth = source.file, source.package_depth
        package = ".".join(reversed([folder.name for folder in file.parents[:depth]]))
        if package.partition(".")[0] in ("nki", *sys.stdlib_module_names):  # a folder that only shares the name
            package = ""
        self.add_search_path(file.parent, last=bool(package))
        if package:
            self.add_search_path(file.parents[depth])
        name = "__main__" if as_script else f"{package}.{file.stem}".lstrip(".")
        if package and not as_script:
            with suppress(Exception):  # if the file needs its package, its own import will say what is wrong
                importlib.import_module(package)
        elif (
            not as_script and name not in self._registered and (name in sys.modules or name in sys.stdlib_module_names)
        ):
            name = f"nkic_{name}"
        module = ModuleType(name)
        module.__file__, module.__package__ = str(file), package or None
        self._registered.setdefault(name, sys.modules.get(name))
        sys.modules[name] = module
        return module

    def unload_user_modules(self, known: set[str]) -> None:
        """Unload the user's modules, so that one of the same name in another folder is read afresh."""
        ours = {"nki_compiler", "nki", "neuronxcc"}
        new = [name for name in sys.modules if name not in known]
        tops = {name for name in new if "." not in name and name not in ours and self._is_users(sys.modules[name])}
        for name, module in self._registered.items():
            sys.modules.pop(name, None)
            if module is not None:
                sys.modules[name] = module
        tops.update(self.stubs.packages)
        for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
            del sys.modules[name]

    def _is_users(self, module: object) -> bool:
        spec = getattr(module, "__spec__", None)
        places = [] if spec is None else spec.submodule_search_locations or [spec.origin]
        return any(place and Path(place).parent in self.folders for place in places)


@contextmanager
def loading(python_path: tuple[Path, ...] = ()) -> Iterator[Loader]:
    """Yield a Loader. Inside the block `import nki` finds nkic's package, and the user's prints go to stderr."""
    loader = Loader()
    known, path, argv, environment = set(sys.modules), list(sys.path), sys.argv, dict(os.environ)
    sys.path.insert(0, COMPAT_FOLDER)
    importlib.import_module("nki")
    importlib.invalidate_caches()
    linecache.checkcache()
    for folder in reversed(python_path):
        loader.add_search_path(folder)
    try:
        with chdir(os.getcwd()), _stdout_as_stderr(), loader.stubs.installed():
            yield loader
    finally:
        loader.unload_user_modules(known)
        sys.path[:], sys.argv = path, argv
        if os.environ != environment:
            os.environ.clear()
            os.environ.update(environment)


@contextmanager
def _stdout_as_stderr() -> Iterator[None]:
    """Redirect stdout to stderr. The file descriptor is redirected too, for child processes and C libraries."""
    sys.stdout.flush()
    with ExitStack() as stack:
        with suppress(OSError):
            saved = os.dup(1)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, 1)
            stack.callback(sys.stdout.flush)
            os.dup2(2, 1)
        stack.enter_context(redirect_stdout(sys.stderr))
        yield
