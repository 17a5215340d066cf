"""Bases for passes that work on one core at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from nki_compiler.diagnostics import CompileError, collecting, is_collecting
from nki_compiler.dialects import nki
from nki_compiler.dialects.module import device_of
from nki_compiler.target.devices import Device

if TYPE_CHECKING:
    from nki_compiler.dialects import trn


@contextmanager
def _reporting() -> Iterator[None]:
    """Under a driver that does not collect diagnostics, such as xdsl-opt, raise the errors as xDSL expects."""
    if is_collecting():
        yield
        return
    with collecting() as found:
        yield
    if any(diagnostic.severity == "error" for diagnostic in found):
        raise DiagnosticException(str(CompileError(found)))


class KernelPass(ModulePass):
    """A pass that may call `diagnostics.report`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with _reporting():
            self.run(op, device_of(op))

    def run(self, module: ModuleOp, device: Device) -> None:
        raise NotImplementedError


class NkiPass(KernelPass):
    """A pass over each `nki.core`."""

    def run(self, module: ModuleOp, device: Device) -> None:
        for core in nki.cores_of(module):
            self.run_on_core(core, device)

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        raise NotImplementedError


class TrnPass(KernelPass):
    """A pass over each `trn.core` that is still one sequence."""

    def run(self, module: ModuleOp, device: Device) -> None:
        from nki_compiler.dialects import trn  # a check needs only the passes on `nki`

        for core in trn.cores_of(module):
            if not core.has_streams:
                self.run_on_core(core, device)

    def run_on_core(self, core: trn.CoreOp, device: Device) -> None:
        raise NotImplementedError
