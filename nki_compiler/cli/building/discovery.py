"""Kernel discovery: runs a case's file in this process to find its compilation units."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nki_compiler.api.kernel import Kernel, intercepting
from nki_compiler.api.program_cache import ProgramCache
from nki_compiler.cli.building.binding import (
    ambiguous_kernel_error,
    bind_case,
    find_kernels,
    kernel_id,
    kernels_in,
    lacks_arguments,
    missing_parameters,
    with_fallback,
)
from nki_compiler.cli.building.passes import load_pass
from nki_compiler.cli.building.units import Arguments, CompilationUnit, IrUnit, KernelUnit, Passes
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.cases.selection import single_target
from nki_compiler.cli.errors import CommandError, exception_summary
from nki_compiler.cli.files import require_path
from nki_compiler.cli.loading.constants import assignment_lines, override
from nki_compiler.cli.loading.failures import file_failure, site_of_exception
from nki_compiler.cli.loading.loader import Execution, Loader, StopScript, loading
from nki_compiler.cli.loading.sources import Source
from nki_compiler.cli.loading.stub_modules import Stub
from nki_compiler.diagnostics import UNKNOWN_SITE, CompileError, DeviceError
from nki_compiler.diagnostics.text import short_path
from nki_compiler.pipeline import Goal
from nki_compiler.tracer import map_leaves
from nki_compiler.tracer.arguments import bind, name_of

if TYPE_CHECKING:
    from nki_compiler.api.program import Program

LaunchHandler = Callable[[KernelUnit], Any]
"""A function that handles a kernel call made by the user's file, and returns the call's result."""


@contextmanager
def discovering(case: Case) -> Iterator[Discovery]:
    """Yield a Discovery. Inside the block the user's modules stay loaded, and kernel launches are intercepted."""
    require_path(case.file, case.site)
    with loading(case.settings.python_path) as loader:
        discovery = Discovery(case, loader)
        with intercepting(discovery.on_launch, on_inline=lambda kernel: discovery.inlined.add(kernel_id(kernel))):
            yield discovery


class Discovery:
    """Runs the file of one case, and records the kernels and calls that it finds."""

    def __init__(self, case: Case, loader: Loader) -> None:
        self.case, self.loader = case, loader
        self.notes: list[str] = []
        self.inlined: set[tuple[str, int]] = set()
        """The ids of the kernels that were inlined into another kernel."""
        self.called_on_stubs: list[Kernel] = []
        """The kernels that the file called with values from a stub module."""
        self.names: Mapping[str, Any] = {}
        self._launch: LaunchHandler = self.simulate
        self._constants: dict[str, str] = {}
        self._programs = ProgramCache()

    @cached_property
    def passes(self) -> Passes:
        return [(plugin.stage, load_pass(plugin, self.loader)) for plugin in self.case.settings.plugins]

    @cached_property
    def source(self) -> Source:
        """The parsed file, with swept constants replaced. A name that is also a kernel parameter is left alone."""
        source = Source.read(self.case.file)
        if self.case.point:
            named = [each for _, each in source.functions() if each.name == self.case.kernel]
            parameters = {name for each in named or source.kernels() for name in each.parameters}
            swept = self.case.point.keys() - parameters
            lines = {name: found for name, found in assignment_lines(source.tree).items() if name in swept}
            self._constants = {name: self.case.point[name].text for name in lines}
            override(source.tree, self._constants)
            self.notes += [
                f"{short_path(source.file)} assigns `{name}` on lines {', '.join(map(str, found))}; -p overrides each"
                for name, found in lines.items()
                if len(found) > 1
            ]
        return source

    def units(self) -> list[CompilationUnit]:
        """The compilation units of a case that has explicit arguments.

        If `-a` and the configured cases leave out a required argument, `-a` overrides the script's first call.
        """
        if self.case.is_ir:
            return [IrUnit(self.case, self.passes)]
        execution = self._execute(self.simulate, as_script=False)
        if (error := execution.error) is not None:
            launching = isinstance(error, CompileError | DeviceError | SystemExit) or self.loader.stubs.were_called
            if not (launching and self._defines_kernel()):
                raise CompileError(file_failure(error, self.case.file))
            self.note_stop(error)
        if self.case.site != UNKNOWN_SITE:  # a configured case is complete, and never runs the script
            return [self.bind_kernel(kernel) for kernel in find_kernels(self.names, self.case)]
        if self._selects_nested_kernel() and (unit := self._over_first_call(self.is_wanted)):
            return [unit]
        return [self._complete(kernel) for kernel in find_kernels(self.names, self.case)]

    def unit(self) -> CompilationUnit:
        """The unit for a command that takes one kernel: from the case's arguments, or else the script's first call."""
        if self.case.uses_script:
            return self._first_launch()
        found = self.units()
        if len(found) > 1:
            raise ambiguous_kernel_error(self.case, [str(each).partition("(")[0] for each in found])
        return found[0]

    def bind_kernel(self, kernel: Kernel, launch: Arguments | None = None) -> KernelUnit:
        case = self.case if launch else with_fallback(kernel, self.names, self.case)
        return KernelUnit(case, self.passes, kernel, bind_case(kernel, self.names, case, self._constants, launch))

    def run_script(self, launch: LaunchHandler) -> Exception | SystemExit | None:
        """Run the file as a script, with `launch` handling its kernel calls. Returns the exception that ended it."""
        return self._execute(launch, as_script=True).error

    @contextmanager
    def launching_with(self, launch: LaunchHandler) -> Iterator[None]:
        """Let `launch` handle the kernel calls that the user's code makes inside the block."""
        self._launch = launch
        try:
            yield
        finally:
            self._launch = self.simulate
        self.notes += [
            f"{name} is not installed, so its importers ran with a stub of it" for name in self.loader.stubs.packages
        ]

    def is_wanted(self, kernel: Kernel) -> bool:
        """Whether the case selects this kernel. A case that names no kernel selects them all."""
        named = vars(sys.modules["__main__"]).get(self.case.kernel or "")  # the script, which may still be running
        function = named.function if isinstance(named, Kernel) else named
        return self.case.kernel in (None, name_of(kernel.function)) or function is kernel.function

    def on_launch(self, kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        absent: list[Stub] = []
        map_leaves((tuple(args), dict(kwargs)), lambda leaf: type(leaf) is Stub, lambda _, leaf: absent.append(leaf))
        if absent:
            self.called_on_stubs.append(kernel)
            return absent[0]
        bind(kernel.function, args, kwargs)  # raises TypeError in the script if the arguments do not fit
        return self._launch(KernelUnit(self.case, self.passes, kernel, Arguments(tuple(args), kwargs), self._programs))

    def simulate(self, unit: KernelUnit, program: Program | None = None) -> Any:
        from nki_compiler.api.simulation import run_call

        program = program or unit.compile(single_target(self.case), Goal.PLAIN_RUN)
        return run_call(program, unit.given.args, unit.given.kwargs)

    def note_stop(self, error: BaseException) -> None:
        is_ours = isinstance(error, CompileError | DeviceError)
        cause = file_failure(error, self.case.file)[0].message if is_ours else exception_summary(error)
        self.notes.append(f"{short_path(self.case.file)} stopped at {site_of_exception(error)} ({cause})")

    def _execute(self, launch: LaunchHandler, *, as_script: bool) -> Execution:
        with self.launching_with(launch):
            execution = self.loader.execute(self.source, as_script=as_script)
        self.names = execution.names
        return execution

    def _defines_kernel(self) -> bool:
        return self.case.kernel in self.names if self.case.kernel else bool(kernels_in(self.names, self.case))

    def _selects_nested_kernel(self) -> bool:
        """Whether the case selects a kernel that exists only once the script runs, such as one from a factory."""
        return not self._defines_kernel() and any(
            self.case.kernel in (None, each.name) for each in self.source.kernels()
        )

    def _complete(self, kernel: Kernel) -> KernelUnit:
        is_incomplete = lacks_arguments(kernel, with_fallback(kernel, self.names, self.case))
        is_named = self.case.kernel is None or self.case.kernel.isidentifier()
        if (
            is_incomplete
            and is_named
            and (unit := self._over_first_call(lambda it: kernel_id(it) == kernel_id(kernel)))
        ):
            return unit
        return self.bind_kernel(kernel)

    def _over_first_call(self, is_wanted: Callable[[Kernel], bool]) -> KernelUnit | None:
        """Bind the case's arguments over the script's first wanted call. Returns None if it makes no such call."""
        module_names = self.names
        unit, error = self._run_to_first_call(is_wanted)
        self.names = module_names
        if unit is None and error is not None:
            self.note_stop(error)
        return unit

    def _run_to_first_call(
        self, is_wanted: Callable[[Kernel], bool]
    ) -> tuple[KernelUnit | None, Exception | SystemExit | None]:
        first: list[KernelUnit] = []

        def launch(unit: KernelUnit) -> Any:
            if first or is_wanted(unit.kernel):
                first.append(unit)
                raise StopScript
            return self.simulate(unit)

        error = self.run_script(launch)
        if not first:
            return None, error
        if not self.case.point:
            overridden = f", with {', '.join(self.case.args)} from -a" if self.case.args else ""
            self.notes.append(f"using the file's own first call, {first[0]}{overridden}")
        return self.bind_kernel(first[0].kernel, first[0].given), None

    def _first_launch(self) -> CompilationUnit:
        unit, error = self._run_to_first_call(self.is_wanted)
        if unit is not None:
            return unit
        if error is not None and not self.loader.stubs.were_called:
            raise CompileError(file_failure(error, self.case.file))
        kernels = find_kernels(self.names, self.case)
        if len(kernels) > 1:
            raise ambiguous_kernel_error(self.case, list(kernels_in(self.names, self.case)), ", and calls none")
        if not self.case.point and (absent := missing_parameters(kernels[0], ())):
            help = f"give them as {' '.join(f'-a {name}=SPEC' for name in absent)}, or in a [[case]] of nkic.toml"
            message = f"`{name_of(kernels[0].function)}` has no arguments: its file never calls it with data"
            raise CommandError(
                "bad-argument", message, KernelUnit(self.case, (), kernels[0], Arguments()).site, help=help
            )
        return self.bind_kernel(kernels[0])
