"""The log of the kernel calls under `nkic exec`, one JSON array a line, and the summary that is printed from it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nki_compiler.cli.output import pluralize
from nki_compiler.diagnostics.text import short_path

_LINES_PER_KERNEL = 4


class LoggedCall(NamedTuple):
    file: str
    call: str
    """The kernel's name and its arguments, with tensors as their shapes."""
    target: str = ""
    time_ns: float | None = None
    failure: str = ""
    """The codes of the call's errors, or the type of its exception."""

    def append_to(self, log: str) -> None:
        # A process that outlives the command finds the log's folder gone.
        with suppress(FileNotFoundError), open(log, "a", encoding="ascii") as file:
            file.write(json.dumps(self) + "\n")


def summary(log: Path) -> Iterator[str]:
    """Yield a line for each distinct call, the slowest of each kernel first, and then the totals."""
    counts = Counter(LoggedCall(*json.loads(line)) for line in log.read_text("ascii").splitlines())
    if not counts:
        yield "nkic exec: no kernel was called"
        return
    groups: dict[tuple[str, str, str], list[LoggedCall]] = {}
    for each in counts:
        groups.setdefault((each.failure, each.file, each.call.partition("(")[0]), []).append(each)
    yield f"{'estimate':>13} {'calls':>7}  kernel"
    for (failure, _, name), calls in sorted(groups.items()):
        calls.sort(key=lambda each: -(each.time_ns or 0))
        shown = calls if len(calls) <= _LINES_PER_KERNEL else calls[: _LINES_PER_KERNEL - 1]
        for each in shown:
            detail = f": {failure}" if failure else f" on {each.target}"
            yield f"{_estimate(each):>13} {counts[each]:7,}  {short_path(each.file)}:{each.call}{detail}"
        if rest := calls[len(shown) :]:
            bound = "FAILED" if failure else f"≤ {_estimate(rest[0])}"
            yield f"{bound:>13} {sum(counts[each] for each in rest):7,}  {name} with {len(rest):,} other argument lists"
    total_us = sum((each.time_ns or 0) * count for each, count in counts.items()) / 1e3
    failed = sum(count for each, count in counts.items() if each.failure)
    yield (
        f"nkic exec: simulated {pluralize(counts.total(), 'call')}{f', of which {failed:,} failed' if failed else ''}; "
        f"estimated time on the device {total_us:,.2f} us"
    )


def _estimate(call: LoggedCall) -> str:
    return "FAILED" if call.failure else "unknown" if call.time_ns is None else f"{call.time_ns / 1e3:,.2f} us"
