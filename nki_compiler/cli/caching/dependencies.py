"""The dependencies of a task, and their fingerprints. A result is valid while no fingerprint has changed."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import all_suffixes
from typing import Literal, NamedTuple, TypeAlias

Dependency: TypeAlias = tuple[Literal["path", "listing", "module", "variable", "environment"], str]
"""An input that a task read, as its kind and its name:

- "path": a file's contents, or that the path is a folder or is absent;
- "listing": the entries of a folder;
- "module": the entries of a folder that `import NAME` could load, written as FOLDER/NAME;
- "variable": an environment variable, which may be unset;
- "environment": all the environment variables.
"""

_MAX_HASHED_BYTES = 1 << 26
_SUFFIXES = all_suffixes()
unwatched_stat = os.stat
"""`os.stat` itself. While dependencies are recorded, that name refers to a wrapper."""


@dataclass
class Dependencies:
    """The inputs that a task read, each with its fingerprint at that time."""

    fingerprints: dict[Dependency, str] = field(default_factory=dict)
    untracked: str | None = None
    """Why the result must not be reused, if the task did something whose inputs are unknown."""


class Fingerprinter:
    """Computes fingerprints, each only once."""

    def __init__(self) -> None:
        self._environment = dict(os.environ)
        self._known: dict[Dependency, str] = {}
        self._entries: dict[str, Mapping[str, bool] | None] = {}

    def __call__(self, dependency: Dependency) -> str:
        if (known := self._known.get(dependency)) is None:
            known = self._known[dependency] = self._compute(dependency)
        return known

    def _compute(self, dependency: Dependency) -> str:
        kind, name = dependency
        match kind:
            case "path":
                return path_fingerprint(name)
            case "listing":
                return digest(_entries_of(name))
            case "module":
                return self._importable(*os.path.split(name))
            case "variable":
                return digest(self._environment.get(name))
            case "environment":
                return digest(sorted(self._environment.items()))

    def _importable(self, folder: str, name: str) -> str:
        if folder not in self._entries:
            self._entries[folder] = _entries_of(folder)
        if (entries := self._entries[folder]) is None:  # it may be a zip file
            return path_fingerprint(folder) if os.path.isfile(folder) else ""
        found = [suffix for suffix in _SUFFIXES if name + suffix in entries]
        if entries.get(name):
            found.append("/" + self._importable(os.path.join(folder, name), "__init__"))
        return " ".join(found)


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def is_in_site_packages(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


class Stamp(NamedTuple):
    """The parts of a file's status that change whenever it is written or replaced."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def file_stamp(path: str) -> Stamp | None:
    """The stamp of a regular file, or None for any other path."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := unwatched_stat(path)).st_mode):
            return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return None


def path_fingerprint(path: str) -> str:
    """A file's digest, or what else is at the path. A large file is judged by its stamp, and is not read."""
    link = ""
    try:
        if stat.S_ISLNK((status := os.lstat(path)).st_mode):
            link = f"{os.readlink(path)} -> "
            status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return link + stat.filemode(status.st_mode)[0]
        if status.st_size > _MAX_HASHED_BYTES:
            return link + digest(file_stamp(path))
        with open(path, "rb") as file:
            return link + hashlib.sha256(file.read()).hexdigest()[:32]
    except (OSError, ValueError) as error:
        return link + type(error).__name__


def _entries_of(folder: str) -> dict[str, bool] | None:
    """Whether each entry of a folder is a folder, by name. Python's bytecode caches are left out."""
    try:
        with os.scandir(folder) as entries:
            return dict(sorted((each.name, each.is_dir()) for each in entries if each.name != "__pycache__"))
    except (OSError, ValueError):
        return None
