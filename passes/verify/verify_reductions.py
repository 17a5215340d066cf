"""The `verify-reductions` pass, which warns when an instruction reads an engine's accumulator before one sets it."""

from functools import cache, partial

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.rules import findings_of
from nki_compiler.target.devices import ENGINE_NAMES, Device
from nki_compiler.target.forms import Form


class VerifyReductionsPass(NkiPass):
    """Track, in program order, whether the accumulators of the Scalar and Vector engines hold a defined value.

    nki.activation(dst = %a ..., reduce_res = %sum ...) {op = exp}        warning: `reduce_cmd` is idle
    """

    name = "verify-reductions"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        use_of = cache(partial(_accumulator_use, device=device))
        started: set[str] = set()
        clobbered_by: nki.Instruction | None = None
        for op in nki.instructions_where(core.block, use_of):
            use = use_of(form := op.form)
            assert use is not None
            engine, command = use
            if command == "idle" and engine == "vector":
                started.discard(engine)
                clobbered_by = op
            if engine not in started and (command == "reduce" or (command == "idle" and "reduce_res" in form.roles)):
                _report_unset(op, engine, clobbered_by if engine == "vector" else None, device)
            if command != "idle":
                started.add(engine)


def _accumulator_use(form: Form, device: Device) -> tuple[str, str] | None:
    """The engine and the `reduce_cmd` of an instruction that has an accumulator."""
    if not nki.ComputeInstruction.matches(form):
        return None
    command = form.options.get("reduce_cmd", "reset_reduce" if "reduce_op" in form.options else None)
    return None if command is None else (engine_for(form, device), command)


def _report_unset(op: nki.Instruction, engine: str, clobbered_by: nki.Instruction | None, device: Device) -> None:
    if findings_of(op.form, device):
        return
    cause = "no earlier instruction has set"
    if clobbered_by is not None:
        cause = f"the idle {clobbered_by.kind()} at {clobbered_by.site} leaves undefined"
    command = op.form.options["reduce_cmd"]
    action = "`reduce_res` reads" if command == "idle" else "this instruction adds to"
    accumulator = f"the {ENGINE_NAMES[engine]} engine's accumulator"
    message = f"{op.kind()}: with `reduce_cmd.{command}`, {action} {accumulator}, which {cause}"
    report(diagnose("accumulator-unset", op.site, message))
