"""Finds and reads config files: nkic.toml, and the `[tool.nkic]` table of pyproject.toml."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from unicodedata import normalize

from nki_compiler.cli.cases.case import Case, FunctionReference, Settings
from nki_compiler.cli.cases.specs import Spec
from nki_compiler.cli.errors import CommandError, did_you_mean
from nki_compiler.cli.files import read_bytes, read_text, split_reference
from nki_compiler.diagnostics import Site
from nki_compiler.diagnostics.allowing import allowed_codes
from nki_compiler.frontends import FRONTENDS
from nki_compiler.target.devices import device_named
from nki_compiler.target.limits import Limits

FORMAT_VERSION = 1
NAMES = ("nkic.toml", "pyproject.toml")


@dataclass(frozen=True)
class Config:
    """The contents of one config file. The default is for a file that has none."""

    file: Path | None = None
    settings: Settings = field(default_factory=Settings)
    cases: tuple[Case, ...] = ()
    exclude: tuple[str, ...] = ()

    @cached_property
    def cases_by_file(self) -> dict[str, list[Case]]:
        """The cases by the real path of their kernel's file."""
        found: dict[str, list[Case]] = {}
        for case in self.cases:
            found.setdefault(os.path.realpath(case.file), []).append(case)
        return found

    def excludes(self, path: Path) -> bool:
        """Whether an `exclude` pattern matches the relative path, one of its parent folders or one of its parts."""
        if self.file is None or not path.is_relative_to(self.file.parent):
            return False
        relative = path.relative_to(self.file.parent)
        spellings = [*relative.parts, *(each.as_posix() for each in (relative, *relative.parents[:-1]))]
        patterns = [pattern.removeprefix("./").rstrip("/") for pattern in self.exclude]
        return any(fnmatchcase(spelling, pattern) for spelling in spellings for pattern in patterns)


def config_file_in(folder: Path) -> Path | None:
    """The folder's nkic.toml, or else its pyproject.toml if that has a `tool.nkic` table."""
    own, shared = (folder / name for name in NAMES)
    if os.path.isfile(own):
        return own
    if os.path.isfile(shared) and os.access(shared, os.R_OK):
        table = re.compile(rb"""\btool\s*\.\s*["']?nkic\b|\[tool\][^\[]*^\s*nkic\b""", re.MULTILINE)
        return shared if table.search(read_bytes(shared).replace(b"\0", b"")) else None
    return None


def config_files_above(folder: Path) -> Iterator[Path]:
    """Yield the config files of the folder and its parents, nearest first, up to the top of the repository."""
    for each in (folder, *folder.parents):
        if file := config_file_in(each):
            yield file
        if os.path.exists(each / ".git"):
            break


def read_config(file: Path) -> Config:
    import tomllib

    text = read_text(file)
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r" \(at line (\d+), column (\d+)\)", str(error))
        site = (
            Site(str(file), int(place[1]), int(place[2])) if place else Site(str(file), text.rstrip().count("\n") + 1)
        )
        message = f"{file.name} is not valid TOML: {str(error).replace(place[0] if place else '', '')}"
        line = text.split("\n")[site.line - 1]
        odd = next((each for each in line if each.isspace() and each not in " \t"), None)
        help = odd and f"the line holds the invisible character U+{ord(odd):04X}; replace it with a space"
        raise CommandError("bad-config", message, site, help=help) from None
    if isinstance(tool := table.get("tool"), dict) and (file.name == "pyproject.toml" or table.keys() == {"tool"}):
        table = tool.get("nkic", {})
    elif file.name == "pyproject.toml":
        table = {}
    return _ConfigReader(file, text.split("\n")).config(table)


class _ValueType(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]


_TEXT = _ValueType("a string", lambda value: isinstance(value, str) and "\0" not in value)
_TEXTS = _ValueType("an array of strings", lambda value: isinstance(value, list) and all(map(_TEXT.accepts, value)))
_TABLE = _ValueType("a table", lambda value: isinstance(value, dict))
_COUNT = _ValueType("a positive integer", lambda value: type(value) is int and value > 0)
_TIME = _ValueType("a positive number", lambda value: type(value) in (int, float) and value > 0)
_TOLERANCE = _ValueType("a number that is not negative", lambda value: type(value) in (int, float) and value >= 0)
_SETTINGS = {
    "targets": _ValueType('an array such as ["trn2"]', lambda value: _TEXTS.accepts(value) and bool(value)),
    "lnc": _ValueType("1 or 2", lambda value: type(value) is int and value in (1, 2)),
    "ranks": _COUNT,
    "frontend": _ValueType('"tracer" or "parser"', lambda value: value in tuple(FRONTENDS)),
    "optimize": _ValueType("0, 1 or 2", lambda value: type(value) is int and value in (0, 1, 2)),
    "limits": _TABLE,
    "data_files": _TEXTS,
    "allow": _ValueType('an array of codes, such as ["no-division"]', _TEXTS.accepts),
}
_TOP = _SETTINGS | {
    "version": _COUNT,
    "exclude": _TEXTS,
    "python_path": _TEXTS,
    "case": _ValueType(
        "tables, each under [[case]]", lambda value: type(value) is list and all(map(_TABLE.accepts, value))
    ),
}
_CASE = _SETTINGS | {
    "kernel": _TEXT,
    "args": _TABLE,
    "name": _TEXT,
    "inputs": _ValueType('an expression in a string, such as "make_inputs(batch=4)"', _TEXT.accepts),
    "expect": _TEXT,
    "rtol": _TOLERANCE,
    "atol": _TOLERANCE,
    "max_time_us": _ValueType(
        "a positive number, or a table of them such as { trn2 = 300 }",
        lambda value: all(map(_TIME.accepts, value.values() if _TABLE.accepts(value) and value else [value])),
    ),
}
_LIMITS = {each.name: _COUNT for each in fields(Limits)}


class _ConfigReader:
    """Validates one config file. `tomllib` keeps no positions, so a key's line is found by searching the text."""

    def __init__(self, file: Path, lines: list[str]) -> None:
        self.file, self.lines = file, lines
        self.line = min(self._lines_like(r"\s*\[+\s*tool\s*\.\s*nkic"), default=1)
        """The first line of the table that is being read."""

    def config(self, table: Any) -> Config:
        if not isinstance(table, dict):
            self._fail("nkic", "`tool.nkic` must be a table")
        if _COUNT.accepts(version := table.get("version", 1)) and version > FORMAT_VERSION:
            self._fail("version", f"this nkic reads version {FORMAT_VERSION}, not {version}", "upgrade nkic")
        self._check(table, _TOP, "at the top")
        settings = self._settings(table)
        headers = iter(self._lines_like(r"\s*\[\[\s*(tool\s*\.\s*nkic\s*\.\s*)?case\s*\]\]"))
        cases = []
        for case in table.get("case", ()):
            self.line = next(headers, self.line)
            cases.append(self._case(case, settings))
        return Config(self.file, settings, tuple(cases), tuple(table.get("exclude", ())))

    def _case(self, table: dict[str, Any], inherited: Settings) -> Case:
        self._check(table, _CASE, "in a case")
        if "kernel" not in table:
            self._fail("case", "this case names no kernel", 'add kernel = "FILE:KERNEL"')
        file, kernel = split_reference(table["kernel"], self.file.parent)
        expect = FunctionReference.of(table["expect"], file, self.file.parent) if "expect" in table else None
        if expect is not None and not expect.name.isidentifier():
            self._fail("expect", f"`expect` names no function: {table['expect']!r}", 'write expect = "FILE:FUNCTION"')
        case = Case(
            file,
            kernel,
            args=self._specs(table.get("args", {})),
            settings=self._settings(table).overriding(inherited),
            name=normalize("NFC", table["name"]) if "name" in table else None,
            max_time_us=self._budget(table.get("max_time_us")),
            site=self._site("kernel")._replace(end_line=0, end_column=0),
            inputs=self._specs(table.get("inputs")),
            expect=expect,
            rtol=table.get("rtol"),
            atol=table.get("atol"),
        )
        if case.inputs is not None and case.is_ir:
            self._fail("inputs", "`inputs` is evaluated in the kernel's module, and IR has none", "use `args`")
        return case

    def _budget(self, value: float | dict[str, float] | None) -> float | dict[str, float] | None:
        if not isinstance(value, dict):
            return value
        return {self._target("max_time_us", name): budget for name, budget in value.items()}

    def _target(self, key: str, name: str) -> str:
        try:
            return device_named(name).name
        except ValueError as error:
            self._fail(key, str(error))

    def _settings(self, table: dict[str, Any]) -> Settings:
        self._check(table.get("limits", {}), _LIMITS, "in limits")
        targets = tuple(dict.fromkeys(self._target("targets", name) for name in table.get("targets", ())))
        try:
            allowed = allowed_codes(table.get("allow", ()))
        except ValueError as error:
            self._fail("allow", str(error))
        base = self.file.parent
        matches = (glob.glob(pattern, root_dir=base, recursive=True) for pattern in table.get("data_files", ()))
        return Settings(
            targets=targets,
            lnc=table.get("lnc"),
            optimize=table.get("optimize"),
            ranks=table.get("ranks"),
            frontend=table.get("frontend"),
            limits=table.get("limits", {}),
            python_path=tuple(Path(os.path.abspath(base / each)) for each in table.get("python_path", ())),
            data_files=tuple(Path(os.path.abspath(base / each)) for names in matches for each in sorted(names)),
            allow=tuple(sorted(allowed)),
        )

    def _specs(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._specs(each) for key, each in value.items()}
        if isinstance(value, list):
            return tuple(map(self._specs, value))
        return Spec.of(value, self.file.parent) if isinstance(value, str) else value

    def _check(self, table: dict[str, Any], schema: Mapping[str, _ValueType], where: str) -> None:
        for key, value in table.items():
            if key not in schema:
                help = did_you_mean(key, schema) or f"the keys there are {', '.join(sorted(schema))}"
                if schema is _CASE and key in _TOP:
                    help = "move it above the first case"
                self._fail(key, f"unknown key `{key}` {where}", help)
            if not schema[key].accepts(value):
                self._fail(key, f"`{key}` must be {schema[key].description}, not {value!r}")

    def _lines_like(self, pattern: str) -> list[int]:
        return [number for number, line in enumerate(self.lines, 1) if re.match(pattern, line)]

    def _site(self, key: str) -> Site:
        pattern = re.compile(rf"""[^#]*?(?<![\w-])({re.escape(key)})["']?\s*[=\].]""")
        for number, line in enumerate(self.lines[self.line - 1 :], self.line):
            if match := pattern.match(line):
                return Site(str(self.file), number, match.start(1) + 1, number, match.end(1) + 1)
        return Site(str(self.file), self.line)

    def _fail(self, key: str, message: str, help: str | None = None) -> NoReturn:
        raise CommandError("bad-config", message, self._site(key), help=help) from None
