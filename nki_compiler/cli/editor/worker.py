"""The language server's worker process. It checks the cases that reach one file, and writes a pickled reply."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nki_compiler.cli.cases.config import Config, config_file_in, config_files_above, read_config
from nki_compiler.cli.checking.execution import CheckCache, check_cases
from nki_compiler.cli.checking.report import merged_diagnostics
from nki_compiler.cli.checking.results import CheckMode, CheckResult
from nki_compiler.cli.editor.findings import Findings, LineShare, Reply
from nki_compiler.cli.errors import CommandError
from nki_compiler.cli.files import files_under
from nki_compiler.cli.loading.import_graph import reaches
from nki_compiler.cli.workers.executor import Executor
from nki_compiler.cli.workers.process_groups import start_group


def check_file(file: Path, workspace: Path | None) -> Reply:
    """Check the cases that reach a file. If the file is a config file, those are all its cases."""
    reply: Reply = {}
    cache = CheckCache()
    for config in _config_files(file, workspace):
        try:
            cases = read_config(config).cases
        except CommandError as error:
            reply[config] = {config: Findings([error.diagnostic])}
            continue
        reached = {case.file for case in cases if config == file or reaches(case.file, file, case.settings.python_path)}
        chosen = [case for case in cases if case.file in reached]
        results = check_cases(chosen, CheckMode(by_line=True), Executor(), cache)
        reply[config] = {case.file: None for case in cases}
        for each in reached:
            reply[config][each] = _findings([result for case, result in zip(chosen, results) if case.file == each])
    return reply


def _config_files(file: Path, workspace: Path | None) -> list[Path]:
    """The config files above the file, and those elsewhere in its workspace that are not excluded."""
    above = list(config_files_above(file.parent))
    others: list[Path] = []
    configs: list[Config] = []
    with suppress(CommandError):  # a folder that cannot be listed, or a config file whose error is reported later
        if workspace is not None:
            others += [path for path in files_under(workspace) if _is_config(path)]
        configs += map(read_config, above)
    return list(dict.fromkeys([*above, *(path for path in others if not any(it.excludes(path) for it in configs))]))


def _is_config(path: Path) -> bool:
    return path.suffix == ".toml" and config_file_in(path.parent) == path


def _findings(results: Sequence[CheckResult]) -> Findings:
    return Findings(merged_diagnostics(results), [share for result in results for share in _shares(result)])


def _shares(result: CheckResult) -> Iterator[LineShare]:
    for each in result.call_results:
        if each.measurement is not None:
            call = f"{each.call} for {each.device}{result.tag}"
            for (file, line), time_ns in each.line_times_ns.items():
                yield LineShare(file, line, time_ns, time_ns / each.measurement.time_ns, call)


def _main(server: str, file: str, workspace: str) -> None:
    start_group(int(server))
    with os.fdopen(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # only the reply goes to the pipe
        pickle.dump(check_file(Path(file), Path(workspace) if workspace else None), pipe)


if __name__ == "__main__":
    _main(*sys.argv[1:])
