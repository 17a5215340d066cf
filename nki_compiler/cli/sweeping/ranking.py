"""Ranks the results of a sweep, and renders them as a table or as JSON."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.output import render_rich
from nki_compiler.cli.sweeping.task import Timing
from nki_compiler.diagnostics.formats import as_json
from nki_compiler.diagnostics.text import printable


class Point(NamedTuple):
    case: Case
    timing: Timing

    @property
    def target(self) -> str:
        return self.case.settings.targets[0]

    @property
    def lnc(self) -> int | None:
        return self.timing.lnc or self.case.settings.lnc

    def __str__(self) -> str:
        values = [f"{name}={spec}" for name, spec in self.case.point.items()]
        return " ".join([*values, f"for {self.target}", *[f"lnc {self.lnc}"] * (self.lnc == 2)])


def ranked(points: Iterable[Point]) -> list[Point]:
    """Sort the points by time. Points without a time come last, and ties keep the grid's order."""
    return sorted(points, key=lambda point: (point.timing.time_ns is None, point.timing.time_ns or 0))


def axes_without_effect(points: Sequence[Point]) -> list[str]:
    """The swept names whose values all give the same time, whatever the other names' values are."""
    found = []
    for name in points[0].case.point:
        times: dict[object, set[float | None]] = {}
        for point in points:
            others = [spec for other, spec in point.case.point.items() if other != name]
            times.setdefault((point.target, point.case.settings.lnc, *others), set()).add(point.timing.time_ns)
        if len(times) < len(points) and all(len(each) == 1 for each in times.values()):
            found.append(name)
    return found


def table(points: Sequence[Point]) -> str:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    has_cores = any(point.lnc == 2 for point in points)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in ("rank", *points[0].case.point, "target", *["lnc"] * has_cores, "time (us)", "vs best"):
        grid.add_column(Text(printable(title)), justify="right", overflow="fold")
    if any(point.timing.diagnostics for point in points):
        grid.add_column("diagnostics", overflow="fold")
    best = points[0].timing.time_ns
    for rank, point in enumerate(points, 1):
        time = point.timing.time_ns
        cells = [
            "-" if time is None else rank,
            *point.case.point.values(),
            point.target,
            *[point.lnc or "-"] * has_cores,
        ]
        cells += [f"{time / 1e3:,.2f}", f"{time / best:.2f}x"] if time and best else ["-", "-"]
        if found := sorted(point.timing.diagnostics, key=lambda each: each.severity):
            place = f" at {found[0].site}" * (found[0].line > 0)
            cells.append(f"{found[0].severity}[{found[0].code}]{place}" + f", {len(found) - 1} more" * (len(found) > 1))
        grid.add_row(*(Text(printable(str(cell))) for cell in cells))
    return render_rich(grid)


def json_text(case: Case, points: Sequence[Point], verified: bool | None) -> str:
    entries = [
        {
            "rank": None if point.timing.time_ns is None else rank,
            "params": {name: _plain(spec.text) for name, spec in point.case.point.items()},
            "target": point.target,
            "lnc": point.lnc,
            "tensors": point.timing.tensors,
            "time_ns": point.timing.time_ns,
            "cycles": point.timing.cycles,
            "diagnostics": [as_json(each) for each in point.timing.diagnostics],
        }
        for rank, point in enumerate(points, 1)
    ]
    return json.dumps({"kernel": str(case), "points": entries, "verified": verified}, indent=2)


def _plain(text: str) -> Any:
    """The text's value if it is a Python literal that JSON can represent, and otherwise the text."""
    try:
        return json.loads(json.dumps(ast.literal_eval(text), allow_nan=False))
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return text
