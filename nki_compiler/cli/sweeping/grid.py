"""Builds the points of a sweep from its `-p` options."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.cases.selection import single_target
from nki_compiler.cli.cases.specs import Spec
from nki_compiler.cli.errors import CommandError
from nki_compiler.cli.options import assignments, target_names
from nki_compiler.target.devices import device_named

MAX_POINTS = 100_000
_CLOSERS: Mapping[str, str] = {"(": ")", "[": "]", "{": "}", "'": "'", '"': '"'}


def grid(case: Case, words: Iterable[str], targets: tuple[str, ...]) -> list[Case]:
    """Return a case for each combination of the values of `-p NAME=V1,V2`. The last name varies fastest."""
    axes = {name: _values(name, text) for name, text in assignments("-p", words, "rows=64,128").items()}
    targets = target_names(axes.pop("target", targets)) or (single_target(case) or device_named().name,)
    cores = axes.pop("lnc", None)
    if cores and not {*cores} <= {"1", "2"}:
        raise CommandError("bad-option", f"`-p lnc` takes 1 and 2, not {', '.join(cores)}")
    settings = [
        replace(
            case.settings, targets=(target,), lnc=int(lnc) if lnc else case.settings.lnc, python_path=(), data_files=()
        )
        for target in targets
        for lnc in cores or [""]
    ]
    if len(settings) * math.prod(map(len, axes.values())) > MAX_POINTS:
        raise CommandError(
            "bad-option", f"the grid has over {MAX_POINTS:,} points", help="sweep fewer values at a time"
        )
    specs = [[Spec.of(text, Path.cwd()) for text in texts] for texts in axes.values()]
    return [
        replace(case.with_settings(setting), point=dict(zip(axes, values)))
        for setting in settings
        for values in itertools.product(*specs)
    ]


def _values(name: str, text: str) -> list[str]:
    """Split a list of values at the commas that are outside brackets and quotes."""
    values, closers = [""], [""]
    for character in text:
        if character == "," and len(closers) == 1:
            values.append("")
            continue
        if character == closers[-1]:
            closers.pop()
        elif character in _CLOSERS and closers[-1] not in ("'", '"'):
            closers.append(_CLOSERS[character])
        values[-1] += character
    found = list(dict.fromkeys(value.strip() for value in values if value.strip()))
    if len(closers) > 1 or not found:
        problem = f"lacks a closing {closers[-1]}" if found else "has no values"
        raise CommandError("bad-argument", f"`-p {name}={text}` {problem}", help="write -p NAME=V1,V2,...")
    return found
