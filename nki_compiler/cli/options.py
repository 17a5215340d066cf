"""The options that several commands share."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any
from unicodedata import normalize

import click

from nki_compiler.cli.cases.case import Settings
from nki_compiler.cli.cases.plugins import PassReference
from nki_compiler.cli.cases.selection import Selection
from nki_compiler.cli.cases.specs import Spec
from nki_compiler.cli.errors import CommandError
from nki_compiler.diagnostics.allowing import allowed_by_environment, allowed_codes
from nki_compiler.frontends import FRONTENDS
from nki_compiler.target.devices import DEVICES, device_named
from nki_compiler.target.limits import Limits
from nki_compiler.target.topology import MAX_RANKS

Command = Callable[..., int]

_ALLOW_HELP = "`nkic explain CODE` says whether a code can be allowed"
_LIMIT_HELP = {
    "max_instructions": "Maximum number of operations to trace.",
    "max_loop_depth": "Maximum nesting depth of device loops.",
    "max_steps": "Maximum number of instructions to run inside device loops.",
    "max_hbm_bytes": "Maximum total bytes of HBM tensors.  [default: the device's HBM]",
}


class NumberRange(click.FloatRange):
    """A range of floats that also refuses NaN, which passes every bound."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("nan is not a number.", param, ctx)
        return number


def with_options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Combine several click options into one decorator. --help lists them in this order."""
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


allow_option = click.option(
    "--allow", multiple=True, metavar="CODE", help="Turn the errors of this device rule into warnings; may be repeated."
)
limit_options = with_options(
    *(
        click.option(
            "--" + each.name.replace("_", "-"),
            type=click.IntRange(min=1),
            metavar="N",
            help=_LIMIT_HELP.get(each.name, "") + (f"  [default: {each.default:,}]" if each.default else ""),
        )
        for each in fields(Limits)
    )
)


def allowed(values: dict[str, Any]) -> tuple[str, ...]:
    """Remove the value of `allow_option` from `values`, and return its codes with those of the environment."""
    try:
        return tuple(sorted(allowed_codes(values.pop("allow")) | allowed_by_environment()))
    except ValueError as error:
        raise CommandError("bad-option", str(error), help=_ALLOW_HELP) from None


def given_limits(values: dict[str, Any]) -> dict[str, int]:
    """Remove the values of `limit_options` from `values`, and return those that were given."""
    return {each.name: value for each in fields(Limits) if (value := values.pop(each.name)) is not None}


frontend_option = click.option(
    "--frontend",
    type=click.Choice(list(FRONTENDS)),
    help="The vendor's front end whose language the kernel is written in.  [default: tracer]",
)


def kernel_options(*, several_targets: bool = False) -> Callable[[Command], Command]:
    """Add the options that choose arguments, targets and limits. The command gets them as one `selection`."""
    targets = ", ".join(device.name for device in DEVICES) + ("; may be repeated" if several_targets else "")
    options = with_options(
        click.option(
            "-a",
            "--arg",
            "args",
            multiple=True,
            metavar="NAME=SPEC",
            help="A kernel argument: a shape such as f32[128,512], a .npy or .npz file, or a Python expression.",
        ),
        click.option(
            "--target", "targets", multiple=True, metavar="T", help=f"The device: {targets}.  [default: trn2]"
        ),
        click.option(
            "--lnc",
            type=click.IntRange(1, 2),
            metavar="N",
            help="Number of cores to run on.  [default: as the kernel is launched, or 1]",
        ),
        click.option(
            "--ranks",
            type=click.IntRange(1, MAX_RANKS),
            metavar="N",
            help="Number of ranks that run the kernel.  [default: enough for its replica groups]",
        ),
        frontend_option,
        click.option(
            "-O",
            "level",
            type=click.IntRange(0, 2),
            metavar="N",
            help="Optimization level: 0 keeps program order, and 2 searches for a faster kernel.  [default: 1]",
        ),
        allow_option,
        click.option("--config", type=click.Path(), metavar="FILE", help="Read this config file instead of nkic.toml."),
        click.option("--case", "case_name", metavar="NAME", help="Use only the config file's case with this name."),
        click.option(
            "--pass",
            "plugins",
            multiple=True,
            metavar="STAGE=PASS",
            help="Run an extra pass at a stage. PASS is FILE.py:CLASS, MODULE:CLASS or a registered name.",
        ),
        limit_options,
    )

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_selection(**values: Any) -> int:
            return command(selection=_selection(values, several_targets), **values)

        return options(with_selection)

    return decorate


def _selection(values: dict[str, Any], several_targets: bool) -> Selection:
    """Remove the options of `kernel_options` from `values`, and return them as a Selection."""
    targets = target_names(name for names in values.pop("targets") for name in names.split(","))
    if len(targets) > 1 and not several_targets:
        raise CommandError(
            "bad-option", "this command takes one --target", help="`check`, `test` and `sweep` take several"
        )
    settings = Settings(
        allow=allowed(values),
        targets=targets,
        lnc=values.pop("lnc"),
        ranks=values.pop("ranks"),
        frontend=values.pop("frontend"),
        limits=given_limits(values),
        optimize=values.pop("level"),
        plugins=tuple(map(PassReference.at_stage, values.pop("plugins"))),
    )
    texts = assignments("-a", values.pop("args"), "x=f32[128,512]")
    args = {name: Spec.of(text, Path.cwd()) for name, text in texts.items()}
    config = values.pop("config")
    case_name = values.pop("case_name")
    return Selection(
        args, settings, config and Path(os.path.abspath(config)), case_name and normalize("NFC", case_name)
    )


def target_names(names: Iterable[str]) -> tuple[str, ...]:
    try:
        device_named()  # also validates the target that the environment names
        return tuple(dict.fromkeys(device_named(name.strip()).name for name in names))
    except ValueError as error:
        raise CommandError("bad-option", str(error)) from None


def assignments(flag: str, words: Iterable[str], example: str) -> dict[str, str]:
    """Parse the `NAME=VALUE` words of a repeated flag into a dict."""
    found: dict[str, str] = {}
    for word in words:
        name, _, text = (part.strip() for part in word.partition("="))
        if not name or not text:
            raise CommandError(
                "bad-argument",
                f"`{flag} {word}` is not of the form NAME=VALUE",
                help=f"write it as in `{flag} {example}`",
            )
        if name in found:
            raise CommandError("bad-argument", f"`{name}` is given twice with {flag}")
        found[name] = text
    return found


time_passes_option = click.option("--time-passes", is_flag=True, help="Print the time of each pass on stderr.")
no_locations_option = click.option("--no-locations", is_flag=True, help="Leave source locations out of the IR.")
data_seed_option = click.option(
    "--data-seed",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Seed of the random data for tensors given by shape.",
)
tolerance_options = with_options(
    click.option("--rtol", type=NumberRange(min=0), metavar="X", help="Relative tolerance.  [default: by dtype]"),
    click.option("--atol", type=NumberRange(min=0), metavar="X", help="Absolute tolerance.  [default: by dtype]"),
)
worker_options = with_options(
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(min=1),
        metavar="N",
        help="Number of worker processes. Use 1 to debug with breakpoint().  [default: one per CPU]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler."),
    click.option(
        "--timeout",
        type=NumberRange(0, 10**6, min_open=True),
        metavar="SECONDS",
        help="Time limit for each case, script or sweep point.",
    ),
)
