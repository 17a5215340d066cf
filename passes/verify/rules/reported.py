"""The rules that give warnings, because they rest on a single project's report or on sources that disagree.

They run only on forms that break no other rule, so they may assume legal operands.
"""

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.verify.rules.addressing import is_contiguous
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, Rule, RuleTable, placeholder
from nki_compiler.passes.verify.rules.elementwise import is_address_arithmetic
from nki_compiler.passes.verify.rules.operands import first_partition
from nki_compiler.passes.verify.rules.placement import OpRule
from nki_compiler.target.devices import ENGINE_NAMES, MX_LANES, PARTITIONS, Ability
from nki_compiler.target.dtypes import BFLOAT16, FLOAT8_E4M3FN, FLOAT32, INT32, TFLOAT32, UINT32
from nki_compiler.target.forms import Access, Form, merge_dims
from nki_compiler.target.operators import COMPARISONS

_TRANSPOSE_ALIGNMENT = 32
_PSUM_WORD_BYTES = 4
_DOUBLE_ROW_ALIGNMENT = 16
_MAX_PARTITION_SPAN = 1 << 32
"""The span of a DMA's rows in HBM, in bytes, from which the upper half of the partitions gets wrong addresses."""


def _outputs(call: Call) -> Findings:
    """Check the dtypes that a compute instruction writes."""
    abilities = call.device.abilities
    for operand in call.operands if call.is_compute else ():
        if not call.form.written[operand.position]:
            continue
        if operand.dtype is FLOAT8_E4M3FN and Ability.OCP_FLOAT8 not in abilities:
            yield Finding("e4m3fn-before-trn3", f"{operand} is {operand.dtype}, which {call.device} does not have")
        if operand.memory == "psum" and operand.dtype.size < FLOAT32.size:
            engine = engine_for(call.form, call.device)
            starts_product = call.op_class is nki.MemsetOp and operand.dtype is BFLOAT16
            if engine != "tensor" and not (starts_product and Ability.BFLOAT16_PRODUCT in abilities):
                message = f"the {ENGINE_NAMES[engine]} engine writes {operand.dtype} to {operand} in PSUM"
                yield Finding("narrow-psum-write", message)


def _input_partitions(call: Call) -> Findings:
    """Check that two full tiles which an instruction reads from SBUF start at the same partition."""
    roles = _TWO_INPUTS.get(call.op_class, ())
    inputs = [operand for operand in map(call.get, roles) if operand and operand.memory == "sbuf"]
    if len(inputs) == 2 and inputs[0].start != inputs[1].start:
        first, second = inputs
        message = f"{first} starts at partition {first.start}, and {second} at {second.start}"
        yield Finding("input-partitions-differ", message)


_TWO_INPUTS: dict[type[nki.Instruction], tuple[str, str]] = {
    nki.TensorTensorOp: ("data1", "data2"),
    nki.ScalarTensorTensorOp: ("data", "operand1"),
    nki.TensorTensorScanOp: ("data0", "data1"),
    nki.NcMatmulOp: ("stationary", "moving"),
}


def _tensor_scalar(call: Call) -> Findings:
    for name in (call.option("op0"), call.option("op1")):
        if name in COMPARISONS and engine_for(call.form, call.device) == "gpsimd":
            yield Finding("gpsimd-comparison", f"nl.{name} runs on the GpSimd engine here")
        elif name == "power":
            yield Finding("power-by-partition", "nl.power has one value for each partition as its operand")
    multiplies_int32 = call.option("op0") == "multiply" and is_address_arithmetic(call)
    if multiplies_int32 and Ability.GPSIMD_TENSOR_SCALAR not in call.device.abilities:
        yield Finding("int32-scalar-multiply", f"{call['data']} is int32, and is multiplied by a constant")


def _tensor_tensor(call: Call) -> Findings:
    name, data = call.option("op"), call["data1"]
    if name in COMPARISONS and not data.dtype.is_integer and call.form.engine == "gpsimd":
        yield Finding("gpsimd-comparison", f"nl.{name} of {data.dtype} runs on the GpSimd engine here")
    other = next((operand for operand in call.operands if operand.dtype is not data.dtype), None)
    if other and call.form.is_all_int32 and engine_for(call.form, call.device) == "gpsimd":
        yield Finding("integer-dtypes-differ", f"{data} is {data.dtype} and {other} is {other.dtype}")


def _tensor_scalar_reduce(call: Call) -> Findings:
    for operand in call.operands:
        is_result = operand.role == "reduce_res" and operand.dtype.is_integer
        if is_result or (operand.role == "data" and operand.dtype in (INT32, UINT32)):
            yield Finding("integer-reduction", f"{operand} is {operand.dtype}")


def _tensor_engine(call: Call) -> Findings:
    if engine_for(call.form, call.device) != "tensor":
        return
    stationary = call.get("stationary") or call["data"]
    if stationary.dynamic not in (None, "indirect"):
        yield Finding("stationary-offset", f"{stationary} is loaded into the Tensor engine from a run-time offset")
    is_double_row = call.form.options.get("perf_mode") == "double_row"
    if len(dims := stationary.access.free_dims) > 1 + is_double_row and not stationary.access.slots:
        message = f"{stationary} has {len(dims)} free dims that cannot be merged, {[list(pair) for pair in dims]}"
        yield Finding("stationary-pattern", message)
    if (moving := call.get("moving")) and (steps := [step for step, _ in moving.access.free_dims if step < 0]):
        yield Finding("matmul-negative-step", f"{moving} has the step {steps[0]}")
    for operand in call.operands[1:]:
        if operand.dtype is TFLOAT32:
            yield Finding("tfloat32-matmul", f"{operand} is {operand.dtype}")
        if is_double_row and operand.dynamic != "indirect":
            step, _ = operand.access.dims[1]
            if step % _DOUBLE_ROW_ALIGNMENT:
                message = f"dim 1 of {operand} has a step of {step}, which is no multiple of {_DOUBLE_ROW_ALIGNMENT}"
                yield Finding("double-row-step", message)
    dst = call["dst"]
    if dst.start and (call.op_class is nki.NcTransposeOp or call.form.options.get("is_transpose")):
        yield Finding("transpose-partition", f"{dst} starts at partition {dst.start} of PSUM")


def _quantize_mx(call: Call) -> Findings:
    src = call["src"]
    *outer, (step, count) = src.access.free_dims
    if step != 1 or count % MX_LANES:
        yield Finding("quantize-pattern", f"the innermost [step, count] pair of {src} is {[step, count]}")
    elif odd_steps := [step for step, _ in outer if step % 2]:
        yield Finding("quantize-pattern", f"an outer free dim of {src} has the odd step {odd_steps[0]}")


def _topk(call: Call) -> Findings:
    src = call["src"]
    if src.free_size % 2:
        yield Finding("topk-odd-width", f"{src} has {src.free_size} elements a partition, which is an odd number")


def _local_gather(call: Call) -> Findings:
    if (source := call["src_buffer"]).free_size == 1:
        yield Finding("gather-single-element", f"{source} has one element a partition")


def _index_partitions(call: Call) -> Findings:
    for operand in call.operands:
        if operand.dynamic == "vector" and (index := call.index_tile_of(operand)).start:
            yield Finding("dma-index-partition", f"{index} of {operand} starts at partition {index.start}")


def _dma_partitions(call: Call) -> Findings:
    """Check the outermost dim of each HBM operand, once dims are merged, which splits into the tile's partitions."""
    tile = next((operand for operand in call.operands if operand.access.on_chip), None)
    if tile is None or any(operand.access.slots for operand in call.operands):
        return
    for operand in call.operands:
        if not operand.access.on_chip and operand.dynamic != "vector":
            for step, count in merge_dims(operand.access.dims)[:1]:
                if step < 0 and tile.partitions > 1:
                    yield Finding("negative-partition-step", f"the outer dim of {operand} has the step {step}")
                if count % tile.partitions:
                    yield Finding(
                        "dma-alignment",
                        f"the outer dim of {operand} has {count} elements, "
                        f"which is no multiple of the {tile.partitions} partitions of {tile}",
                    )
                span = abs(step) * count * operand.dtype.size
                if span >= _MAX_PARTITION_SPAN and tile.partitions > PARTITIONS // 2:
                    message = (
                        f"the rows of {operand} for the {tile.partitions} partitions of {tile} span {span:,} bytes"
                    )
                    yield Finding("dma-partition-span", message)


def _dma_copy(call: Call) -> Findings:
    yield from _dma_partitions(call)
    indexed = next((operand for operand in call.operands if operand.dynamic == "vector"), None)
    if indexed and not any(operand.access.on_chip for operand in call.operands):
        yield Finding("indexed-dma-within-hbm", f"{indexed} has a `vector_offset`, and neither tensor is in SBUF")
    src = call["src"].access
    if call.device.has_dynamic_dma_faults and src.dynamic and src.dynamic.kind == "vector":
        extent = src.dtype.size * (1 + sum(abs(step) * (count - 1) for step, count in src.dims[1:]))
        if src.dtype.size < src.dynamic.step < extent:
            message = f"each index of {call['src']} selects {extent} bytes, but a row has {src.dynamic.step}"
            yield Finding("gather-across-rows", message)


def _dma_compute(call: Call) -> Findings:
    yield from _dma_partitions(call)
    indexed = next((operand for operand in call.operands if operand.dynamic == "vector"), None)
    if indexed and indexed.partitions == 1:
        yield Finding("dma-single-index", f"the `vector_offset` of {indexed} selects only one row")


def _dma_transpose(call: Call) -> Findings:
    dst = call["dst"]
    for finding in first_partition(dst, dst.partitions):
        yield finding._replace(code="dma-transpose-partition")
    if call["src"].dynamic == "vector" and call.option("oob_mode") == "skip":
        yield Finding("dma-transpose-skip", f"{call['src']} is gathered with `oob_mode.skip`")
    # Hardware DGE takes 1 to 8 rows by filling its group of 16 from the next dim, so dense dims count as one.
    is_dense_group = call.option("dge_mode") == "hwdge" and is_contiguous(dst)
    for dim, (step, count) in enumerate(dst.access.dims[1:-1], 1):
        if count > 1 and step != 1 and (size := step * dst.dtype.size) % _TRANSPOSE_ALIGNMENT and not is_dense_group:
            message = f"dim {dim} of {dst} has a step of {size} bytes, which is no multiple of {_TRANSPOSE_ALIGNMENT}"
            yield Finding("dma-transpose-layout", message)
    for operand in call.operands:
        step, count = operand.access.dims[-1]
        if count > 1 and step != 1:
            message = f"the last dim of {operand} has a step of {step} elements, not 1"
            in_hbm = "load it with `nisa.dma_copy` from a view with its dims permuted"
            on_chip = "use a contiguous tile, and move the data to or from it with `nisa.tensor_copy`"
            yield Finding("dma-transpose-layout", message, on_chip if operand.access.on_chip else in_hbm)


def _exchange(call: Call) -> Findings:
    dst, src = call["dst"], call["src"]
    if [count for count in dst.shape if count > 1] != [count for count in src.shape if count > 1]:
        yield Finding("exchange-shapes-differ", f"{dst} has shape {dst.shape} and {src} has {src.shape}")


def _register_store(call: Call) -> Findings:
    if call.device.has_code_generation_gaps and call["dst"].access.on_chip:
        yield Finding("register-store-on-chip", f"{call['dst']} is in SBUF")


def _match_replace(call: Call) -> Findings:
    if call.device.has_code_generation_gaps and (positions := call.get("dst_idx")):
        yield Finding("match-replace-positions", f"{positions} is to receive the positions of the matches")


_GENERIC_RULES: tuple[Rule, ...] = (_outputs, _input_partitions, _index_partitions)
_INSTRUCTION_RULES: RuleTable = {
    nki.TensorScalarOp: _tensor_scalar,
    nki.TensorTensorOp: _tensor_tensor,
    nki.TensorScalarReduceOp: _tensor_scalar_reduce,
    nki.NcMatmulOp: _tensor_engine,
    nki.NcMatmulMxOp: _tensor_engine,
    nki.NcTransposeOp: _tensor_engine,
    nki.QuantizeMxOp: _quantize_mx,
    nki.TopkOp: _topk,
    nki.LocalGatherOp: _local_gather,
    nki.DmaCopyOp: _dma_copy,
    nki.DmaComputeOp: _dma_compute,
    nki.DmaTransposeOp: _dma_transpose,
    nki.SendrecvOp: _exchange,
    nki.SendrecvComputeOp: _exchange,
    nki.RegisterStoreOp: _register_store,
    nki.NcMatchReplace8Op: _match_replace,
}


def warnings_of(call: Call) -> Findings:
    for rule in _GENERIC_RULES:
        yield from rule(call)
    if call.op_class in _INSTRUCTION_RULES:
        yield from _INSTRUCTION_RULES[call.op_class](call)


def offset_warning_rule(form: Form) -> OpRule | None:
    """The rule, if there is one, for the static offsets of each op of a form."""
    if (nki.NcMatmulOp.matches(form) or nki.NcTransposeOp.matches(form)) and _ends_inside_a_psum_word(form["dst"]):
        return _result_alignment
    is_dynamic = any(access.dynamic and not access.on_chip for access in form.accesses)
    return _static_offsets if is_dynamic or nki.DmaTransposeOp.matches(form) else None


def _ends_inside_a_psum_word(dst: Access) -> bool:
    """Whether a 16-bit result has an odd width. Only these are checked, since they misalign the results beside them."""
    return dst.memory == "psum" and dst.dtype.size == 2 and dst.free_size % 2 == 1


def _result_alignment(op: nki.Instruction) -> list[Finding]:
    position = op.form.roles.index("dst")
    if (offset := op.offsets[position]) % _PSUM_WORD_BYTES == 0:
        return []
    message = f"{placeholder(position)} starts at byte {offset}, which is no multiple of {_PSUM_WORD_BYTES}"
    return [Finding("matmul-alignment", message)]


def _static_offsets(op: nki.Instruction) -> list[Finding]:
    findings = []
    for position, (access, offset) in enumerate(zip(op.form.accesses, op.offsets)):
        if offset < 0 and access.dynamic and not access.on_chip:
            elements = offset // access.dtype.size
            message = f"{placeholder(position)} has the static offset {elements} beside a run-time offset"
            findings.append(Finding("negative-offset", message))
        elif type(op) is nki.DmaTransposeOp and op.form.written[position] and offset % _TRANSPOSE_ALIGNMENT:
            message = f"{placeholder(position)} starts at byte {offset}, which is no multiple of {_TRANSPOSE_ALIGNMENT}"
            findings.append(Finding("dma-transpose-layout", message))
    return findings
