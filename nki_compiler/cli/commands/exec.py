"""`nkic exec` runs a Python script or module as if on a machine with a device."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from nki_compiler.cli.executing.log import summary
from nki_compiler.cli.executing.settings import ExecSettings
from nki_compiler.cli.files import require_path
from nki_compiler.cli.options import allow_option, allowed, frontend_option, given_limits, limit_options, target_names
from nki_compiler.cli.output import log
from nki_compiler.frontends import FRONTENDS

_KILLED_BY_SIGNAL = 128


@click.command(
    "exec", short_help="Run Python as on a machine with a device.", context_settings={"allow_interspersed_args": False}
)
@click.argument("words", nargs=-1, required=True, metavar="FILE|-m MODULE [ARG]...")
@click.option("-m", "is_module", is_flag=True, help="Run a module, such as pytest, in place of a file.")
@click.option("--sanitize", is_flag=True, help="Detect out-of-bounds offsets, unwritten data and races in every call.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Run engines and DMAs in a random legal order.")
@click.option("--target", metavar="T", help="Compile every call for this target, whatever the script sets.")
@click.option(
    "--stub",
    "stubs",
    multiple=True,
    metavar="PACKAGE",
    help="Let imports of this missing package succeed; may be repeated.",
)
@frontend_option
@allow_option
@limit_options
def command(
    words: tuple[str, ...],
    is_module: bool,
    sanitize: bool,
    seed: int | None,
    target: str | None,
    stubs: tuple[str, ...],
    frontend: str | None,
    **values: Any,
) -> int:
    """Run a Python file or module as on a machine with a device, and list its kernels with their estimated times.

    Each call of a kernel is simulated, torch_xla and torch_neuronx are provided if they are missing, and torch's
    devices "xla" and "neuron" are the CPU. nkic's options go before FILE or MODULE. The exit status is Python's.
    """
    if not is_module:
        require_path(Path(words[0]))
    target = next(iter(target_names([target] if target else [])), None)
    with TemporaryDirectory(prefix="nkic-") as folder:
        calls = Path(folder, "calls.jsonl")
        calls.touch()
        settings = ExecSettings(str(calls), target, sanitize, seed, given_limits(values), list(stubs))
        environment = {**os.environ, **settings.variables(), "NKIC_ALLOW": ",".join(allowed(values))}
        if frontend is not None:
            environment["NKI_COMPILER_FRONTEND"] = FRONTENDS[frontend]
        status = _run([sys.executable, "-m" if is_module else "--", *words], environment)
        for line in summary(calls):
            log(line)
    return status


def _run(words: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run a process in the foreground, and return its status as a shell would report it."""
    process = subprocess.Popen(words, env=environment)
    # The terminal sends Ctrl-C to the child too, which decides whether to stop.
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    terminate = signal.signal(signal.SIGTERM, lambda number, frame: process.terminate())
    try:
        status = process.wait()
    finally:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)
    return status if status >= 0 else _KILLED_BY_SIGNAL - status
