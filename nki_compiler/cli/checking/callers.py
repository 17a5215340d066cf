"""Finds the test files that may call a kernel, from their imports."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from nki_compiler.cli.loading.sources import Source, package_folders


def files_reaching(targets: Sequence[Source], sources: Iterable[Source]) -> set[Path]:
    """The targets, and the sources that may import one: directly, through other sources or through a conftest.py."""
    reached, frontier, others = {each.file for each in targets}, list(targets), list(sources)
    while frontier:
        others = [each for each in others if each.file not in reached]
        frontier = [each for each in others if any(_depends_on(each, target) for target in frontier)]
        reached.update(each.file for each in frontier)
    return reached


def _depends_on(source: Source, other: Source) -> bool:
    if other.file.name == "conftest.py":
        return source.file.is_relative_to(other.file.parent)
    return source.may_import(other)


def import_roots(test: Source, targets: Iterable[Source]) -> tuple[Path, ...]:
    """The folders from which a test file imports these files, as it could if their project were installed."""
    tops = ((package_folders(each.file) or [each.file])[-1] for each in targets if test.may_import(each))
    return tuple(dict.fromkeys(top.parent for top in tops if top.stem != "nki"))
