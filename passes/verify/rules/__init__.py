"""The rules that depend only on an instruction's form and on the device. They run once for each form."""

from nki_compiler.diagnostics import allowed_now
from nki_compiler.passes.verify.messages import other_target_help
from nki_compiler.passes.verify.rules import (
    activations,
    addressing,
    collectives,
    elementwise,
    gathers,
    matmul,
    operands,
    randomness,
    reductions,
    search,
    selection,
    sequencer,
    transfers,
)
from nki_compiler.passes.verify.rules.call import Call, Finding, Rule, RuleTable
from nki_compiler.target.devices import Device, first_of_generation
from nki_compiler.target.forms import Form

__all__ = ["Finding", "findings_of"]

_GENERIC_RULES: tuple[Rule, ...] = (
    operands.memories,
    operands.dtypes,
    operands.partitions,
    operands.ranks,
    operands.shapes,
    addressing.dynamic_accesses,
)
_FAMILIES = (
    activations,
    collectives,
    elementwise,
    gathers,
    matmul,
    randomness,
    reductions,
    search,
    selection,
    sequencer,
    transfers,
)
_INSTRUCTION_RULES: RuleTable = {op_class: rule for family in _FAMILIES for op_class, rule in family.RULES.items()}

_SUPPRESSES = {
    "operand-memory": {"engine-cannot", "two-psum-inputs", "dynamic-access", "dma-indexed-sum"},
    "matmul-size": {"too-many-partitions", "matmul-tiling"},
    "too-many-partitions": {"partition-start", "operand-size", "index-tile", "matmul-tiling", "dma-transpose"},
    "operand-partitions": {"operand-shape", "operand-size"},
    "reduce-axis": {"operand-partitions", "operand-shape"},
    "partition-start": {"matmul-tiling"},
    "dynamic-access": {"dma-mode", "dma-indexed-sum"},
}
"""For each code, the codes that it suppresses on the same instruction, because they are its consequences."""
_NEED_STATIC_COUNTS = {"operand-shape", "dma-size"}
"""The codes that cannot be decided when a count comes from a register."""
_ILLEGAL_OPERATOR = {"no-division", "operator-unsupported"}


def findings_of(form: Form, device: Device) -> tuple[Finding, ...]:
    """The rule violations of a form on a device, without those that are consequences of others. It is cached.

    A violation of an allowed rule hides no others, because the kernel will run in spite of it.
    """
    allowed = allowed_now()
    key = (Finding, device, allowed)
    if key not in form.memo:
        form.memo[key] = _apply_rules(Call(form, device), allowed)
    findings: tuple[Finding, ...] = form.memo[key]
    return findings


def _apply_rules(call: Call, allowed: frozenset[str]) -> tuple[Finding, ...]:
    found = []
    if call.signature.since > call.device.generation:
        help = other_target_help(call.device, first_of_generation(call.signature.since))
        found.append(Finding("target-limit", f"{call.device} does not have this instruction", help))
        if "target-limit" not in allowed:
            return tuple(found)
    found += [finding for rule in _GENERIC_RULES for finding in rule(call)]
    if call.op_class in _INSTRUCTION_RULES:
        found += _INSTRUCTION_RULES[call.op_class](call)
    codes = {finding.code for finding in found} - allowed
    if not codes & _ILLEGAL_OPERATOR:
        found += operands.engine(call)
    suppressed = {consequence for code in codes for consequence in _SUPPRESSES.get(code, ())}
    if any(side for access in call.form.accesses for _, side in access.slots):
        suppressed |= _NEED_STATIC_COUNTS | (set() if call.is_compute else {"index-tile"})
    return tuple(dict.fromkeys(finding for finding in found if finding.code not in suppressed))
