"""Selects the cases for a command line. Arguments come from `-a`, else from a config file, else from the script."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from nki_compiler.cli.cases.case import Case, Settings
from nki_compiler.cli.cases.config import Config, config_files_above, read_config
from nki_compiler.cli.cases.specs import Spec
from nki_compiler.cli.errors import CommandError, did_you_mean
from nki_compiler.cli.files import require_path, split_reference
from nki_compiler.cli.output import note
from nki_compiler.diagnostics.text import short_path
from nki_compiler.target.devices import device_named


class Selection:
    """The options that choose a kernel's cases, with a cache of the config files read so far."""

    def __init__(
        self, args: Mapping[str, Spec], settings: Settings, config_file: Path | None, case_name: str | None
    ) -> None:
        self.args, self.settings, self.config_file, self.case_name = args, settings, config_file, case_name
        self._configs: dict[Path, Config] = {}
        self._configs_by_folder: dict[Path, list[Config]] = {}

    def config(self, file: Path) -> Config:
        if file not in self._configs:
            self._configs[file] = read_config(file)
        return self._configs[file]

    def configs_of(self, folder: Path) -> list[Config]:
        """The configs that apply to the folder's files, nearest first."""
        if folder not in self._configs_by_folder:
            files = [self.config_file] if self.config_file else list(config_files_above(folder))
            self._configs_by_folder[folder] = [self.config(file) for file in files]
        return self._configs_by_folder[folder]

    def configured_cases(self, file: Path, kernel: str | None) -> list[Case]:
        """The file's cases in the configs of its own folder, of the current folder and of their parents."""
        configs = {config.file: config for config in (*self.configs_of(file.parent), *self.configs_of(Path.cwd()))}
        return [
            case.with_settings(self.settings)
            for config in configs.values()
            for case in config.cases_by_file.get(os.path.realpath(file), ())
            if (None in (kernel, case.kernel) or case.kernel == kernel) and self.case_name in (None, case.name)
        ]

    def unconfigured_case(self, file: Path, kernel: str | None) -> Case:
        """A case with the arguments of `-a`, or without `-a` one that uses the file's own calls."""
        nearest_config = next(iter(self.configs_of(file.parent)), Config())
        settings = self.settings.overriding(nearest_config.settings)
        return Case(file, kernel, self.args or None, settings, fallbacks=tuple(self.configured_cases(file, kernel)))

    def unknown_case(self) -> CommandError:
        names = [case.name for config in self._configs.values() for case in config.cases if case.name]
        help = did_you_mean(self.case_name or "", names) or 'give a [[case]] the key name = "..."'
        return CommandError("bad-option", f"no case of these kernels is named `{self.case_name}`", help=help)

    def single_case(self, reference: str) -> Case:
        """The case for a command that takes one kernel."""
        file, kernel = split_reference(reference)
        require_path(file)
        if file.is_dir():
            raise CommandError("cannot-read", f"{short_path(file)} is a folder", help="name a file in it")
        configured = self.configured_cases(file, kernel)
        if self.case_name is not None and not configured:
            raise self.unknown_case()
        if (self.args and self.case_name is None) or not configured:
            return self.unconfigured_case(file, kernel)
        if kernel is None and len(kernels := dict.fromkeys(case.kernel for case in configured if case.kernel)) > 1:
            message = f"{short_path(file)} has cases for several kernels: {', '.join(kernels)}"
            raise CommandError(
                "unknown-kernel", message, help=f"name one, as in {short_path(file)}:{next(iter(kernels))}"
            )
        case = configured[0]
        if len(configured) > 1:
            note(f"using the first of {len(configured)} cases, at {case.site}; --case NAME picks another")
        return replace(case, kernel=kernel or case.kernel, args={**(case.args or {}), **self.args})


def single_target(case: Case) -> str | None:
    """Choose one of a case's targets: the default target if it is listed, and otherwise the first."""
    targets = case.settings.targets
    return None if not targets else default if (default := device_named().name) in targets else targets[0]
