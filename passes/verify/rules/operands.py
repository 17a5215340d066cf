"""The generic rules, which enforce an instruction's `Signature`: memories, dtypes, ranks, shapes and engines."""

from nki_compiler.dialects import nki
from nki_compiler.dialects.nki.vocabulary import NUMBERS
from nki_compiler.passes.analysis.engines import NO_PSUM, ONLY_ON_GPSIMD, engine_for, obstacles
from nki_compiler.passes.verify.messages import MEMORY_NAMES, listed
from nki_compiler.passes.verify.rules.call import Call, CallOperand, Finding, Findings
from nki_compiler.target.devices import ENGINE_NAMES, PARTITIONS, QUADRANT, Ability
from nki_compiler.target.dtypes import FLOAT8_E4M3FN
from nki_compiler.target.forms import HBM

_WORKAROUNDS = {
    Ability.SCALAR_COPY: "use `nisa.activation` with `op=nl.copy`, or the Vector engine",
    Ability.GPSIMD_ARITHMETIC: "use the Vector engine",
    Ability.GPSIMD_TENSOR_SCALAR: "use the Vector engine",
    Ability.SCALAR_ARITHMETIC: "use the Vector engine",
    Ability.PARAMETRIC_RELU: "take `nl.maximum(x, nl.multiply(x, slope))`, for a slope below 1",
    Ability.GPSIMD_ACTIVATION: "use the Scalar engine",
}
RESULT_DTYPE_HELP = "allocate the result with an accepted dtype, and cast it afterwards with `nisa.tensor_copy`"
_LOG1P_HELP = "add 1 and use `op=nl.log`"
_BROADCAST_HELP = "expand it with `nl.broadcast_to`; for one float32 value a partition, use `nisa.tensor_scalar`"
_FULL_TILE_HELP = "pass a constant or a (P, 1) tile of float32; to combine two full tiles, use `nisa.tensor_tensor`"
_TensorScalarOp = nki.TensorScalarOp | nki.TensorScalarReduceOp | nki.TensorScalarCumulativeOp


def memories(call: Call) -> Findings:
    for operand in call.operands:
        allowed = call.signature.operands[operand.role].memories
        if operand.memory not in allowed:
            names = dict.fromkeys("HBM" if set(HBM) <= set(allowed) and m in HBM else MEMORY_NAMES[m] for m in allowed)
            message = f"{operand} is in {MEMORY_NAMES[operand.memory]}, but must be in {listed(names)}"
            yield Finding("operand-memory", message, _memory_help(call, operand))


def _memory_help(call: Call, operand: CallOperand) -> str:
    declared = call.signature.operands[operand.role]
    wanted = declared.memories[0]
    if wanted in HBM:
        route = _route(operand.memory, wanted)
        return f"allocate a tensor with `buffer=nl.shared_hbm` and a unique `name=`, and copy to it {route}"
    if declared.written:
        return f"write a tile allocated with `buffer=nl.{wanted}`, then copy from it {_route(wanted, operand.memory)}"
    return f"copy it to SBUF first, {_route(operand.memory, 'sbuf')}"


def _route(source: str, destination: str) -> str:
    """Name the instructions that copy from one memory to another. A DMA cannot reach PSUM."""
    if source == "psum" and destination in HBM:
        return "by way of SBUF, with `nisa.tensor_copy` and then `nisa.dma_copy`"
    return "with `nisa.dma_copy`" if source in HBM or destination in HBM else "with `nisa.tensor_copy`"


def dtypes(call: Call) -> Findings:
    if not call.is_compute:
        return
    for operand in call.operands:
        allowed = call.signature.operands[operand.role].dtypes or NUMBERS
        if operand.dtype is FLOAT8_E4M3FN and operand.dtype in allowed:
            on_tensor_engine = engine_for(call.form, call.device) == "tensor"
            ability = Ability.OCP_FLOAT8 if on_tensor_engine else Ability.OCP_FLOAT8_INPUT
            yield from call.expect_ability(ability, "use `float8_e4m3`")
        elif operand.dtype.size > 4:
            message = f"{operand} is {operand.dtype}, and no compute engine takes a 64-bit dtype"
            yield Finding("operand-dtype", message, "use a 32-bit dtype; int64 serves only scalars and plain DMA")
        elif operand.dtype not in allowed:
            wanted = f"must be {listed(allowed)}" if len(allowed) < 9 else "this instruction does not take that dtype"
            help = RESULT_DTYPE_HELP if call.signature.operands[operand.role].written else None
            yield Finding("operand-dtype", f"{operand} is {operand.dtype}, but {wanted}", help)


def partitions(call: Call) -> Findings:
    for operand in call.all_operands:
        if operand.access.on_chip and operand.partitions > PARTITIONS:
            yield Finding(
                "too-many-partitions",
                f"{operand} has shape {operand.shape}: {operand.partitions} partitions, but there are {PARTITIONS}",
            )
    for operand in call.operands if call.is_compute else ():
        if operand.access.on_chip and call.signature.operands[operand.role].aligned:
            yield from first_partition(operand, operand.partitions)


def first_partition(operand: CallOperand, active: int) -> Findings:
    """Check the alignment of an operand's first partition: to 32, 64 or 128, the least that covers `active`."""
    starts = range(0, PARTITIONS, next((n for n in (QUADRANT, 2 * QUADRANT) if active <= n), PARTITIONS))
    if 0 <= operand.start < PARTITIONS and operand.start not in starts:
        yield Finding(
            "partition-start",
            f"{operand} starts at partition {operand.start}, but an operand of {active} "
            f"partition{'s' * (active != 1)} must start at {listed(starts)}",
        )


def ranks(call: Call) -> Findings:
    if call.op_class is nki.DevicePrintOp:
        return
    for operand in call.operands:
        limit = call.signature.operands[operand.role].rank - 1
        dims = operand.access.free_dims
        if operand.access.on_chip and not operand.access.slots and len(dims) > limit:
            yield Finding(
                "pattern-rank",
                f"{operand} has {len(dims)} free dims that cannot be merged, {[list(pair) for pair in dims]}, "
                f"but this instruction takes at most {limit}",
            )


def shapes(call: Call) -> Findings:
    if not call.is_compute:
        return
    declared = call.signature.operands
    first, paired = call.operands[0], [operand for operand in call.operands if declared[operand.role].paired]
    for operand in call.operands[1:]:
        if operand.partitions != first.partitions and not call.signature.crosses_partitions:
            message = f"{operand} has shape {operand.shape} and {first} has {first.shape}: their partitions differ"
            yield Finding("operand-partitions", message)
        elif declared[operand.role].vector:
            help = _FULL_TILE_HELP if issubclass(call.op_class, _TensorScalarOp) else None
            yield from (finding._replace(help=help) for finding in call.expect_free_size(operand, 1))
        elif operand in paired and operand.free_size != paired[0].free_size:
            yield Finding(
                "operand-shape",
                f"{operand} has shape {operand.shape} and {paired[0]} has {paired[0].shape}: "
                f"{operand.free_size} against {paired[0].free_size} elements a partition",
                _BROADCAST_HELP if operand.free_size == 1 else None,
            )


def engine(call: Call) -> Findings:
    if not call.is_compute:
        if call.form.engine not in ("unknown", *call.signature.engines) and call.op_class is not nki.DmaCopyOp:
            yield Finding("engine-cannot", f"the {ENGINE_NAMES[call.form.engine]} engine cannot issue this instruction")
        return
    chosen, is_log1p = engine_for(call.form, call.device), call.form.options.get("op") == "log1p"
    for obstacle in obstacles(call.form, chosen, call.device):
        if isinstance(obstacle, Ability):
            yield from call.expect_ability(obstacle, _LOG1P_HELP if is_log1p else _WORKAROUNDS.get(obstacle, ""))
            continue
        capable = [name for name in call.signature.engines if not obstacles(call.form, name, call.device)]
        help = f"pass `engine=nisa.engine.{capable[0]}`" if capable else None
        if obstacle == NO_PSUM:
            operand = next(operand for operand in call.operands if operand.memory == "psum")
            obstacle = f"{obstacle}, where {operand} is"
            move = "keep the operands in SBUF: copy to SBUF first, with `nisa.tensor_copy`"
            help = f"{help}, or {move}" if help else move
        elif call.op_class is nki.NcTransposeOp and not capable:
            help = "transpose from SBUF into PSUM, which takes up to 128 x 128, and copy the result to SBUF"
        elif is_log1p and chosen != "gpsimd":
            help = help or f"`log1p` runs on GpSimd from trn3 on; before that, {_LOG1P_HELP}"
        elif obstacle.endswith(ONLY_ON_GPSIMD) and not capable:
            help = "compute that operator alone, with `nl.rsqrt` or `nl.power` on tiles in SBUF"
        yield Finding("engine-cannot", f"the {ENGINE_NAMES[chosen]} engine {obstacle}", help)
