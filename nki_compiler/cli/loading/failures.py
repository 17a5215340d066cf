"""Converts an exception in the user's Python to a diagnostic at the user's line."""

from __future__ import annotations

import os
import sysconfig
from functools import cache
from pathlib import Path

from nki_compiler.cli.errors import CommandError, exception_summary, is_out_of_memory, out_of_memory
from nki_compiler.cli.loading.sources import syntax_error
from nki_compiler.diagnostics import UNKNOWN_SITE, CompileError, DeviceError, Diagnostic, Site
from nki_compiler.diagnostics.text import short_path
from nki_compiler.layout import SOURCE_FOLDERS
from nki_compiler.tracer import failed_lookup, site_of, stack_of


@cache
def is_installed(file: str) -> bool:
    """Whether a file belongs to Python, to an installed package or to nkic, and so is not the user's."""
    folders = (*SOURCE_FOLDERS, *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
    return file.startswith(("<", *(folder + os.sep for folder in folders)))


def site_of_exception(error: BaseException) -> Site:
    """The innermost site in the user's code that an exception passed through, with its call stack."""
    return site_of([each for each in stack_of(error) if not is_installed(each[0].co_filename)]) or UNKNOWN_SITE


def file_failure(error: BaseException, file: Path) -> list[Diagnostic]:
    """The diagnostics for an exception that stopped a file from running."""
    if isinstance(error, CompileError):
        return error.diagnostics
    if isinstance(error, CommandError | DeviceError):
        return [error.diagnostic]
    if isinstance(error, SyntaxError) and error.filename and not is_installed(error.filename):
        return [syntax_error(error, file).diagnostic]
    site = site_of_exception(error)
    site = Site(str(file), 0) if site is UNKNOWN_SITE else site
    if is_out_of_memory(error):
        return [out_of_memory(error, site)]
    error = failed_lookup(error) or error
    if code := vars(error).get("nkic_code"):  # such as a misspelt name of `nki`
        return [CommandError(code, str(error), site, help=vars(error).get("nkic_help")).diagnostic]
    message, help = exception_summary(error), None
    if isinstance(error, SystemExit):
        message = f"{short_path(file)} called sys.exit({error.code!r})"
    elif isinstance(error, ModuleNotFoundError):
        help = "install it, or add its folder to `python_path` in nkic.toml"
    return [CommandError("file-failed", message, site, help=help).diagnostic]
