"""Finding the subjects that a case stands for, by running its file in this process."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from nki_compiler.api.kernel import Kernel, intercepting
from nki_compiler.api.program import Program
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.cases.selection import one_target
from nki_compiler.cli.faults import Fault, summary
from nki_compiler.cli.files import require
from nki_compiler.cli.loading.binding import (
    bind_case,
    completed,
    find_kernels,
    kernels_in,
    missing,
    place_of,
    several_kernels,
)
from nki_compiler.cli.loading.failures import file_failure, site_of_exception
from nki_compiler.cli.loading.loader import Execution, Loader, Stop, loading
from nki_compiler.cli.loading.sources import Source
from nki_compiler.cli.loading.stand_ins import Missing
from nki_compiler.cli.loading.subjects import Arguments, IrSubject, KernelSubject, Passes, Subject
from nki_compiler.diagnostics import CompileError, DeviceError
from nki_compiler.diagnostics.text import short_path
from nki_compiler.tracer import map_leaves
from nki_compiler.tracer.arguments import bind, name_of

Launch = Callable[[KernelSubject], Any]
"""Deals with a call that the file makes, and gives its result."""


@contextmanager
def discovering(case: Case) -> Iterator[Discovery]:
    """Inside the block the user's modules stay loaded, and each launch of a kernel goes to the discovery."""
    require(case.file, case.site)
    with loading(case.settings.python_path) as loader:
        discovery = Discovery(case, loader)
        with intercepting(discovery.launched, on_inline=lambda kernel: discovery.inlined.add(place_of(kernel))):
            yield discovery


class Discovery:
    """One case, and what running its file has shown so far."""

    def __init__(self, case: Case, loader: Loader) -> None:
        self.case, self.loader = case, loader
        self.notes: list[str] = []
        self.inlined: set[tuple[str, int]] = set()
        """The places of the kernels that were traced as part of another."""
        self.without_data: list[Kernel] = []
        """Those that the file called on values from a stand-in."""
        self.names: Mapping[str, Any] = {}
        self._launch: Launch = self.simulate
        self._constants: dict[str, str] = {}

    @cached_property
    def passes(self) -> Passes:
        return [(plugin.stage, plugin.load(self.loader)) for plugin in self.case.settings.plugins]

    @cached_property
    def source(self) -> Source:
        """The file, with a sweep's values in place of its constants. A parameter of the same name comes first."""
        source = Source.read(self.case.file)
        if self.case.point:
            named = [each for _, each in source.functions() if each.name == self.case.kernel]
            parameters = {name for each in named or source.kernels() for name in each.parameters}
            swept = self.case.point.keys() - parameters
            self._constants = {name: self.case.point[name].text for name, _ in source.constants() if name in swept}
            source.set_constants(self._constants)
        return source

    def subjects(self) -> list[Subject]:
        """Those of a case that gives its arguments."""
        if self.case.is_ir:
            return [IrSubject(self.case, self.passes)]
        execution = self._execute(self.simulate, as_script=False)
        if (error := execution.error) is not None:
            launching = isinstance(error, CompileError | DeviceError | SystemExit) or self.loader.stand_ins.were_called
            defined = self.case.kernel in self.names if self.case.kernel else kernels_in(self.names, self.case)
            if not (launching and defined):
                raise CompileError(file_failure(error, self.case.file))
            self.note_stop(error)
        return [self.bound(kernel) for kernel in find_kernels(self.names, self.case)]

    def subject(self) -> Subject:
        """The one subject for a command that takes one: as the case gives it, else the script's first call."""
        if self.case.uses_script:
            return self._first_launch()
        found = self.subjects()
        if len(found) > 1:
            raise several_kernels(self.case, [str(each).partition("(")[0] for each in found])
        return found[0]

    def bound(self, kernel: Kernel, launch: Arguments | None = None) -> KernelSubject:
        case = self.case if launch else completed(kernel, self.names, self.case)
        return KernelSubject(case, self.passes, kernel, bind_case(kernel, self.names, case, self._constants, launch))

    def run_script(self, launch: Launch) -> Exception | SystemExit | None:
        """Run the file as a script, with `launch` for its calls. Gives the exception that it ended with."""
        return self._execute(launch, as_script=True).error

    def is_wanted(self, kernel: Kernel) -> bool:
        """Whether this is the kernel that the case names, or it names none."""
        named = vars(sys.modules["__main__"]).get(self.case.kernel or "")  # the script, which may still be running
        function = named.function if isinstance(named, Kernel) else named
        return self.case.kernel in (None, name_of(kernel.function)) or function is kernel.function

    def launched(self, kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        absent: list[Missing] = []
        map_leaves((tuple(args), dict(kwargs)), lambda leaf: type(leaf) is Missing, lambda _, leaf: absent.append(leaf))
        if absent:
            self.without_data.append(kernel)
            return absent[0]
        bind(kernel.function, args, kwargs)  # a call that does not fit is the script's TypeError
        return self._launch(KernelSubject(self.case, self.passes, kernel, Arguments(tuple(args), kwargs)))

    def simulate(self, subject: KernelSubject, program: Program | None = None) -> Any:
        program = program or subject.compile(one_target(self.case))
        return program.run(*subject.given.args, kwargs=subject.given.kwargs)

    def note_stop(self, error: BaseException) -> None:
        is_ours = isinstance(error, CompileError | DeviceError)
        cause = file_failure(error, self.case.file)[0].message if is_ours else summary(error)
        self.notes.append(f"{short_path(self.case.file)} stopped at {site_of_exception(error)} ({cause})")

    def _execute(self, launch: Launch, *, as_script: bool) -> Execution:
        self._launch = launch
        execution = self.loader.execute(self.source, as_script=as_script)
        self.names, self._launch = execution.names, self.simulate
        for package in self.loader.stand_ins.packages:
            self.notes.append(f"{package} is not installed, so {short_path(self.case.file)} ran with a stand-in for it")
        return execution

    def _first_launch(self) -> Subject:
        first: list[KernelSubject] = []

        def launch(subject: KernelSubject) -> Any:
            if first or self.is_wanted(subject.kernel):
                first.append(subject)
                raise Stop
            return self.simulate(subject)

        error = self.run_script(launch)
        if first:
            if not self.case.point:
                self.notes.append(f"using the file's own first call, {first[0]}")
            return self.bound(first[0].kernel, first[0].given)
        if error is not None and not self.loader.stand_ins.were_called:
            raise CompileError(file_failure(error, self.case.file))
        kernels = find_kernels(self.names, self.case)
        if len(kernels) > 1:
            raise several_kernels(self.case, list(kernels_in(self.names, self.case)), ", and calls none")
        if not self.case.point and (absent := missing(kernels[0], ())):
            help = f"give them as {' '.join(f'-a {name}=SPEC' for name in absent)}, or in a [[case]] of nkic.toml"
            message = f"`{name_of(kernels[0].function)}` has no arguments: its file never calls it with data"
            raise Fault("bad-argument", message, KernelSubject(self.case, (), kernels[0], Arguments()).site, help=help)
        return self.bound(kernels[0])
