"""Costs on the SIMD engines, which have one lane per partition: Vector, Scalar and GpSimd.

An instruction takes a start-up time and then a fixed time per element of a partition. Its result becomes visible after
a write-back latency, which the next instruction overlaps.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from nki_compiler.target.costs.cost import Cost
from nki_compiler.target.costs.parameters import Parameters
from nki_compiler.target.costs.strides import innermost_stride, stride_slowdown
from nki_compiler.target.devices import GATHER_GROUP, GPSIMD_GROUP, PARTITIONS
from nki_compiler.target.forms import Access, Form

_PER_PARTITION = frozenset({"operand0", "operand1", "bias", "scale", "imm0", "imm1", "relu_param", "initial"})


class Work(NamedTuple):
    """The part of a cost that is specific to the instruction, as opposed to its engine."""

    cycles: float
    second_port: bool = False
    """Whether Vector accesses SBUF over the bus that it shares with GpSimd."""
    measured: bool = True
    is_arithmetic: bool = True
    """Whether each element counts as an operation in the roofline."""
    write_cycles: float | None = None
    """The write-back latency, if it differs from the Vector engine's usual one."""


Rule: TypeAlias = Callable[[Form, Parameters], Work]


def _elements(form: Form) -> int:
    return max(access.free_size for access in form.data_accesses)


def _streamed_operands(form: Form) -> list[Access]:
    """The full-size operands, which the engine reads or writes element by element."""
    elements = _elements(form)
    return [access for access in form.data_accesses if access.free_size == elements]


def _per_partition_operands(form: Form) -> int:
    """The number of operands with one value per partition, which are fetched before the first element."""
    return sum(role in _PER_PARTITION and access.free_size == 1 for role, access in form.operands())


def _all_16bit(operands: list[Access]) -> bool:
    return all(access.dtype.size == 2 for access in operands)


def _in_sbuf(operands: list[Access]) -> bool:
    return all(access.memory == "sbuf" for access in operands)


def per_element(rate: float = 1, extra: float = 0) -> Rule:
    """A rule that takes `rate` cycles per element, plus `extra` cycles once."""
    return lambda form, table: Work(rate * _elements(form) + extra)


def data_movement(rule: Rule) -> Rule:
    """The same rule, for an instruction that does no arithmetic."""
    return lambda form, table: rule(form, table)._replace(is_arithmetic=False)


def one_input(form: Form, table: Parameters) -> Work:
    """The Vector engine's fast modes, which apply to copies, casts and `tensor_scalar`."""
    operands, elements = _streamed_operands(form), _elements(form)
    dense = all(innermost_stride(access) == 1 for access in operands)
    if _all_16bit(operands):
        fastest = dense and _in_sbuf(operands)
        rate = table.vector_16bit_rate if fastest else table.vector_two_port_rate
        return Work(rate * elements, _in_sbuf(operands), measured=fastest)
    if not _in_sbuf(operands):
        return Work(elements)
    widening = operands[0].dtype.size > operands[-1].dtype.size
    return Work((table.vector_widening_rate if widening else table.vector_two_port_rate) * elements, True)


def two_inputs(form: Form, table: Parameters, *, has_16bit_mode: bool = False) -> Work:
    operands, elements = _streamed_operands(form), _elements(form)
    if sum(access.memory == "sbuf" for access in operands[1:]) < 2:
        return Work(elements)
    packed = _all_16bit(operands) and _in_sbuf(operands) and all(innermost_stride(access) == 1 for access in operands)
    fast = packed and has_16bit_mode
    return Work((table.vector_16bit_pair_rate if fast else table.vector_pair_rate) * elements, True)


def fill(form: Form, table: Parameters) -> Work:
    """A fill bypasses the arithmetic pipeline, so it has no write-back latency."""
    return Work(table.memset_rate * _elements(form), is_arithmetic=False, write_cycles=0)


def stream_transpose(form: Form, table: Parameters) -> Work:
    write_cycles = table.vector_write_cycles + table.stream_transpose_cycles
    return Work(_elements(form), is_arithmetic=False, write_cycles=write_cycles)


def reciprocal(form: Form, table: Parameters) -> Work:
    return Work(table.reciprocal_rate * _elements(form))


def scalar_copy(form: Form, table: Parameters) -> Work:
    rate = table.scalar_16bit_rate if _all_16bit(_streamed_operands(form)) else 1
    return Work(rate * _elements(form), is_arithmetic=False)


def scalar_arithmetic(form: Form, table: Parameters) -> Work:
    """Arithmetic on the Scalar engine is a copy through the activation pipeline."""
    return Work(scalar_copy(form, table).cycles + table.activation_cycles)


def activation(form: Form, table: Parameters) -> Work:
    implied_bias = form.options["op"] != "copy" and "bias" in form.options and "bias" not in form.roles
    return Work(_elements(form) + table.activation_cycles + implied_bias * table.scalar_operand_cycles)


def gpsimd_arithmetic(form: Form, table: Parameters) -> Work:
    return Work(table.gpsimd_arithmetic_rate * _elements(form))


def gpsimd_function(form: Form, table: Parameters) -> Work:
    return Work(table.gpsimd_function_rate * _elements(form))


def gpsimd_two_inputs(form: Form, table: Parameters) -> Work:
    if form.options["op"] == "power":
        return gpsimd_function(form, table)._replace(measured=False)
    if all(access.dtype.is_integer for access in form.data_accesses):
        return Work(table.gpsimd_integer_rate * _elements(form))
    return Work(2 * _elements(form), measured=False)


def partition_reduce(form: Form, table: Parameters) -> Work:
    return Work(form["data"].size / GPSIMD_GROUP)


def gather(form: Form, table: Parameters) -> Work:
    """Each group of indices takes two instructions: a buffer load and the gather itself."""
    count = form["indices"].free_size
    instructions = 2 * -(-count // GATHER_GROUP)
    return Work((instructions - 1) * table.gpsimd_startup_cycles + table.gpsimd_function_rate * count)


def local_gather(form: Form, table: Parameters) -> Work:
    run = max(1, form.options["num_elem_per_idx"])
    indices = form["dst"].free_size / run
    return Work(indices * (28 + 4 * run) / min(4 / form["dst"].dtype.size, run))


def topk(form: Form, table: Parameters) -> Work:
    return Work(4 * form.options["n"] + form["val_dst"].free_size)


def _work_with_penalties(rule: Rule, form: Form, table: Parameters) -> Work:
    """The result of a rule, with the penalties for wide strides and run-time offsets."""
    work = rule(form, table)
    if (slowdown := max(stride_slowdown(access, table) for access in _streamed_operands(form))) > 1:
        work = work._replace(cycles=slowdown * work.cycles, measured=work.measured and form.engine == "scalar")
    if not form.is_static:
        work = work._replace(cycles=max(work.cycles, table.dynamic_offset_cycles), measured=False)
    return work


def _cost(form: Form, work: Work, issue: float, write: float, clock: float, port: str | None) -> Cost:
    partitions = max(access.partitions for access in form.accesses)
    return Cost(
        issue / clock,
        (issue + write) / clock,
        port=port,
        port_ns=work.cycles / clock,
        flops=partitions * _elements(form) if work.is_arithmetic else 0,
        peak_ns=work.cycles / clock * partitions / PARTITIONS,
        measured=work.measured,
    )


def on_vector(rule: Rule, form: Form, table: Parameters, clock: float) -> Cost:
    work = _work_with_penalties(rule, form, table)
    issue = table.vector_startup_cycles + work.cycles + _per_partition_operands(form) * table.vector_operand_cycles
    issue += ("reduce_res" in form.roles) * table.vector_accumulator_cycles
    write = table.vector_write_cycles if work.write_cycles is None else work.write_cycles
    shares_bus = work.second_port or table.vector_always_shares_bus
    port = "psum" if not _in_sbuf(list(form.accesses)) else "bus" if shares_bus else None
    return _cost(form, work, issue, write, clock, port)


def on_scalar(rule: Rule, form: Form, table: Parameters, clock: float) -> Cost:
    work = _work_with_penalties(rule, form, table)
    startup = table.scalar_startup_cycles if _in_sbuf(_streamed_operands(form)) else table.scalar_psum_startup_cycles
    issue = startup + work.cycles + _per_partition_operands(form) * table.scalar_operand_cycles
    issue += ("reduce_res" in form.roles) * table.scalar_accumulator_cycles
    return _cost(form, work, issue, table.scalar_write_cycles, clock, None if _in_sbuf(list(form.accesses)) else "psum")


def on_gpsimd(rule: Rule, form: Form, table: Parameters, clock: float) -> Cost:
    work = _work_with_penalties(rule, form, table)
    return _cost(form, work, table.gpsimd_startup_cycles + work.cycles, table.gpsimd_write_cycles, clock, "bus")
