"""Calls the user's reference function, whose results a run is compared with."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from nki_compiler.api import torch_interop
from nki_compiler.api.arrays import Array, as_array
from nki_compiler.cli.building.programs import BuiltProgram
from nki_compiler.cli.building.units import Arguments, KernelUnit
from nki_compiler.cli.cases.case import FunctionReference
from nki_compiler.cli.errors import CommandError, did_you_mean, exception_summary, show_traceback_if_asked
from nki_compiler.cli.files import require_path
from nki_compiler.cli.loading.failures import site_of_exception
from nki_compiler.cli.running.copying import copy_arguments, merge_writes
from nki_compiler.cli.running.results import arrays_in, tensors_in, tensors_of
from nki_compiler.diagnostics import UNKNOWN_SITE
from nki_compiler.diagnostics.text import short_path
from nki_compiler.tracer import definition_site, map_leaves
from nki_compiler.tracer.arguments import is_tensor


class Expected(NamedTuple):
    """What a reference function computed."""

    arrays: list[Array]
    is_in_place: bool
    """Whether the function returned nothing. If so, `arrays` are its tensor arguments after the call."""


def find_reference(reference: FunctionReference, built: BuiltProgram) -> tuple[str, Callable[..., Any]]:
    """Load the reference's file, and return the function's name and the function."""
    file, name, case = reference.file, reference.name, built.unit.case
    code, site = ("bad-config", case.site) if reference is case.expect else ("bad-option", UNKNOWN_SITE)
    require_path(file, site)
    names = built.loader.names_in(file)
    if not callable(names.get(name)):
        functions = [each for each, value in names.items() if callable(value)]
        help = did_you_mean(name, functions) or "name the reference as FILE:FUNCTION"
        raise CommandError(code, f"{short_path(file)} has no function `{name}`", site, help=help)
    return name, names[name]


def call_reference(name: str, function: Callable[..., Any], built: BuiltProgram, arguments: Arguments) -> Expected:
    """Call a reference function, written in NumPy or in torch, on a copy of the arguments."""
    try:
        arguments = _without_tuning_constants(arguments, function, built)
        copy, result = _call_on_copy(function, arguments)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, TypeError) and _was_raised_by_the_call(error):
            raise CommandError(
                "bad-option", f"`{name}` must take the kernel's arguments: {error}", definition_site(function)
            ) from None
        show_traceback_if_asked(error)
        site = site_of_exception(error)
        message = f"the reference function `{name}` raised {exception_summary(error)}"
        raise CommandError(
            "reference-failed", message, definition_site(function) if site is UNKNOWN_SITE else site
        ) from None
    if result is None:
        if not built.program.written_arguments:
            message = f"`{name}` returns nothing, and the kernel writes no argument, so there is nothing to compare"
            raise CommandError("bad-option", message, definition_site(function), help="return the expected results")
        before, after = (list(tensors_of(each, built.program).values()) for each in (arguments, copy))
        return Expected(merge_writes(before, after), is_in_place=True)
    if not (returned := list(arrays_in(result).values())):
        raise CommandError("bad-option", f"`{name}` returns a {type(result).__name__}, not arrays")
    return Expected(returned, is_in_place=False)


def _without_tuning_constants(arguments: Arguments, function: Callable[..., Any], built: BuiltProgram) -> Arguments:
    """If the function cannot take all the arguments, leave out the constants that it has no parameter for."""
    if not inspect.isfunction(function) or not isinstance(built.unit, KernelUnit):
        return arguments
    signature = inspect.signature(function)
    with suppress(TypeError):
        signature.bind(*arguments.args, **arguments.kwargs)
        return arguments
    given = inspect.signature(built.unit.kernel.function).bind(*arguments.args, **arguments.kwargs).arguments
    kept = {name: value for name, value in given.items() if name in signature.parameters or tensors_in(value)}
    return Arguments(kwargs=kept) if kept.keys() <= signature.parameters.keys() else Arguments(tuple(kept.values()))


def _call_on_copy(function: Callable[..., Any], arguments: Arguments) -> tuple[Arguments, Any]:
    """Call the function with NumPy arrays or with torch tensors. Returns those arguments, and the result.

    The kind that the function's code suggests is tried first. If both kinds fail, the first exception is raised.
    """

    def call(make_copy: Callable[[Arguments], Arguments]) -> tuple[Arguments, Any]:
        copy = make_copy(arguments)
        return copy, function(*copy.args, **copy.kwargs)

    first, second = (_as_torch, copy_arguments) if _is_written_in_torch(function) else (copy_arguments, _as_torch)
    try:
        return call(first)
    except Exception:
        if "torch" in sys.modules:
            with suppress(Exception):
                return call(second)
        raise


def _as_torch(arguments: Arguments) -> Arguments:
    copy: Arguments = map_leaves(arguments, is_tensor, lambda _, tensor: torch_interop.from_numpy(as_array(tensor)))
    return copy


def _is_written_in_torch(function: Callable[..., Any]) -> bool:
    """Whether the function's annotations and code name torch, and not NumPy."""
    function = inspect.unwrap(function)
    if "torch" not in sys.modules or not inspect.isfunction(function):
        return False
    modules = (function.__globals__.get(name) for name in function.__code__.co_names)
    named = " ".join(
        [*map(str, function.__annotations__.values()), *(m.__name__ for m in modules if inspect.ismodule(m))]
    )
    return "torch" in named and "numpy" not in named


def _was_raised_by_the_call(error: BaseException) -> bool:
    """Whether the exception arose before the function's own code ran."""
    return all(frame.filename == __file__ for frame in traceback.extract_tb(error.__traceback__))
