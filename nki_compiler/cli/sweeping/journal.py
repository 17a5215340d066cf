"""The journal of a sweep: the points timed so far, kept on disk so that an interrupted sweep can resume."""

from __future__ import annotations

import os
import time

from nki_compiler.cli.caching.dependencies import Fingerprinter, digest
from nki_compiler.cli.caching.store import ResultStore
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.sweeping.task import SweepTask, Timing


class Journal:
    def __init__(self, case: Case, *, is_remote: bool) -> None:
        self._store: ResultStore[Timing] = ResultStore("sweeps", digest(str(case.file), case.kernel))
        self._is_remote, self._started, self._fingerprint = is_remote, time.time_ns(), Fingerprinter()

    def load(self, task: SweepTask) -> Timing | None:
        """Return the task's recorded timing, if that is still valid."""
        return self._store.load(task)

    def record(self, task: SweepTask, timing: Timing) -> None:
        if self._is_remote and timing.dependencies is not None:
            # The worker read copies, so take the fingerprints of the originals, unless they changed after copying.
            names = timing.dependencies.fingerprints
            timing.dependencies.fingerprints = {each: self._fingerprint(each) for each in names}
            files = [name for kind, name in names if kind == "path" and os.path.isfile(name)]
            if any(os.stat(file).st_ctime_ns >= self._started for file in files):
                return
        self._store.save(task, timing)

    def discard(self) -> None:
        self._store.discard()
