"""The store of task results on disk, with one file for each task.

A file holds a checksum and then the pickled result. The checksum also covers the file's name and the installation. So a
file that is damaged, half written, or from another nkic is a miss, and runs can share a store without locks.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from nki_compiler.cli.caching.dependencies import Dependencies, Fingerprinter, digest
from nki_compiler.cli.caching.installation import installation_fingerprint
from nki_compiler.cli.output import note
from nki_compiler.diagnostics import Diagnostic

_VARIABLE_PREFIXES = ("NEURON_", "NKI_", "NKIC_", "PYTHON")
"""The prefixes of the environment variables that may be read before a task starts."""
_TRANSIENT_CODES = frozenset(("file-failed", "python-error", "out-of-host-memory", "internal-error", "worker-lost"))
"""The errors that may have a cause that is not tracked, such as a full disk."""
_MAX_IDLE_SECONDS = 30 * 24 * 3600
_CHECKSUM_BYTES = 32


class Reusable(Protocol):
    dependencies: Dependencies | None

    @property
    def all_diagnostics(self) -> Iterable[Diagnostic]: ...


Result = TypeVar("Result", bound=Reusable)


class ResultStore(Generic[Result]):
    """A folder in the user's cache. A result's key is the `repr` of its task, so it covers every field of the task."""

    def __init__(self, *name: str) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nkic")
        self.folder = cache.joinpath(*name)
        variables = sorted(pair for pair in os.environ.items() if pair[0].startswith(_VARIABLE_PREFIXES))
        self._context = digest(sys.prefix, os.getcwd(), variables)
        self._installation = installation_fingerprint(cache)
        self._fingerprint = Fingerprinter()
        self._can_write = self._installation is not None

    def load(self, task: object) -> Result | None:
        """The task's stored result, unless one of its dependencies has changed."""
        file = self._file(task)
        try:
            data = file.read_bytes()
        except OSError:
            return None
        if data[:_CHECKSUM_BYTES] != self._checksum(file, data[_CHECKSUM_BYTES:]):
            return None
        result: Result = pickle.loads(data[_CHECKSUM_BYTES:])
        assert result.dependencies is not None
        if any(self._fingerprint(each) != before for each, before in result.dependencies.fingerprints.items()):
            return None
        with suppress(OSError):
            os.utime(file)
        return result

    def save(self, task: object, result: Result) -> None:
        """Store a result, if all that it depends on is known."""
        self._fingerprint = Fingerprinter()  # the task may have written files that other tasks read
        if not self._can_write or result.dependencies is None or result.dependencies.untracked:
            return
        if any(each.code in _TRANSIENT_CODES for each in result.all_diagnostics):
            return
        file, data = self._file(task), pickle.dumps(result)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.write_bytes(self._checksum(file, data) + data)
        except OSError as error:
            self._can_write = False
            note(f"results are not kept for the next run, as {self.folder} cannot be written: {error.strerror}")

    def prune(self) -> None:
        """Delete the results that no run has used for a month."""
        with suppress(OSError), os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    if entry.stat().st_mtime < time.time() - _MAX_IDLE_SECONDS:
                        os.unlink(entry)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _file(self, task: object) -> Path:
        return self.folder / digest(self._context, task)

    def _checksum(self, file: Path, data: bytes) -> bytes:
        return hashlib.sha256(f"{file.name} {self._installation}".encode() + data).digest()
