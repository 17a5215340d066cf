"""All that can be judged of an instruction from its form alone, and so is judged once for each form."""

from nki_compiler.passes.verify.messages import other_target
from nki_compiler.passes.verify.rules import (
    activations,
    addressing,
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
from nki_compiler.passes.verify.rules.call import Call, Finding, Rule
from nki_compiler.target.devices import Device, first_of_generation
from nki_compiler.target.forms import Form

__all__ = ["Finding", "findings_of"]

_GENERIC: tuple[Rule, ...] = (
    operands.memories,
    operands.dtypes,
    operands.partitions,
    operands.ranks,
    operands.shapes,
    addressing.dynamic_accesses,
)
_FAMILIES = (activations, elementwise, gathers, matmul, randomness, reductions, search, selection, sequencer, transfers)
_OWN: dict[str, Rule] = {kind: rule for family in _FAMILIES for kind, rule in family.RULES.items()}

_FOLLOW_FROM = {
    "operand-memory": {"engine-cannot", "two-psum-inputs", "dynamic-access", "dma-indexed-sum"},
    "matmul-size": {"too-many-partitions", "matmul-tiling"},
    "too-many-partitions": {"partition-start", "operand-size", "index-tile", "matmul-tiling", "dma-transpose"},
    "operand-partitions": {"operand-shape", "operand-size"},
    "reduce-axis": {"operand-partitions", "operand-shape"},
    "partition-start": {"matmul-tiling"},
    "dynamic-access": {"dma-mode", "dma-indexed-sum"},
}
"""For a code, the codes that would only restate it on the same instruction."""
_NEED_COUNTS = {"operand-shape", "dma-size"}
_NO_OPERATOR = {"no-division", "operator-unsupported"}


def findings_of(form: Form, device: Device) -> tuple[Finding, ...]:
    """The independent faults of a form on a device."""
    key = (Finding, device)
    if key not in form.memo:
        form.memo[key] = _judge(Call(form, device))
    findings: tuple[Finding, ...] = form.memo[key]
    return findings


def _judge(call: Call) -> tuple[Finding, ...]:
    if call.signature.since > call.device.generation:
        help = other_target(call.device, first_of_generation(call.signature.since))
        return (Finding("target-limit", f"{call.device} does not have this instruction", help),)
    found = [finding for rule in _GENERIC for finding in rule(call)]
    if call.kind in _OWN:
        found += _OWN[call.kind](call)
    codes = {finding.code for finding in found}
    if not codes & _NO_OPERATOR:
        found += operands.engine(call)
    dropped = {follower for code in codes for follower in _FOLLOW_FROM.get(code, ())}
    if any(side for access in call.form.accesses for _, side in access.slots):
        dropped |= _NEED_COUNTS | (set() if call.is_compute else {"index-tile"})
    return tuple(dict.fromkeys(finding for finding in found if finding.code not in dropped))
