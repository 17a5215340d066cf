"""The modules of one compile, and the machines that run them. Whatever the compile left out is built on first use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.api.arrays import Array
from nki_compiler.api.errors import UsageError
from nki_compiler.diagnostics import CompileError, Diagnostic, collecting, diagnose
from nki_compiler.dialects import trn
from nki_compiler.dialects.module import device_of, kernel_name
from nki_compiler.dialects.snapshot import Restorable
from nki_compiler.pipeline import Pipeline
from nki_compiler.pipeline.gc_pause import gc_paused

if TYPE_CHECKING:
    from nki_compiler.backends.machine import Machine


class Executable:
    """The part of a `Program` that does not depend on the Python call. It never changes a module that it holds."""

    def __init__(self, module: ModuleOp, pipeline: Pipeline, verified: Restorable | None) -> None:
        self.compiled, self.pipeline, self.verified = module, pipeline, verified
        """`compiled` is a finished `trn` module, an unscheduled one, or after an obstacle the verified `nki` module."""
        self.obstacles = pipeline.obstacles
        self.is_trusted = verified is not None and not any(stage == "final" for stage, _ in pipeline.plugins)
        self._is_unscheduled = any(not core.has_streams for core in trn.cores_of(module))

    @cached_property
    def finished(self) -> ModuleOp:
        """The `trn` module with its schedule and semaphores. Raises CompileError if the pipeline met obstacles."""
        if self.obstacles:
            raise CompileError([self._not_lowered(self.obstacles[0])])
        return self.module_at("final") if self._is_unscheduled else self.compiled

    @cached_property
    def resolved(self) -> ModuleOp:
        return self.module_at("resolved")

    @cached_property
    def machine(self) -> Machine:
        from nki_compiler.backends.machine import Machine

        return Machine(self.finished, trusted=self.is_trusted)

    def machine_for_plain_run(self, arrays_by_rank: Sequence[Sequence[Array]]) -> Machine:
        """The machine for a run without a seed or an observer. On the fast path, such a run needs no schedule."""
        if self._is_unscheduled and all(map(self._unscheduled_machine.takes_fast_path, arrays_by_rank)):
            return self._unscheduled_machine
        return self.machine

    def module_at(self, stage: str) -> ModuleOp:
        """A new module at the stage "verified" or a later one."""
        if self.verified is None:
            raise UsageError(f"{kernel_name(self.compiled)} was read as trn IR, and has no nki module")
        with gc_paused(), collecting(self.pipeline.allowed) as found:
            module = self.verified.restore()
            if stage != "verified" and not replace(self.pipeline, found=found, times={}).run(module, "resolved", stage):
                raise CompileError(found)
        return module

    @cached_property
    def _unscheduled_machine(self) -> Machine:
        from nki_compiler.backends.machine import Machine

        return Machine(self.compiled, trusted=True)

    def _not_lowered(self, obstacle: Diagnostic) -> Diagnostic:
        name, target = kernel_name(self.compiled), device_of(self.compiled).name
        message = f"`{name}` cannot be lowered for {target}, because it breaks the rule `{obstacle.code}`"
        return diagnose("not-lowered", obstacle.site, message, notes=[obstacle.message])
