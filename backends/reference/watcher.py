"""The `Watcher` interface, through which a debugging tool follows a run of the reference interpreter."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.semantics.state import Position
from nki_compiler.dialects import nki


class Watcher:
    """Receives the events of all ranks and cores. A `Position` changes as the run goes on, so copy what you keep."""

    def start(self, module: ModuleOp) -> None:
        """Called before the run, with the module that will run."""

    def instruction(self, op: nki.Instruction, execution: Execution, position: Position) -> None:
        """Called after an instruction has written its outputs. There is no call if a run-time count is zero."""

    def scalar(self, op: Operation, value: int, position: Position) -> None:
        """Called after an op has computed or loaded a scalar, or has set a register."""
