"""A case: which kernel to compile, with what, and how. It is plain data, so it can be sent to another process."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from nki_compiler.cli.cases.plugins import PassReference
from nki_compiler.cli.cases.specs import Spec
from nki_compiler.cli.files import is_ir_file
from nki_compiler.diagnostics import UNKNOWN_SITE, Site
from nki_compiler.diagnostics.text import short_path


@dataclass(frozen=True)
class Settings:
    """What flags, a case and the top of a config file can each set. What is left empty is inherited."""

    targets: tuple[str, ...] = ()
    lnc: int | None = None
    limits: Mapping[str, int] = field(default_factory=dict)
    python_path: tuple[Path, ...] = ()
    data_files: tuple[Path, ...] = ()
    optimize: bool = True
    plugins: tuple[PassReference, ...] = ()

    def overriding(self, inherited: Settings) -> Settings:
        return replace(
            self,
            targets=self.targets or inherited.targets,
            lnc=self.lnc or inherited.lnc,
            limits={**inherited.limits, **self.limits},
            python_path=self.python_path + inherited.python_path,
            data_files=self.data_files + inherited.data_files,
        )


@dataclass(frozen=True)
class Case:
    file: Path
    kernel: str | None = None
    """A name or an expression in the file."""
    args: Mapping[str, object] | None = None
    """Specs and TOML values by parameter. None: those of the calls that the file makes as a script."""
    settings: Settings = field(default_factory=Settings)
    name: str | None = None
    max_time_us: float | None = None
    site: Site = UNKNOWN_SITE
    """Where a config file gives it."""
    fallbacks: tuple[Case, ...] = ()
    """Configured cases of the file, which supply the arguments that `-a` leaves out."""
    point: Mapping[str, Spec] = field(default_factory=dict)
    """The values of a sweep: parameters, constants of the module, or variables of the other expressions."""

    @property
    def is_ir(self) -> bool:
        return is_ir_file(self.file)

    @property
    def uses_script(self) -> bool:
        """Whether the arguments are to come from the file's own calls."""
        return self.args is None and not self.is_ir and (self.kernel is None or self.kernel.isidentifier())

    def with_settings(self, settings: Settings) -> Case:
        """The case with these settings over its own."""
        fallbacks = tuple(each.with_settings(settings) for each in self.fallbacks)
        return replace(self, settings=settings.overriding(self.settings), fallbacks=fallbacks)

    def __str__(self) -> str:
        return short_path(self.file) + (f":{self.kernel}" if self.kernel else "")
