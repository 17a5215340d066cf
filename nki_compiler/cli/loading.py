"""Running the user's Python as Python would, and leaving the process as it was."""

from __future__ import annotations

import importlib
import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import nki_compiler
from nki_compiler.cli.faults import Fault, summary
from nki_compiler.cli.sources import Source, syntax_fault
from nki_compiler.cli.stand_ins import FRAMEWORKS, StandIns
from nki_compiler.diagnostics import UNKNOWN_SITE, CompileError, DeviceError, Diagnostic, Site
from nki_compiler.diagnostics.text import short_path
from nki_compiler.tracer.sites import site_of

_PACKAGE = os.path.dirname(nki_compiler.__file__)
_COMPAT = os.path.join(_PACKAGE, "compat")


class Stop(BaseException):
    """Ends a script early. It is no Exception, so the script's own handlers let it through."""


@dataclass(frozen=True)
class Execution:
    """What running a file left."""

    names: dict[str, Any]
    error: Exception | SystemExit | None


class Loader:
    """Runs files inside `loading()`."""

    def __init__(self) -> None:
        self.stand_ins = StandIns()
        self.folders: list[Path] = []
        self.modules: dict[Path, dict[str, Any]] = {}
        """The names of each file that was run to its end as a module."""
        self._registered: dict[str, ModuleType | None] = {}

    def search(self, folder: Path, *, last: bool = False) -> None:
        """Let imports find what is in the folder."""
        if folder not in self.folders:
            sys.path.insert(len(sys.path) if last else 1, str(folder))
            self.folders.append(folder)

    def names_in(self, file: Path) -> dict[str, Any]:
        """The globals of a file that is run as a module, once."""
        if file not in self.modules and (error := self.execute(Source.read(file)).error):
            raise CompileError(failure_of(error, file))
        return self.modules[file]

    def execute(self, source: Source, *, as_script: bool = False) -> Execution:
        """Run a file. If it fails for want of a framework, run it again with a stand-in.

        Standing in only then leaves a file that tests for the framework on the path that it would really take.
        """
        sys.argv = [str(source.file)]
        while True:
            module = self._new_module(source, as_script)
            try:
                exec(compile(source.tree, str(source.file), "exec", dont_inherit=True), vars(module))
            except Stop:
                pass
            except (Exception, SystemExit) as error:
                missing = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
                if missing in FRAMEWORKS and missing not in self.stand_ins.packages and not sys.modules.get(missing):
                    self.stand_ins.packages.append(missing)
                    sys.modules.pop(missing, None)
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
        self.search(file.parent, last=bool(package))
        if package:
            self.search(file.parents[depth])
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

    def forget(self, known: set[str]) -> None:
        """Unload the user's modules, so that one of the same name in another folder is read afresh."""
        ours = {"nki_compiler", "nki", "neuronxcc"}
        new = [name for name in sys.modules if name not in known]
        tops = {name for name in new if "." not in name and name not in ours and self._is_users(sys.modules[name])}
        for name, module in self._registered.items():
            sys.modules.pop(name, None)
            if module is not None:
                sys.modules[name] = module
        tops.update(self.stand_ins.packages)
        for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
            del sys.modules[name]

    def _is_users(self, module: object) -> bool:
        spec = getattr(module, "__spec__", None)
        places = [] if spec is None else spec.submodule_search_locations or [spec.origin]
        return any(place and Path(place).parent in self.folders for place in places)


@contextmanager
def loading(python_path: tuple[Path, ...] = ()) -> Iterator[Loader]:
    """Inside, `import nki` gives ours even if the vendor's is installed, and what users print goes to stderr."""
    loader = Loader()
    known, path, argv, environment = set(sys.modules), list(sys.path), sys.argv, dict(os.environ)
    sys.path.insert(0, _COMPAT)
    importlib.import_module("nki")
    importlib.invalidate_caches()
    linecache.checkcache()
    sys.meta_path.insert(0, loader.stand_ins)
    for folder in reversed(python_path):
        loader.search(folder)
    try:
        with chdir(os.getcwd()), _stdout_as_stderr(), loader.stand_ins.changes:
            yield loader
    finally:
        loader.forget(known)
        sys.meta_path.remove(loader.stand_ins)
        sys.path[:], sys.argv = path, argv
        if os.environ != environment:
            os.environ.clear()
            os.environ.update(environment)


@contextmanager
def _stdout_as_stderr() -> Iterator[None]:
    """For child processes and C libraries too, which write to the descriptor."""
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


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python, to an installed package or to nkic, and so is not the user's."""
    folders = (_PACKAGE, *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
    return file.startswith(("<", *(folder + os.sep for folder in folders)))


def site_of_exception(error: BaseException) -> Site:
    """The innermost line of the user's that an exception passed through, and the calls that led there."""
    stack, traceback = [], error.__traceback__
    while traceback is not None:
        if not is_installed(traceback.tb_frame.f_code.co_filename):
            stack.append((traceback.tb_frame.f_code, traceback.tb_lasti))
        traceback = traceback.tb_next
    return site_of(stack[::-1]) or UNKNOWN_SITE


def failure_of(error: BaseException, file: Path) -> list[Diagnostic]:
    """The diagnostics of an exception that ended a file."""
    if isinstance(error, CompileError):
        return error.diagnostics
    if isinstance(error, Fault | DeviceError):
        return [error.diagnostic]
    if isinstance(error, SyntaxError) and error.filename and not is_installed(error.filename):
        return [syntax_fault(error, file).diagnostic]
    site = site_of_exception(error)
    site = Site(str(file), 0) if site is UNKNOWN_SITE else site
    error = _missing_name_behind(error) or error
    if code := vars(error).get("nkic_code"):  # such as a misspelt name of `nki`
        return [Fault(code, str(error), site, help=vars(error).get("nkic_help")).diagnostic]
    message, help = summary(error), None
    if isinstance(error, SystemExit):
        message = f"{short_path(file)} called sys.exit({error.code!r})"
    elif isinstance(error, ModuleNotFoundError):
        help = "install it, or add its folder to `python_path` in nkic.toml"
    return [Fault("file-failed", message, site, help=help).diagnostic]


def _missing_name_behind(error: BaseException) -> AttributeError | None:
    """`from nki.language import arange` drops the error that says what to write. This asks for it again."""
    match = re.match(r"cannot import name '(\w+)' from '((?:neuronxcc\.)?nki\b[\w.]*)'", str(error))
    try:
        if isinstance(error, ImportError) and match:
            getattr(sys.modules.get(match[2]), match[1])
    except AttributeError as missing:
        return missing
    return None
