"""Finds out whether a case reaches a file, by following import statements without running them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.errors import CommandError
from nki_compiler.cli.loading.sources import Source


def reaches(case: Case, file: Path) -> bool:
    """Whether the file is the case's own, or one that it imports, directly or not.

    An import that cannot be resolved, as after a change to `sys.path`, counts if it has the file's name.
    """
    source = _source(case.file)
    folders = [*case.settings.python_path, case.file.parent, case.file.parents[source.package_depth if source else 0]]
    pending, seen, wanted = [case.file], set(), os.path.realpath(file)
    while pending:
        if (real := os.path.realpath(current := pending.pop())) == wanted:
            return True
        if real not in seen and (source := _source(current)):
            seen.add(real)
            for dotted in source.imports.values():
                found = list(_files_of(dotted, current, folders))
                if not found and file.suffix == ".py" and file.stem in dotted.split("."):
                    return True
                pending += found
    return False


@cache
def _source(file: Path) -> Source | None:
    try:
        return Source.read(file)
    except CommandError:  # the check will say what is wrong with it
        return None


def _files_of(dotted: str, importer: Path, folders: Sequence[Path]) -> Iterator[Path]:
    """The files that importing a dotted name may run: the module's own, and those of its packages."""
    name = dotted.lstrip(".")
    if level := len(dotted) - len(name):
        folders = importer.parents[level - 1 : level]
    for path in folders:
        for part in name.split("."):
            path /= part
            yield from filter(os.path.isfile, (path / "__init__.py", path.parent / f"{part}.py"))
