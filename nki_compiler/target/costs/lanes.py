"""Costs on the engines that work lane by lane: Vector, Scalar and GpSimd.

Each takes a start-up time and then a time for every element of a partition. Its result is visible a little later, and
the next instruction overlaps that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from nki_compiler.target.costs.cost import Cost
from nki_compiler.target.costs.parameters import Parameters
from nki_compiler.target.devices import GATHER_GROUP, GPSIMD_GROUP, PARTITIONS
from nki_compiler.target.forms import Access, Form

_PER_PARTITION = frozenset({"operand0", "operand1", "bias", "scale", "imm0", "imm1", "relu_param", "initial"})


class Work(NamedTuple):
    """The part of a cost that differs from one instruction to the next."""

    cycles: float
    second_port: bool = False
    """Vector reads or writes SBUF over the bus that it shares with GpSimd."""
    measured: bool = True


Rule: TypeAlias = Callable[[Form, Parameters], Work]


def _elements(form: Form) -> int:
    return max(access.free_size for access in form.data_accesses)


def _tiles(form: Form) -> list[Access]:
    """The operands that are walked element by element."""
    elements = _elements(form)
    return [access for access in form.data_accesses if access.free_size == elements]


def _stride(access: Access) -> int:
    return abs(access.free_dims[-1][0]) if access.free_dims else 1


def _fetched(form: Form) -> int:
    """Operands with one value a partition, which are read before the first element."""
    return sum(role in _PER_PARTITION and access.free_size == 1 for role, access in form.operands())


def _all_16bit(tiles: list[Access]) -> bool:
    return all(access.dtype.size == 2 for access in tiles)


def _in_sbuf(tiles: list[Access]) -> bool:
    return all(access.memory == "sbuf" for access in tiles)


def each(rate: float = 1, extra: float = 0) -> Rule:
    """`rate` cycles an element, and `extra` cycles once."""
    return lambda form, table: Work(rate * _elements(form) + extra)


def one_input(form: Form, table: Parameters) -> Work:
    """Vector's fast modes, for copies, casts and tensor_scalar."""
    tiles, elements = _tiles(form), _elements(form)
    dense = all(_stride(access) == 1 for access in tiles)
    if _all_16bit(tiles):
        fastest = dense and _in_sbuf(tiles)
        rate = table.vector_16bit_rate if fastest else table.vector_two_port_rate
        return Work(rate * elements, _in_sbuf(tiles), measured=fastest)
    if not _in_sbuf(tiles):
        return Work(elements)
    widening = tiles[0].dtype.size > tiles[-1].dtype.size
    return Work((table.vector_widening_rate if widening else table.vector_two_port_rate) * elements, True)


def two_inputs(form: Form, table: Parameters) -> Work:
    tiles, elements = _tiles(form), _elements(form)
    if sum(access.memory == "sbuf" for access in tiles[1:]) < 2:
        return Work(elements)
    packed = _all_16bit(tiles) and _in_sbuf(tiles) and all(_stride(access) == 1 for access in tiles)
    fast = packed and form.kind == "tensor_tensor"
    return Work((table.vector_16bit_pair_rate if fast else table.vector_pair_rate) * elements, True)


def fill(form: Form, table: Parameters) -> Work:
    return Work(table.memset_rate * _elements(form))


def reciprocal(form: Form, table: Parameters) -> Work:
    return Work(table.reciprocal_rate * _elements(form))


def scalar_copy(form: Form, table: Parameters) -> Work:
    rate = table.scalar_16bit_rate if _all_16bit(_tiles(form)) else 1
    return Work(rate * _elements(form) + (0 if form.kind == "tensor_copy" else table.activation_cycles))


def activation(form: Form, table: Parameters) -> Work:
    implied_bias = form.options["op"] != "copy" and form.kind != "activate2" and "bias" not in form.roles
    return Work(_elements(form) + table.activation_cycles + implied_bias * table.scalar_operand_cycles)


def gpsimd_arithmetic(form: Form, table: Parameters) -> Work:
    return Work(table.gpsimd_arithmetic_rate * _elements(form))


def gpsimd_function(form: Form, table: Parameters) -> Work:
    return Work(table.gpsimd_function_rate * _elements(form))


def gpsimd_two_inputs(form: Form, table: Parameters) -> Work:
    return gpsimd_function(form, table) if form.options["op"] == "power" else Work(2 * _elements(form))


def partition_reduce(form: Form, table: Parameters) -> Work:
    return Work(form["data"].size / GPSIMD_GROUP)


def gather(form: Form, table: Parameters) -> Work:
    """Two instructions, a buffer load and the gather itself, for each group of indices."""
    count = form["indices"].free_size
    instructions = 2 * -(-count // GATHER_GROUP)
    return Work((instructions - 1) * table.gpsimd_startup_cycles + table.gpsimd_function_rate * count)


def local_gather(form: Form, table: Parameters) -> Work:
    run = max(1, form.options["num_elem_per_idx"])
    indices = form["dst"].free_size / run
    return Work(indices * (28 + 4 * run) / min(4 / form["dst"].dtype.size, run))


def topk(form: Form, table: Parameters) -> Work:
    return Work(4 * form.options["n"] + form["val_dst"].free_size)


def _worked(rule: Rule, form: Form, table: Parameters) -> Work:
    """What a rule gives, slowed by wide strides and run-time offsets."""
    work = rule(form, table)
    if any(_stride(access) * access.dtype.size > table.slow_stride_bytes for access in _tiles(form)):
        work = work._replace(cycles=2 * work.cycles, measured=False)
    if not form.is_static:
        work = work._replace(cycles=max(work.cycles, table.dynamic_offset_cycles), measured=False)
    return work


def _cost(form: Form, work: Work, issue: float, write: float, clock: float, port: str | None) -> Cost:
    moves_only = form.kind in ("tensor_copy", "memset", "nc_transpose", "nc_stream_shuffle")
    partitions = max(access.partitions for access in form.accesses)
    return Cost(
        issue / clock,
        (issue + write) / clock,
        port=port,
        port_ns=work.cycles / clock,
        flops=0 if moves_only else partitions * _elements(form),
        peak_ns=work.cycles / clock * partitions / PARTITIONS,
        measured=work.measured,
    )


def on_vector(rule: Rule, form: Form, table: Parameters, clock: float) -> Cost:
    work = _worked(rule, form, table)
    issue = table.vector_startup_cycles + work.cycles + _fetched(form) * table.vector_operand_cycles
    issue += ("reduce_res" in form.roles) * table.vector_accumulator_cycles
    write = 0 if form.kind == "memset" else table.vector_write_cycles  # a fill passes through no pipeline
    write += (form.kind == "nc_transpose") * table.stream_transpose_cycles
    shares_bus = work.second_port or table.vector_always_shares_bus
    port = "psum" if not _in_sbuf(list(form.accesses)) else "bus" if shares_bus else None
    return _cost(form, work, issue, write, clock, port)


def on_scalar(rule: Rule, form: Form, table: Parameters, clock: float) -> Cost:
    work = _worked(rule, form, table)
    startup = table.scalar_startup_cycles if _in_sbuf(_tiles(form)) else table.scalar_psum_startup_cycles
    issue = startup + work.cycles + _fetched(form) * table.scalar_operand_cycles
    issue += ("reduce_res" in form.roles) * table.scalar_accumulator_cycles
    return _cost(form, work, issue, table.scalar_write_cycles, clock, None if _in_sbuf(list(form.accesses)) else "psum")


def on_gpsimd(rule: Rule, form: Form, table: Parameters, clock: float) -> Cost:
    work = _worked(rule, form, table)
    return _cost(form, work, table.gpsimd_startup_cycles + work.cycles, table.gpsimd_write_cycles, clock, "bus")
