"""Calls the user's reference function, whose results a run is compared with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from nki_compiler.api.arrays import Array
from nki_compiler.cli.building.programs import BuiltProgram
from nki_compiler.cli.building.units import Arguments
from nki_compiler.cli.errors import CommandError, did_you_mean, exception_summary, show_traceback_if_asked
from nki_compiler.cli.files import split_reference
from nki_compiler.cli.loading.failures import site_of_exception
from nki_compiler.cli.running.results import arrays_in, copy_arguments, tensors_of
from nki_compiler.diagnostics import UNKNOWN_SITE
from nki_compiler.diagnostics.text import short_path
from nki_compiler.tracer import definition_site


class Expected(NamedTuple):
    """What a reference function computed."""

    arrays: list[Array]
    is_in_place: bool
    """Whether the function returned nothing. If so, `arrays` are its tensor arguments after the call."""


def find_reference(reference: str, built: BuiltProgram) -> tuple[str, Callable[..., Any]]:
    """The name and the function for `FILE:FUNCTION`, or for `FUNCTION` in the kernel's file."""
    file, name = split_reference(reference) if ":" in reference else (built.unit.case.file, reference)
    names = built.loader.names_in(file)
    if not name or not callable(names.get(name)):
        help = did_you_mean(name or "", names) or "write --expect FILE:FUNCTION"
        raise CommandError("bad-option", f"{short_path(file)} has no function `{name or ''}`", help=help)
    return name, names[name]


def call_reference(name: str, function: Callable[..., Any], built: BuiltProgram, arguments: Arguments) -> Expected:
    """Call a reference function on a copy of the arguments."""
    arguments = copy_arguments(arguments)
    try:
        result = function(*arguments.args, **arguments.kwargs)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, TypeError) and error.__traceback__ and error.__traceback__.tb_next is None:
            raise CommandError("bad-option", f"`{name}` must take the kernel's arguments: {error}") from None
        show_traceback_if_asked(error)
        site = site_of_exception(error)
        message = f"the --expect function `{name}` raised {exception_summary(error)}"
        raise CommandError(
            "file-failed", message, definition_site(function) if site is UNKNOWN_SITE else site
        ) from None
    if result is None:
        if not built.program.written_arguments:
            message = f"`{name}` returns nothing, and the kernel writes no argument, so there is nothing to compare"
            raise CommandError("bad-option", message, definition_site(function), help="return the expected results")
        return Expected(list(tensors_of(arguments, built.program).values()), is_in_place=True)
    if not (returned := list(arrays_in(result).values())):
        raise CommandError("bad-option", f"`{name}` returns a {type(result).__name__}, not arrays")
    return Expected(returned, is_in_place=False)
