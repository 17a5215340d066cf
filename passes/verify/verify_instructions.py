"""Give the device's verdict on each instruction."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.messages import described, name_of
from nki_compiler.passes.verify.rules import Finding, findings_of
from nki_compiler.passes.verify.rules.placement import placement_rule
from nki_compiler.passes.verify.verify_buffers import lacks_dims
from nki_compiler.passes.verify.walking import instructions_of
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import INDEX_SUFFIX, Form

_OPERAND = re.compile(r"\$(\d+)")


@dataclass(frozen=True)
class VerifyInstructionsPass(NkiPass):
    """Apply the rules of `passes.verify.rules`, once for each form, and name the tensors of each op at fault.

    nki.tensor_tensor(dst = %c ..., data1 = %a ..., data2 = %b ...) {op = divide}        error: no engine divides
    """

    name = "verify-instructions"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        rules: dict[Form, Callable[[Any], Iterable[Finding]] | None] = {}
        refused: set[object] = set()
        for op, form in instructions_of(core.block):
            if form not in rules:
                rules[form] = _rule_for(form, device)
            rule = rules[form]
            if rule is not None and (findings := rule(op)) and (form, op.site) not in refused:
                refused.add((form, op.site))
                if not any(lacks_dims(nki.buffer_of(buffer)) for buffer in op.buffers):
                    _report(op, findings)


def _rule_for(form: Form, device: Device) -> Callable[[Any], Iterable[Finding]] | None:
    """What gives the faults of an op of this form. None where no op of it can have any."""
    findings = findings_of(form, device)
    return (lambda op: findings) if findings else placement_rule(form, device)


def _report(op: Any, findings: Iterable[Finding]) -> None:
    """One diagnostic for each code; more findings of that code become its notes."""
    for code, group in groupby(sorted(findings, key=lambda finding: finding.code), lambda finding: finding.code):
        first, *others = alike = list(group)
        named = dict.fromkeys(op.buffers[int(n)] for finding in alike for n in _OPERAND.findall(finding.message))
        notes = [f"also, {_worded(op, other.message)}" for other in others]
        notes += [described(buffer, op.site) for buffer in named]
        report(diagnose(code, op.site, f"{op.kind()}: {_worded(op, first.message)}", notes=notes, help=first.help))


def _worded(op: Any, message: str) -> str:
    def operand(match: re.Match[str]) -> str:
        role, name = op.form.roles[int(match[1])], name_of(op.buffers[int(match[1])], op.site)
        return f"{'the index tile' if role.endswith(INDEX_SUFFIX) else role.replace('srcs', 'the source')} {name}"

    return _OPERAND.sub(operand, message)
