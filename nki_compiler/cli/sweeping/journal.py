"""The journal of a sweep: the points timed so far, kept on disk so that an interrupted sweep can resume.

A point is reused only if none of its inputs has changed: the command's settings, the files that it read, the
environment variables that those files name, and nkic itself.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
import time
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.output import note
from nki_compiler.cli.sweeping.task import SweepTask, Timing
from nki_compiler.cli.workers.remote import forwarded_environment
from nki_compiler.diagnostics import Diagnostic, Site
from nki_compiler.layout import SOURCE_FOLDERS


class Journal:
    """A file in the user's cache folder, with one line of JSON for each timed point."""

    def __init__(self, case: Case) -> None:
        cache_folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self.path = Path(cache_folder, "nkic", "sweeps", f"{_digest(str(case.file), case.kernel)}.jsonl")
        self._started = time.time_ns()
        self._context = _digest(sys.version, os.getcwd(), sorted(forwarded_environment().items()), _nkic_files())
        self._fingerprint = cache(_fingerprint)
        self._can_write = True

    def load(self, tasks: list[SweepTask]) -> dict[int, Timing]:
        """Return the recorded timings that are still valid, keyed by the position of their task."""
        positions = {self._key(task): position for position, task in enumerate(tasks)}
        found = {}
        with suppress(OSError), self.path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, KeyError, TypeError):  # a line that was cut off, or is of another sweep
                    record = json.loads(line)
                    position, timing = positions[record["key"]], _timing(record["timing"])
                    if record["states"] == [self._fingerprint(path) for path in timing.inputs or ()]:
                        found[position] = timing
        return found

    def record(self, task: SweepTask, timing: Timing) -> None:
        """Record a point, unless one of its files changed during the sweep, when it may have read either version."""
        if timing.inputs is None or not self._can_write or any(map(self._is_edited, timing.inputs)):
            return
        states = [self._fingerprint(path) for path in timing.inputs]
        line = json.dumps({"key": self._key(task), "states": states, "timing": asdict(timing)})
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8") as file:
                file.write(f"\n{line}\n")
        except OSError as error:
            self._can_write = False
            note(f"this sweep cannot be resumed, as {self.path} cannot be written: {error.strerror}")

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def _key(self, task: SweepTask) -> str:
        return _digest(self._context, task)

    def _is_edited(self, path: str) -> bool:
        try:
            return os.stat(path).st_ctime_ns >= self._started
        except OSError:
            return False


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _fingerprint(path: str) -> str:
    try:
        with open(path, "rb") as file:
            contents = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            words = (
                set(re.findall(r"""["'](\w+)["']""", file.read().decode("latin-1"))) if path.endswith(".py") else set()
            )
    except OSError:
        return "unreadable"
    return _digest(contents, sorted((name, value) for name, value in os.environ.items() if name in words))


def _nkic_files() -> list[tuple[str, int, int]]:
    found = []
    for folder, _, names in chain.from_iterable(os.walk(top, followlinks=True) for top in SOURCE_FOLDERS):
        for path in (os.path.join(folder, name) for name in names if name.endswith((".py", ".toml"))):
            status = os.stat(path)
            found.append((path, status.st_size, status.st_mtime_ns))
    return sorted(found)


def _timing(fields: dict[str, Any]) -> Timing:
    diagnostics = [
        Diagnostic(**each | {"notes": tuple(each["notes"]), "calls": tuple(Site(*call) for call in each["calls"])})
        for each in fields["diagnostics"]
    ]
    return replace(Timing(**fields), diagnostics=diagnostics)
