"""Compilation units: a kernel with the values of its arguments, or a file of IR, ready to compile."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from xdsl.passes import ModulePass

from nki_compiler.api.driver import Compilation, compile_function, compile_text, new_pipeline
from nki_compiler.api.errors import UsageError
from nki_compiler.api.kernel import Kernel
from nki_compiler.api.logical_cores import core_count
from nki_compiler.api.program_cache import ProgramCache
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.cases.evaluation import value_of
from nki_compiler.cli.errors import CommandError, did_you_mean, exit_status
from nki_compiler.cli.files import read_text
from nki_compiler.diagnostics import CompileError, Diagnostic, Site
from nki_compiler.diagnostics.text import short_path
from nki_compiler.pipeline import Goal, Pipeline
from nki_compiler.target.limits import Limits
from nki_compiler.tracer import definition_site
from nki_compiler.tracer.arguments import TensorSpec, bind, name_of

if TYPE_CHECKING:
    from nki_compiler.api.program import Program

Passes = Sequence[tuple[str, ModulePass]]


@dataclass(frozen=True)
class Arguments:
    """The positional and keyword arguments of a call."""

    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class CompilationUnit:
    """The input of one compile, with its case and its plugin passes."""

    case: Case
    passes: Passes

    @property
    def site(self) -> Site:
        raise NotImplementedError

    def compile(self, target: str | None, goal: Goal = Goal.COMPLETE) -> Program:
        """Compile the unit. Raises CompileError for any error in the kernel, including an exception in its Python."""
        raise NotImplementedError

    def arguments(self, program: Program) -> Arguments:
        """The arguments to run the program with. A tensor that was given by shape is a TensorSpec."""
        raise NotImplementedError

    @contextmanager
    def _pipeline(self) -> Iterator[Pipeline]:
        settings = self.case.settings
        optimize = 1 if settings.optimize is None else settings.optimize
        with (
            self._locating_usage_errors(),
            new_pipeline(optimize, Limits(**settings.limits), self.passes, settings.allow) as pipeline,
        ):
            yield pipeline

    @contextmanager
    def _locating_usage_errors(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise CommandError("bad-option", str(error), self.site) from None


@dataclass(frozen=True)
class KernelUnit(CompilationUnit):
    """A Python kernel, with the arguments of one call."""

    kernel: Kernel
    given: Arguments
    cache: ProgramCache | None = None
    """The programs of a script's earlier calls, if this unit is one of its calls."""

    @property
    def site(self) -> Site:
        return definition_site(self.kernel.function)

    @property
    def lnc(self) -> int:
        with self._locating_usage_errors():
            return core_count(self.kernel, self.case.settings.lnc)

    def compile(self, target: str | None, goal: Goal = Goal.COMPLETE) -> Program:
        return self._compilation(target, goal).result()

    def check(self, target: str | None) -> list[Diagnostic]:
        """Return the kernel's warnings, without building a program. Errors raise as they do in `compile`."""
        return self._compilation(target, Goal.DIAGNOSTICS).diagnostics

    def _compilation(self, target: str | None, goal: Goal) -> Compilation:
        given, settings = self.given, self.case.settings
        options: dict[str, Any] = {"ranks": settings.ranks, "frontend": settings.frontend, "goal": goal}
        with self._pipeline() as pipeline:
            compiled = compile_function(
                self.kernel, given.args, given.kwargs, target, settings.lnc, pipeline, cache=self.cache, **options
            )
            if isinstance(compiled.exception, CommandError | UsageError):
                raise compiled.exception
        if compiled.exception is not None or exit_status(compiled.diagnostics):
            raise CompileError(compiled.diagnostics)
        return compiled

    def arguments(self, program: Program) -> Arguments:
        return self.given

    def __str__(self) -> str:
        return describe_call(self.kernel, self.given.args, self.given.kwargs)


class IrUnit(CompilationUnit):
    """A file of IR, of either dialect."""

    @property
    def site(self) -> Site:
        return Site(str(self.case.file), 0)

    def compile(self, target: str | None, goal: Goal = Goal.COMPLETE) -> Program:
        file, lnc = self.case.file, self.case.settings.lnc
        with self._pipeline() as pipeline:
            program = compile_text(read_text(file), str(file), target, pipeline, goal).result()
        if self.case.kernel not in (None, program.name):
            raise CommandError("unknown-kernel", f"{short_path(file)} holds `{program.name}`, not `{self.case.kernel}`")
        if lnc not in (None, program.lnc):
            message = f"{short_path(file)} was traced for lnc {program.lnc}, not {lnc}"
            raise CommandError("bad-option", message, help="emit the IR again with that --lnc")
        if (ranks := self.case.settings.ranks) not in (None, program.ranks):
            message = f"{short_path(file)} was traced for ranks={program.ranks}, not {ranks}"
            raise CommandError("bad-option", message, help="emit the IR again with that --ranks")
        self.arguments(program)
        return program

    def arguments(self, program: Program) -> Arguments:
        values: dict[str, Any] = dict(program.arguments)
        for name, written in {**(self.case.args or {}), **self.case.point}.items():
            if name not in values:
                help = (
                    did_you_mean(name, values)
                    or f"its tensors are {', '.join(values) or 'none'}; its constants are fixed"
                )
                raise CommandError(
                    "bad-argument", f"`{program.name}` has no tensor `{name}`", self.case.site, help=help
                )
            wanted, values[name] = values[name], value_of(name, written, {}, self.case.site)
            if not _matches_spec(values[name], wanted):
                raise CommandError(
                    "bad-argument", f"`{name}={written}` is not the {wanted} that the IR has", self.case.site
                )
        return Arguments(tuple(values.values()))

    def __str__(self) -> str:
        return self.case.file.stem


def describe_call(kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """The call, with tensors as their shapes and without the arguments left at their defaults."""
    call = bind(kernel.function, args, kwargs)
    values = call.with_tensors([_Verbatim(str(tensor.spec)) for tensor in call.tensors]).arguments
    given = call.signature.bind(*args, **kwargs).arguments
    shown = ", ".join(f"{name}={_SHORT_REPR.repr(values[name])}" for name in given)
    return f"{name_of(kernel.function)}({shown})"


def _matches_spec(value: Any, spec: TensorSpec) -> bool:
    if isinstance(value, TensorSpec) or not hasattr(value, "dtype"):
        return bool(value == spec)
    return bool(value.shape == spec.shape and value.dtype.name in (spec.dtype, spec.numpy_dtype.name))


class _Verbatim:
    """Text whose repr is the text itself, without quotes."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


_SHORT_REPR = reprlib.Repr()
_SHORT_REPR.maxother = _SHORT_REPR.maxstring = 60
