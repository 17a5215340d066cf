"""Follows the import statements of the user's files, without running them.

A case has a known search path, so its imports are resolved to files. The search path of a test is known only once
pytest runs, so its imports are matched by name.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from nki_compiler.cli.errors import CommandError
from nki_compiler.cli.loading.sources import Source, package_folders

Node = TypeVar("Node")


def files_reaching(targets: Iterable[Source], sources: Sequence[Source]) -> set[Path]:
    """The targets, and the sources that may import one: directly, through other sources or through a conftest.py."""

    def importers(imported: Source) -> Iterator[Source]:
        if imported.file.name == "conftest.py":
            return (each for each in sources if each.file.is_relative_to(imported.file.parent))
        return (each for each in sources if each.may_import(imported))

    return {each.file for each in _reachable(targets, importers)}


def import_roots(test: Source, targets: Iterable[Source]) -> tuple[Path, ...]:
    """The folders from which a test file imports these files, as it could if their project were installed."""
    tops = ((package_folders(each.file) or [each.file])[-1] for each in targets if test.may_import(each))
    return tuple(dict.fromkeys(top.parent for top in tops if top.stem != "nki"))


def reaches(start: Path, file: Path, python_path: Sequence[Path]) -> bool:
    """Whether `file` is `start`, or a file that `start` imports, directly or not.

    An import that cannot be resolved, as after a change to `sys.path`, counts if it has the file's name.
    """
    source = _source(start)
    folders = [*python_path, start.parent, start.parents[source.package_depth if source else 0]]

    def imported(importer: Path) -> Iterator[Path]:
        parsed = _source(importer)
        for dotted in parsed.imported_names if parsed else ():
            if found := list(_files_of(dotted, importer, folders)):
                yield from found
            elif file.suffix == ".py" and file.stem in dotted.split("."):
                yield file

    return os.path.realpath(file) in map(os.path.realpath, _reachable([start], imported))


def _reachable(roots: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """Yield the roots, and each node that can be reached from them, once."""
    pending, seen = list(roots), set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node
            pending += neighbours(node)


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
