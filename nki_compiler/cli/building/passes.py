"""Loads plugin passes from the user's own files and packages."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.utils.exceptions import ArgSpecParseError

from nki_compiler.cli.cases.evaluation import evaluate
from nki_compiler.cli.cases.plugins import PassReference
from nki_compiler.cli.errors import CommandError, did_you_mean, exception_summary, show_traceback_if_asked
from nki_compiler.cli.files import split_reference
from nki_compiler.cli.loading.failures import site_of_exception
from nki_compiler.cli.loading.loader import Loader
from nki_compiler.diagnostics import UNKNOWN_SITE, CompileError, Site


def load_pass(reference: PassReference, loader: Loader) -> ModulePass:
    names = {} if reference.source is None else _names_in(reference.source, loader)
    try:
        found = _registered(reference.text) if reference.source is None else evaluate(reference.text, names)
        found = found() if isinstance(found, type) and issubclass(found, ModulePass) else found
    except (Exception, SystemExit, ArgSpecParseError) as error:
        message = f"cannot make the pass `{reference.text}`: {exception_summary(error)}"
        raise CommandError("bad-option", message, help=did_you_mean(reference.text, names)) from None
    if not isinstance(found, ModulePass):
        raise CommandError("bad-option", f"`{reference.text}` is not an xDSL ModulePass")
    return guarded(found)


def passes_in(source: str, loader: Loader) -> list[type[ModulePass]]:
    """The pass classes in a file or a module that have a `name`."""
    values = _names_in(split_reference(source)[0] if source.endswith(".py") else source, loader).values()
    return [
        each for each in values if isinstance(each, type) and issubclass(each, ModulePass) and hasattr(each, "name")
    ]


def guarded(inner: ModulePass, fallback: Site = UNKNOWN_SITE) -> ModulePass:
    """Wrap a pass so that an exception in it is reported as `pass-failed`, and not as an internal error."""

    class Guarded(ModulePass):
        name = getattr(inner, "name", type(inner).__name__)

        def apply(self, ctx: Context, op: ModuleOp) -> None:
            try:
                inner.apply(ctx, op)
            except (CompileError, MemoryError):
                raise
            except (Exception, SystemExit) as error:
                message = f"the pass `{self.name}` raised {exception_summary(error)}"
                show_traceback_if_asked(error)
                site = site_of_exception(error)
                raise CommandError("pass-failed", message, fallback if site is UNKNOWN_SITE else site) from None

    return Guarded()


def _names_in(source: Path | str, loader: Loader) -> dict[str, object]:
    if isinstance(source, Path):
        return loader.names_in(source)
    loader.add_search_path(Path.cwd())
    try:
        return vars(import_module(source))
    except (Exception, SystemExit) as error:
        raise CommandError(
            "bad-option", f"cannot import `{source}`: {exception_summary(error)}", site_of_exception(error)
        ) from None


def _registered(text: str) -> ModulePass:
    from xdsl.universe import Universe

    (found,) = PassPipeline.parse_spec(Universe.get_multiverse().all_passes, text).passes
    return found
