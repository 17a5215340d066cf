"""Decides whether an instruction that breaks a rule still has a defined result, so that the rule can be allowed.

One code covers many faults. `operand-dtype` is reported both for a matmul into float16, whose result is clear, and for
a shift of floats, which has none. For such codes, a predicate here selects the forms that the semantics can compute.
"""

from collections.abc import Callable

from nki_compiler.dialects import nki
from nki_compiler.dialects.nki.vocabulary import NUMBERS
from nki_compiler.dialects.traits import PartitionRelocatable
from nki_compiler.target.dtypes import INT64
from nki_compiler.target.forms import INDEX_SUFFIX, Form
from nki_compiler.target.operators import ARITHMETIC, BITWISE, NO_INSTRUCTION

_BINARY_STAGES: dict[type[nki.Instruction], set[str]] = {
    nki.TensorTensorOp: {"op"},
    nki.TensorScalarOp: {"op0", "op1"},
    nki.ScalarTensorTensorOp: {"op0", "op1"},
    nki.TensorScalarReduceOp: {"op0"},
    nki.TensorScalarCumulativeOp: {"op0"},
    nki.TensorTensorScanOp: {"op0", "op1"},
}
"""The options of each instruction that take any operator of two operands."""


def is_defined(form: Form, code: str) -> bool:
    """Whether a form has a defined result although it breaks the rule `code`, which the catalogue lets users allow."""
    return code not in _PREDICATES or _PREDICATES[code](form)


def _is_one_of(form: Form, *classes: type[nki.Instruction]) -> bool:
    return issubclass(nki.INSTRUCTIONS[form.kind], classes)


def _options_naming(form: Form, operators: frozenset[str]) -> set[str]:
    return {name for name, value in form.options.items() if isinstance(value, str) and value in operators}


def _divides_element_wise(form: Form) -> bool:
    stages = _BINARY_STAGES.get(nki.INSTRUCTIONS[form.kind], set())
    return _options_naming(form, NO_INSTRUCTION) <= stages and not _options_naming(form, BITWISE)


def _has_arithmetic_stages(form: Form) -> bool:
    stages = {form.options.get(name) or "bypass" for name in ("op0", "op1")}
    return nki.TensorScalarOp.matches(form) and stages <= ARITHMETIC | NO_INSTRUCTION | {"bypass"}


def _selects_a_representable_constant(form: Form) -> bool:
    if not nki.TensorCopyPredicatedOp.matches(form) or "src" in form.roles:
        return False
    dtype, value = form["dst"].dtype, form.options["src"]
    return dtype.kind == "float" or (dtype.is_integer and (isinstance(value, int) or value.is_integer()))


def _converts_its_operands(form: Form) -> bool:
    converts = _is_one_of(form, nki.NcMatmulOp, nki.ActivationOp, nki.Activate2Op, nki.MemsetOp, *_BINARY_STAGES)
    converts |= nki.NcTransposeOp.matches(form) and form["dst"].memory == "psum"
    return converts and not _options_naming(form, BITWISE) and _has_plain_operands(form)


def _has_plain_operands(form: Form) -> bool:
    """Whether the operands hold numbers of up to 32 bits, and none has an index tile."""
    return all(access.dtype in NUMBERS and not role.endswith(INDEX_SUFFIX) for role, access in form.operands())


def _ignores_partition_numbers(form: Form) -> bool:
    """Whether the result is the same wherever the operands' partitions lie, and however many there are."""
    if nki.DmaCopyOp.matches(form):
        return True
    is_independent = PartitionRelocatable.of(form) or _is_one_of(form, nki.NcMatmulOp, nki.NcTransposeOp, nki.IotaOp)
    has_indices = any(role.endswith(INDEX_SUFFIX) for role in form.roles)
    uses_accumulators = "reduce_res" in form.roles or form.options.get("reduce_cmd", "idle") != "idle"
    return bool(is_independent) and not has_indices and not uses_accumulators


def _stays_on_chip(form: Form) -> bool:
    """Whether an instruction only has SBUF and PSUM the wrong way round, or is a DMA copy."""
    is_compute_on_chip = nki.ComputeInstruction.matches(form) and all(access.on_chip for access in form.accesses)
    return is_compute_on_chip or (nki.DmaCopyOp.matches(form) and all(a.dtype is not INT64 for a in form.accesses))


def _engine_has_instruction(form: Form) -> bool:
    engines = nki.INSTRUCTIONS[form.kind].signature().engines
    return nki.ComputeInstruction.matches(form) and form.engine in ("unknown", *engines)


def _transposes_without_scatter(form: Form) -> bool:
    dynamic = form["dst"].dynamic
    return not (nki.DmaTransposeOp.matches(form) and dynamic is not None and dynamic.kind == "vector")


_PREDICATES: dict[str, Callable[[Form], bool]] = {
    "no-division": _divides_element_wise,
    "operator-unsupported": _has_arithmetic_stages,
    "option-value": _selects_a_representable_constant,
    "operand-dtype": _converts_its_operands,
    "operand-memory": _stays_on_chip,
    "operand-size": lambda form: _is_one_of(form, nki.BnStatsOp, nki.SendrecvOp),
    "partition-start": _ignores_partition_numbers,
    "too-many-partitions": _ignores_partition_numbers,
    "engine-cannot": _engine_has_instruction,
    "dma-mode": _transposes_without_scatter,
    "dma-sources": lambda form: "srcs" in form.roles,
}
