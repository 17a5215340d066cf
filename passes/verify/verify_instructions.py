"""The `verify-instructions` pass, which checks each instruction against the rules of the target device."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import groupby

from nki_compiler.diagnostics import Site, allowed_now, diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.messages import describe_buffer, name_of
from nki_compiler.passes.verify.rules import Finding, findings_of
from nki_compiler.passes.verify.rules.allowable import is_defined
from nki_compiler.passes.verify.rules.call import Call
from nki_compiler.passes.verify.rules.placement import OpRule, placement_rule
from nki_compiler.passes.verify.rules.reported import offset_warning_rule, warnings_of
from nki_compiler.passes.verify.verify_buffers import has_too_few_dims
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import INDEX_SUFFIX, Form


class VerifyInstructionsPass(NkiPass):
    """Apply the rules of `passes.verify.rules` once to each form, and report their findings at each op of that form.

    nki.tensor_tensor(dst = %c ..., data1 = %a ..., data2 = %b ...) {op = divide}        error: no engine divides
    """

    name = "verify-instructions"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        rule_for = cache(partial(_rule_for, device=device))
        reported: set[tuple[Form, Site]] = set()
        for op in nki.instructions_where(core.block, rule_for):
            rule = rule_for(form := op.form)
            if rule is not None and (findings := rule(op)) and (form, op.site) not in reported:
                reported.add((form, op.site))
                if not any(has_too_few_dims(nki.buffer_of(buffer)) for buffer in op.buffers):
                    _report(op, findings)


def _rule_for(form: Form, device: Device) -> OpRule | None:
    """The function that gives the findings of an op of this form, or None if no such op can have any."""
    findings = findings_of(form, device)
    if any(finding.code not in allowed_now() for finding in findings):
        return lambda op: findings
    placement = placement_rule(form, device)
    if any(finding.code == "matmul-size" for finding in findings):  # It implies `matmul-bank`.
        placement = None
    op_rules = [rule for rule in (placement, offset_warning_rule(form)) if rule is not None]
    findings = findings or tuple(warnings_of(Call(form, device)))
    if not findings and len(op_rules) < 2:
        return op_rules[0] if op_rules else None
    return lambda op: (*findings, *(finding for rule in op_rules for finding in rule(op)))


def _report(op: nki.Instruction, findings: Sequence[Finding]) -> None:
    """Report one diagnostic for each code. Further findings with the same code become its notes."""

    def operand_name(position: int) -> str:
        role, name = op.form.roles[position], name_of(op.buffers[position], op.site)
        return f"{'the index tile' if role.endswith(INDEX_SUFFIX) else role.replace('srcs', 'the source')} {name}"

    for code, group in groupby(sorted(findings, key=lambda finding: finding.code), lambda finding: finding.code):
        first, *others = group
        buffers = dict.fromkeys(op.buffers[n] for finding in (first, *others) for n in finding.operand_positions())
        notes = [f"also, {other.render(operand_name)}" for other in others]
        notes += [describe_buffer(buffer, op.site) for buffer in buffers]
        message = f"{op.kind()}: {first.render(operand_name)}"
        report(diagnose(code, op.site, message, notes=notes, help=first.help), is_defined=is_defined(op.form, code))
