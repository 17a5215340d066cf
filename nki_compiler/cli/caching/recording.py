"""Records the dependencies of a task while it runs.

An audit hook reports opened files and listed folders. Python raises no audit event for `os.stat`, `os.environ`, stdin
or the search for a module, so those are wrapped. Each fingerprint is taken just before the task first looks, so an edit
during the task cannot be mistaken for what the task read.
"""

from __future__ import annotations

import os
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from importlib.machinery import PathFinder
from importlib.util import source_from_cache
from types import FrameType
from typing import Any

from nki_compiler.cli.caching.dependencies import (
    Dependencies,
    Dependency,
    Fingerprinter,
    Stamp,
    file_stamp,
    is_in_site_packages,
    unwatched_stat,
)
from nki_compiler.layout import SOURCE_FOLDERS

_UNTRACKED_EVENTS = {
    **dict.fromkeys(
        (
            "subprocess.Popen",
            "os.system",
            "os.posix_spawn",
            "os.spawn",
            "os.fork",
            "os.forkpty",
            "_winapi.CreateProcess",
        ),
        "starts a process",
    ),
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"), "uses a socket"),
    "sqlite3.connect": "opens a database",
    "builtins.breakpoint": "has a breakpoint",
}
_TRUSTED_NATIVE_PACKAGES = sys.stdlib_module_names - {"_dbm", "_gdbm"} | {
    *("nki_compiler", "numpy", "ml_dtypes", "scipy", "torch", "optree", "jax", "jaxlib", "yaml", "markupsafe"),
    "threadpoolctl",
}
"""The packages whose native code does not open the user's files except through Python, where the hooks see it."""
_STATUS_FUNCTIONS = [
    *((os, name) for name in ("stat", "lstat", "access", "readlink")),
    *((os.path, name) for name in ("exists", "lexists", "isfile", "isdir", "islink") if os.name == "nt"),
]
"""The functions that look at a path without opening it. Except on Windows, those of `os.path` call `os.stat`."""
_IGNORED_PATHS = (
    *("/proc/", "/sys/", "/dev/null", "/dev/zero", "/dev/urandom", "/dev/random"),
    *(os.path.join(folder, "") for folder in SOURCE_FOLDERS),  # the installation's fingerprint covers these
)
_STANDARD_LIBRARY = os.path.join(os.path.dirname(threading.__file__), "")

_active: list[_Recorder] = []


@contextmanager
def recording(files: Iterable[os.PathLike[str]] = ()) -> Iterator[Dependencies]:
    """Yield the dependencies of all that this process does inside the block. `files` count as read."""
    _install_audit_hook()
    recorder = _Recorder()
    for file in files:
        recorder.add_path(file)
    with ExitStack() as stack:
        for module, name in _STATUS_FUNCTIONS:
            stack.enter_context(_replaced(module, name, _watched_function(getattr(module, name), recorder)))
        for name in {"environ", "environb"} & vars(os).keys():
            stack.enter_context(_replaced(getattr(os, name), "__class__", _watched_environment(recorder)))
        if sys.stdin is not None:
            stack.enter_context(_replaced(sys, "stdin", _WatchedInput(sys.stdin, recorder)))
        stack.enter_context(_replaced(PathFinder, "find_spec", _watched_finder(PathFinder.find_spec, recorder)))
        _active.append(recorder)
        stack.callback(_active.remove, recorder)
        yield recorder.dependencies
    recorder.check_stamps()


class _Recorder:
    def __init__(self) -> None:
        self.dependencies = Dependencies()
        self._fingerprint = Fingerprinter()
        self._stamps: dict[str, Stamp | None] = {}
        self._busy: set[int] = set()
        """The threads that are taking a fingerprint, whose own reads are not the task's."""

    def add(self, dependency: Dependency) -> None:
        fingerprints, thread = self.dependencies.fingerprints, threading.get_ident()
        if dependency not in fingerprints and thread not in self._busy:
            self._busy.add(thread)
            try:
                if dependency[0] == "path":
                    self._stamps[dependency[1]] = file_stamp(dependency[1])
                fingerprints.setdefault(dependency, self._fingerprint(dependency))
            finally:
                self._busy.remove(thread)

    def add_path(self, path: Any) -> None:
        if name := _tracked_name(path):
            self.add(("path", name))

    def mark_untracked(self, reason: str) -> None:
        self.dependencies.untracked = self.dependencies.untracked or reason

    def check_stamps(self) -> None:
        for path, before in self._stamps.items():
            if file_stamp(path) != before:
                self.mark_untracked(f"reads {os.path.basename(path)}, which changed meanwhile")

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if threading.get_ident() in self._busy:
            return
        if event == "open":
            self._on_open(arguments[0], arguments[2])
        elif event in ("os.listdir", "os.scandir"):
            if isinstance(arguments[0], int):
                self.mark_untracked("lists a folder by its descriptor")
            elif (name := _tracked_name(arguments[0] or os.curdir)) and not _is_import_system(sys._getframe(2)):
                self.add(("listing", name))
        elif event == "import" and arguments[1] is not None:  # an extension module
            if (package := arguments[0].partition(".")[0]) not in _TRUSTED_NATIVE_PACKAGES:
                self.mark_untracked(f"imports {package}, whose native code may read any file")
        elif event == "ctypes.dlopen" and arguments[0] is not None:
            if _calling_package(sys._getframe(2)) not in _TRUSTED_NATIVE_PACKAGES:
                self.mark_untracked("loads a native library")
        elif event in _UNTRACKED_EVENTS:
            self.mark_untracked(_UNTRACKED_EVENTS[event])

    def _on_open(self, path: Any, flags: int) -> None:
        if path == 0:
            self.mark_untracked("reads stdin")
        if not (name := _tracked_name(path)):
            return
        is_bytecode = ".pyc" in name and _is_import_system(sys._getframe(3))
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            if not is_bytecode:
                self.add_path(os.path.dirname(name))
        elif is_bytecode and (source := _source_of(name)):
            self.add_path(source)
            # Python compares only whole seconds and sizes, so it may take stale bytecode for a source edited since.
            if (
                not is_in_site_packages(source)
                and unwatched_stat(source).st_ctime_ns >= unwatched_stat(name).st_mtime_ns
            ):
                raise OSError("stale bytecode")  # the import system then compiles the source
        else:
            self.add_path(name)
            with suppress(OSError, ValueError):
                if not stat.S_ISREG(mode := unwatched_stat(name).st_mode) and not stat.S_ISDIR(mode):
                    self.mark_untracked(f"reads {name}, which is not a regular file")


def _tracked_name(path: Any) -> str | None:
    """The absolute name of a path, or None for a descriptor, or for a file of the system, of Python or of nkic."""
    if not isinstance(path, str | bytes | os.PathLike):
        return None
    name = os.fsdecode(path)
    if not os.path.isabs(name):  # `..` is kept, since it may follow a symbolic link
        name = os.path.join(os.getcwd(), name)
    is_python = (name + os.sep).startswith(_STANDARD_LIBRARY) and not is_in_site_packages(name)
    return None if is_python or name.startswith(_IGNORED_PATHS) else name


def _source_of(bytecode: str) -> str | None:
    try:
        return source_from_cache(bytecode)
    except ValueError:  # a module that is shipped without its source
        return None


def _is_import_system(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<frozen importlib")


def _calling_package(frame: FrameType) -> str:
    while (package := str(frame.f_globals.get("__name__")).partition(".")[0]) == "ctypes" and frame.f_back:
        frame = frame.f_back
    return package


@cache
def _install_audit_hook() -> None:
    """Install the hook only once, because an audit hook cannot be removed."""
    events = {"open", "os.listdir", "os.scandir", "import", "ctypes.dlopen", *_UNTRACKED_EVENTS}

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in events:
            for recorder in _active:
                recorder.on_event(event, arguments)

    sys.addaudithook(hook)


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _watched_function(function: Callable[..., Any], recorder: _Recorder) -> Callable[..., Any]:
    @wraps(function)
    def watched(path: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("dir_fd") is not None:
            recorder.mark_untracked("finds a file through a folder's descriptor")
        recorder.add_path(path)
        return function(path, *args, **kwargs)

    unbound = staticmethod(watched)  # like a built-in function, it must not become a method if a class stores it
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if function in functions:
            functions.add(unbound)
    return unbound


def _watched_finder(find_spec: Callable[..., Any], recorder: _Recorder) -> Any:
    """Wrap the search for a module, to record every folder in which a new module could shadow it."""

    def watched(finder: type, fullname: str, path: Sequence[str] | None = None, target: object = None) -> Any:
        for folder in filter(None, map(_tracked_name, sys.path if path is None else path)):
            recorder.add(("module", os.path.join(folder, fullname.rpartition(".")[2])))
        return find_spec(fullname, path, target)

    return classmethod(watched)


def _watched_environment(recorder: _Recorder) -> type:
    class WatchedEnvironment(os._Environ[Any]):
        def __getitem__(self, name: Any) -> Any:
            if isinstance(name, str | bytes):
                recorder.add(("variable", os.fsdecode(name).upper() if os.name == "nt" else os.fsdecode(name)))
            return super().__getitem__(name)

        def __iter__(self) -> Iterator[Any]:
            recorder.add(("environment", ""))
            return super().__iter__()

    return WatchedEnvironment


class _WatchedInput:
    """A proxy for `sys.stdin` that notices reads."""

    def __init__(self, stream: Any, recorder: _Recorder) -> None:
        self._stream, self._recorder = stream, recorder

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("read", "buffer", "fileno")):
            self._recorder.mark_untracked("reads stdin")
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.readline, "")
