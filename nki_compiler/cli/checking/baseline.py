"""Baseline files, which keep the time, instruction count and peak memory of each call, and comparisons with them."""

from __future__ import annotations

import json
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from nki_compiler.cli.checking.results import CallResult, CheckResult, Measurement
from nki_compiler.cli.errors import CommandError, exit_status
from nki_compiler.cli.files import read_text
from nki_compiler.cli.output import emit, pluralize
from nki_compiler.diagnostics import UNKNOWN_SITE, Site, diagnose
from nki_compiler.diagnostics.text import short_path

FORMAT_VERSION = 1
_NAMED_CALLS = 5


class Key(NamedTuple):
    """Identifies a call across runs and checkouts."""

    kernel: str
    """`FILE:KERNEL`, with the file relative to the top of the repository."""
    name: str
    """The case's name, or else the call with its arguments."""
    target: str

    @classmethod
    def of(cls, *parts: str) -> Key:
        """A key in composed Unicode, since macOS and Linux may spell one file's name differently."""
        return cls(*(unicodedata.normalize("NFC", part) for part in parts))

    @property
    def title(self) -> str:
        file, _, function = self.kernel.rpartition(":")
        return f"{file}:{self.name}" if self.name.startswith(f"{function}(") else f"{self.kernel} [{self.name}]"


Baseline = Mapping[Key, Measurement]


class Row(NamedTuple):
    """A call of this run, with its figures in the baseline if it is there."""

    key: Key
    result: CallResult
    before: Measurement | None

    @property
    def has_failed(self) -> bool:
        return bool(exit_status(self.result.diagnostics))

    @property
    def slowdown(self) -> float | None:
        """The growth of the time in percent."""
        now, before = self.result.measurement, self.before
        return 100 * (now.time_ns / before.time_ns - 1) if now and before else None

    def as_json(self) -> dict[str, Any]:
        figures = {}
        for name in Measurement._fields:
            figures[name] = getattr(self.result.measurement, name, None)
            figures[f"baseline_{name.removeprefix('time_')}"] = getattr(self.before, name, None)
        return {**self.key._asdict(), "lnc": self.result.lnc, **figures}


class Comparison(NamedTuple):
    """The calls of a run, paired with those of a baseline if there is one."""

    rows: list[Row]
    baseline: Baseline | None

    @classmethod
    def of(cls, results: Sequence[CheckResult], baseline: Baseline | None) -> Comparison:
        return cls([Row(key, each, (baseline or {}).get(key)) for key, each in _keyed(results)], baseline)

    @property
    def measured(self) -> Baseline:
        return {row.key: row.result.measurement for row in self.rows if row.result.measurement}

    def annotate(self, max_slowdown: float | None) -> None:
        """Add the differences from the baseline to each call's remarks, and an error if it slowed down by too much."""
        for row in self.rows:
            now, before = row.result.measurement, row.before
            if now is None or before is None:
                continue
            change = percent_change(now.time_ns, before.time_ns)
            growth = {
                "instructions": now.instructions - before.instructions,
                "B of SBUF": now.peak_sbuf_bytes - before.peak_sbuf_bytes,
                "B of PSUM": now.peak_psum_bytes - before.peak_psum_bytes,
            }
            others = [f"{difference:+,} {unit}" for unit, difference in growth.items() if difference]
            row.result.remarks += [change, *others]
            if max_slowdown is not None and round(row.slowdown or 0, 9) > max_slowdown:
                message = (
                    f"{row.key.title} takes {now.time_ns / 1e3:,.2f} us on {row.key.target}, "
                    f"and took {before.time_ns / 1e3:,.2f} us in the baseline"
                )
                notes = [", ".join([f"that is {change}", *others]) + f"; --max-slowdown allows {max_slowdown:g}%"]
                row.result.diagnostics.append(diagnose("slower-than-baseline", row.result.site, message, notes=notes))

    def notes(self) -> Iterator[str]:
        """Notes on the calls that could not be compared."""
        if self.baseline is None:
            return
        present = {row.key for row in self.rows}
        if new := [key for key in self.measured if key not in self.baseline]:
            yield f"not in the baseline, so not compared: {_listed(new)}"
        if gone := [key for key in self.baseline if key not in present]:
            yield f"only in the baseline: {_listed(gone)}"


def percent_change(now: float, before: float) -> str:
    return "0%" if now == before else f"{now / before - 1:+.1%}"


def _listed(keys: Sequence[Key]) -> str:
    more = [f"and {pluralize(len(keys) - _NAMED_CALLS, 'more call')}"] * (len(keys) > _NAMED_CALLS)
    return "; ".join([*(f"{key.title} for {key.target}" for key in keys[:_NAMED_CALLS]), *more])


def _keyed(results: Iterable[CheckResult]) -> Iterator[tuple[Key, CallResult]]:
    """Give each call a key. Calls that would share one are numbered in order."""
    seen: Counter[Key] = Counter()
    repository_of = cache(_repository_of)
    for result in results:
        if (case := result.case) is None:
            continue
        top = repository_of(case.file.parent) or (
            Path.cwd() if case.site == UNKNOWN_SITE else Path(case.site.file).parent
        )
        file = Path(os.path.relpath(case.file, top)).as_posix()
        for each in result.call_results:
            call = re.sub(r" at 0x[0-9a-f.]*", "", each.call)  # an object's address differs from run to run
            name = case.name or call + f" lnc {each.lnc}" * (each.lnc > 1) + result.tag
            key = Key.of(f"{file}:{call.partition('(')[0]}", name, each.target)
            seen[key] += 1
            yield key._replace(name=key.name + f" #{seen[key]}" * (seen[key] > 1)), each


def _repository_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


def write_baseline(baseline: Baseline, file: Path) -> None:
    cases = [key._asdict() | measurement._asdict() for key, measurement in sorted(baseline.items())]
    emit(json.dumps({"version": FORMAT_VERSION, "cases": cases}, indent=2), file)


def read_baseline(file: Path) -> Baseline:
    def invalid(problem: str, line: int = 0, help: str | None = None) -> CommandError:
        return CommandError("bad-baseline", f"{short_path(file)} {problem}", Site(str(file), line), help=help)

    try:
        data = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise invalid(f"is not valid JSON: {getattr(error, 'msg', error)}", getattr(error, "lineno", 0)) from None
    version = data.get("version") if isinstance(data, dict) else None
    if type(version) is int and version > FORMAT_VERSION:
        raise invalid(f"has version {version}, and this nkic reads version {FORMAT_VERSION}", help="upgrade nkic")
    if version != FORMAT_VERSION or not isinstance(data.get("cases"), list):
        raise invalid(f'is not a baseline, which has `"version": {FORMAT_VERSION}` and a list of `cases`')
    baseline = {}
    for number, case in enumerate(data["cases"], 1):
        for name in (*Key._fields, *Measurement._fields):
            if not isinstance(case, dict) or not _is_valid(name, case.get(name)):
                raise invalid(f"has no valid `{name}` in its case {number}")
        key = Key.of(*(case[name] for name in Key._fields))
        if key in baseline:
            raise invalid(f"lists {key.title} for {key.target} twice")
        baseline[key] = Measurement(*(case[name] for name in Measurement._fields))
    return baseline


def _is_valid(name: str, value: object) -> bool:
    if name in Key._fields:
        return isinstance(value, str)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return (value > 0 if name == "time_ns" else value >= 0) and value < sys.float_info.max
