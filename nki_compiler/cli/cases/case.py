"""A case names a kernel, its arguments and its compile settings. It is plain data that can be sent to a worker."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from nki_compiler.cli.cases.plugins import PassReference
from nki_compiler.cli.cases.specs import Spec
from nki_compiler.cli.files import is_ir_file, split_reference
from nki_compiler.diagnostics import UNKNOWN_SITE, Site
from nki_compiler.diagnostics.text import short_path


@dataclass(frozen=True)
class Settings:
    """The settings that flags, a case or the top level of a config file can set. Empty fields are inherited."""

    targets: tuple[str, ...] = ()
    lnc: int | None = None
    limits: Mapping[str, int] = field(default_factory=dict)
    python_path: tuple[Path, ...] = ()
    data_files: tuple[Path, ...] = ()
    optimize: int | None = None
    plugins: tuple[PassReference, ...] = ()
    allow: tuple[str, ...] = ()
    ranks: int | None = None
    frontend: str | None = None

    def overriding(self, inherited: Settings) -> Settings:
        return replace(
            self,
            targets=self.targets or inherited.targets,
            lnc=self.lnc or inherited.lnc,
            ranks=self.ranks or inherited.ranks,
            frontend=self.frontend or inherited.frontend,
            optimize=inherited.optimize if self.optimize is None else self.optimize,
            limits={**inherited.limits, **self.limits},
            python_path=self.python_path + inherited.python_path,
            data_files=self.data_files + inherited.data_files,
            allow=tuple(sorted({*self.allow, *inherited.allow})),
        )


class FunctionReference(NamedTuple):
    """A function in one of the user's files."""

    file: Path
    name: str

    @classmethod
    def of(cls, text: str, kernel_file: Path, base: Path | None = None) -> FunctionReference:
        """Parse `FILE:FUNCTION`, whose path is relative to `base`, or `FUNCTION`, which is in the kernel's file."""
        file, name = split_reference(text, base) if ":" in text else (kernel_file, text)
        return cls(file, name or "")

    def __str__(self) -> str:
        return f"{short_path(self.file)}:{self.name}"


@dataclass(frozen=True)
class Case:
    """One call to compile: a `[[case]]` of a config file, or its equivalent from the command line."""

    file: Path
    kernel: str | None = None
    """The kernel, as a name or an expression that is evaluated in the file."""
    args: Mapping[str, object] | None = None
    """The Spec or TOML value of each parameter, or None to use the calls that the file makes as a script."""
    settings: Settings = field(default_factory=Settings)
    name: str | None = None
    max_time_us: float | Mapping[str, float] | None = None
    """The time budget: one for all targets, or one for each target by name."""
    site: Site = UNKNOWN_SITE
    """The case's location in its config file."""
    fallbacks: tuple[Case, ...] = ()
    """The file's configured cases, which supply the arguments that `-a` leaves out."""
    point: Mapping[str, Spec] = field(default_factory=dict)
    """The values of one sweep point: parameters, module constants, or variables of the argument expressions."""
    inputs: Spec | None = None
    """An expression that gives the arguments as a tuple or a dict. `args` override them by name."""
    expect: FunctionReference | None = None
    """The reference function, which computes the expected results."""
    rtol: float | None = None
    atol: float | None = None
    uses_tests: bool = False
    """Whether the calls come from the file's pytest tests, and not from running it as a script."""

    @property
    def is_ir(self) -> bool:
        return is_ir_file(self.file)

    @property
    def uses_script(self) -> bool:
        """Whether the arguments come from the calls that the file makes when it runs as a script."""
        return self.args is None and not self.is_ir and (self.kernel is None or self.kernel.isidentifier())

    def budget_us(self, target: str) -> float | None:
        return self.max_time_us.get(target) if isinstance(self.max_time_us, Mapping) else self.max_time_us

    def with_settings(self, settings: Settings) -> Case:
        """A copy of the case in which these settings override its own."""
        fallbacks = tuple(each.with_settings(settings) for each in self.fallbacks)
        return replace(self, settings=settings.overriding(self.settings), fallbacks=fallbacks)

    def __str__(self) -> str:
        return short_path(self.file) + (f":{self.kernel}" if self.kernel else "")
