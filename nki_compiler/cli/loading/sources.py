"""Static analysis of a Python file: its imports and kernels, found without running it."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from nki_compiler.cli.errors import CommandError, exception_summary
from nki_compiler.cli.files import read_bytes
from nki_compiler.diagnostics import Site

_NKI_PACKAGES = ("nki", "neuronxcc")


class Definition(NamedTuple):
    """A function definition in a source file."""

    name: str
    site: Site
    first_line: int
    """The line of the first decorator, or else of the `def`. It equals the code object's `co_firstlineno`."""
    parameters: tuple[str, ...]
    required: tuple[str, ...]
    """The parameters that have no default."""


class Source:
    """A parsed Python file."""

    def __init__(self, file: Path, tree: ast.Module) -> None:
        self.file, self.tree = file, tree

    @classmethod
    def read(cls, file: Path) -> Source:
        data = read_bytes(file)
        try:
            with warnings.catch_warnings(action="ignore"):
                return cls(file, ast.parse(data, str(file)))
        except (SyntaxError, ValueError, RecursionError) as error:
            if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
                message = "Python cannot read a file saved as UTF-16"
                raise CommandError("file-failed", message, Site(str(file), 0), help="save it as UTF-8") from None
            raise syntax_error(error, file) from None

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def _imports(self) -> dict[str, list[str]]:
        """The dotted names behind each imported name. It has several if the file falls back on another import."""
        found: dict[str, list[str]] = {}
        for node in self._nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    found.setdefault(alias.asname or alias.name, []).append(alias.name)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    dotted = "." * node.level + ".".join(filter(None, (node.module, alias.name)))
                    found.setdefault(alias.asname or alias.name, []).append(dotted)
        return found

    @cached_property
    def imported_names(self) -> set[str]:
        """The dotted names that the file imports, such as `nki.isa`, `.helpers.load` and `nki.*`."""
        return {dotted for names in self._imports.values() for dotted in names}

    @property
    def imports_nki(self) -> bool:
        return any(dotted.partition(".")[0] in _NKI_PACKAGES for dotted in self.imported_names)

    @cached_property
    def _imported_words(self) -> set[str]:
        return {word for dotted in self.imported_names for word in dotted.split(".")}

    @cached_property
    def module_names(self) -> set[str]:
        """The names of the file's module and of the packages around it."""
        return {self.file.stem, *(folder.name for folder in package_folders(self.file))}

    def may_import(self, other: Source) -> bool:
        return not self._imported_words.isdisjoint(other.module_names)

    @cached_property
    def has_tests(self) -> bool:
        """Whether pytest, with its default settings, would find tests in the file."""
        is_test_file = self.file.name.startswith("test_") or self.file.stem.endswith("_test")
        return is_test_file and any(each.name.startswith("test") for _, each in self.functions())

    @property
    def has_main_block(self) -> bool:
        return any(isinstance(node, ast.If) and "__name__" in ast.unparse(node.test) for node in self.tree.body)

    @property
    def package_depth(self) -> int:
        """The number of enclosing folders that are packages, judged by `__init__.py` files and relative imports."""
        levels = [node.level for node in self._nodes if isinstance(node, ast.ImportFrom)]
        return min(max(len(package_folders(self.file)), *levels, 0), len(self.file.parents) - 1)

    def functions(self) -> Iterator[tuple[ast.FunctionDef, Definition]]:
        for node in self._nodes:
            if isinstance(node, ast.FunctionDef):
                first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
                start = node.col_offset + 1
                site = Site(str(self.file), node.lineno, start, node.lineno, start + len(f"def {node.name}"))
                positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
                keywords = dict(zip((each.arg for each in node.args.kwonlyargs), node.args.kw_defaults))
                required = positional[: len(positional) - len(node.args.defaults)]
                required += [name for name, default in keywords.items() if default is None]
                yield node, Definition(node.name, site, first_line, (*positional, *keywords), tuple(required))

    def kernels(self) -> list[Definition]:
        """The functions that `nki.jit` decorates or is called on, including those inside factory functions."""
        calls = (node for node in self._nodes if isinstance(node, ast.Call) and node.args and self._is_jit(node.func))
        wrapped = {call.args[0].id for call in calls if isinstance(call.args[0], ast.Name)}
        return sorted(
            (
                each
                for node, each in self.functions()
                if node.name in wrapped or any(map(self._is_jit, node.decorator_list))
            ),
            key=lambda each: each.first_line,
        )

    def _is_jit(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Call):
            return self._is_jit(node.func)
        first, *rest = ast.unparse(node).split(".")
        default = "nki.jit" if first == "jit" and "nki.*" in self.imported_names else first
        paths = ([*dotted.split("."), *rest] for dotted in self._imports.get(first, [default]))
        return any(path[0] in _NKI_PACKAGES and path[-1] == "jit" for path in paths)


def package_folders(file: Path) -> list[Path]:
    """The folders around a file that have an `__init__.py`, innermost first."""
    folders = []
    for folder in file.parents:
        if not (folder / "__init__.py").is_file():
            break
        folders.append(folder)
    return folders


def syntax_error(error: Exception, file: Path) -> CommandError:
    if not isinstance(error, SyntaxError):
        return CommandError("file-failed", exception_summary(error), Site(str(file), 0))
    line, column, end_line, end_column = (
        max(number or 0, 0) for number in (error.lineno, error.offset, error.end_lineno, error.end_offset)
    )
    site = Site(error.filename or str(file), line, column or 1, end_line, end_column)
    return CommandError("file-failed", f"{type(error).__name__}: {error.msg}", site)
